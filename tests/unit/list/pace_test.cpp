#include <gmock/gmock.h>

#include "../service/fake_node.h"
#include "checks/list/reasons.h"
#include "engine/engine.h"
#include "engine/probe.h"

namespace watchdog {
namespace {

class Pace : public testing::Test {
 protected:
  Pace() { node.run_for(1min); }

  std::size_t started_in(Duration duration, std::string_view kind) {
    const std::size_t before = node.count(kind);
    node.run_for(duration);
    return node.count(kind) - before;
  }

  std::size_t steps_in(Duration duration) {
    const std::size_t before = node.steps();
    node.run_for(duration);
    return node.steps() - before;
  }

  FakeNode node;
};

TEST_F(Pace, ACalmNodeWakesOnlyForItsLists) {
  // Twelve rounds, each with one step to ask and one or two for the replies.
  EXPECT_LE(steps_in(1min), 12U * 3);
  EXPECT_EQ(started_in(10min, ListProbe::kind), 2U * 120);
  EXPECT_NEAR(static_cast<double>(started_in(10min, DiscoverRequest::kind)), 20, 1);
}

TEST_F(Pace, AnOrdinaryDeletionKeepsTheCalm) {
  node.node().pods["uid"].deleted_at = node.now() + 50s;
  EXPECT_LE(steps_in(1min), 12U * 3);
  node.run_for(10s);
  EXPECT_GE(steps_in(1min), 60U);
}

TEST_F(Pace, AShortPeriodIsKeptOnACalmNode) {
  node.set_policy("[Check list]\nPeriodSec=2s");
  node.run_for(10s);
  EXPECT_EQ(started_in(1min, ListProbe::kind), 2U * 30);
}

TEST_F(Pace, ALongPeriodThatFitsNoTickIsKeptToo) {
  node.set_policy("[Check list]\nPeriodSec=22s");
  node.run_for(1min);
  EXPECT_EQ(started_in(22min, ListProbe::kind), 2U * 60);
}

TEST_F(Pace, AFailureEndsTheCalm) {
  node.set_policy("[Watchdog]\nMode=observe");
  node.freeze(node.containerd);
  node.run_for(11s);
  EXPECT_GE(steps_in(1min), 60U);
  EXPECT_GE(started_in(1min, DiscoverRequest::kind), 6U);
}

// Asks once a tick, from a moment after the engine's first step.
template <int Milliseconds>
struct LateStarter : Check {
  CheckInfo info() const override { return checks::list; }
  void advance(Context& context) override {
    if (!first) first = context.now + Milliseconds * 1ms;
    if (context.now < *first) return context.wake_at(*first);
    if (probe.due(context, calm_tick)) probe.start(context, {}, 1s);
  }
  void report(const Context& /*context*/, Report& report) const override {
    report.checks.push_back({.check = info(), .verdict = Verdict::healthy});
  }
  bool settled(const Context& /*context*/) const override { return true; }

  std::optional<Time> first;
  Probe<PingProbe> probe;
};

TEST(SharedSteps, ProbesThatBeganAMomentApartComeToShareOne) {
  Simulation node({[](Modules& modules) {
    modules.checks.push_back(std::make_unique<LateStarter<0>>());
    modules.checks.push_back(std::make_unique<LateStarter<100>>());
  }});
  node.run_for(1min);
  const std::size_t before = node.steps();
  const std::size_t asked = node.count(PingProbe::kind);
  node.run_for(1min);
  EXPECT_EQ(node.count(PingProbe::kind) - asked, 2U * 12);
  EXPECT_LE(node.steps() - before, 12U * 2 + 1);
}

}  // namespace
}  // namespace watchdog
