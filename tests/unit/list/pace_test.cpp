#include <gmock/gmock.h>

#include "../service/fake_node.h"
#include "engine/engine.h"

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

}  // namespace
}  // namespace watchdog
