#include <gtest/gtest.h>

#include <random>

#include "base/text.h"
#include "engine/engine.h"
#include "fake_node.h"

namespace watchdog {
namespace {

struct Span {
  Time from;
  Time to;
};

// A random series of events on a node, and what the watchdog must not do in it.
class Timeline {
 public:
  explicit Timeline(unsigned seed)
      : random_(seed),
        budget_(pick(4)),
        window_(std::chrono::minutes(1 + pick(14))),
        node_(cat("[Watchdog]\nRebootBudget=1/10min\nBackoffSec=", pick(20),
                  "\n[Check list]\nFailureThreshold=", 1 + pick(3), rule("RuntimeUnresponsive"),
                  rule("RuntimeDown"))) {
    for (int event = 0; event < 40; ++event) {
      happen(pick(2) == 0 ? node_.containerd : node_.docker);
      node_.run_for(std::chrono::milliseconds(pick(pick(2) == 0 ? 10'000 : 50'000)));
    }
  }

  std::size_t verify() const {
    std::map<std::string, std::vector<Time>> spent;
    for (const Simulation::Started& started : node_.jobs()) {
      const std::string& kind = started.job.kind;
      if (!parse_step(kind) && kind != "start") continue;
      EXPECT_FALSE(within(paused_, started.time)) << kind << " while paused";
      EXPECT_FALSE(within(blind_, started.time)) << kind << " on an unknown verdict";
      if (kind != "restart" && kind != "reboot") continue;
      std::vector<Time>& times = spent[kind + started.job.target];
      // A use counts from when it is saved, a moment before it starts.
      std::erase_if(
          times, [&](Time time) { return started.time - time >= (kind == "reboot" ? 10min : window_) - 1s; });
      times.push_back(started.time);
      EXPECT_LE(std::ssize(times), kind == "reboot" ? 1 : budget_) << kind << " beyond its budget";
    }
    return node_.count("restart");
  }

 private:
  int pick(int below) { return static_cast<int>(random_() % static_cast<unsigned>(below)); }

  std::string rule(std::string_view reason) const {
    return cat("\n[Rule ", reason, "]\nBudget=", budget_, "/", window_ / 1s,
               "s\nEscalate=start:pager.service reboot\nEscalateAfterSec=20s");
  }

  static bool within(const std::vector<Span>& spans, Time time) {
    return std::any_of(spans.begin(), spans.end(),
                       [time](Span span) { return time > span.from && time < span.to; });
  }

  void happen(FakeDaemon& daemon) {
    switch (pick(10)) {
      case 0:
        return node_.freeze(daemon, std::chrono::seconds(pick(60)));
      case 1:
        daemon.connect_error = Error{ErrorKind::refused, "refused"};
        return;
      case 2:
        return node_.crash(daemon);
      case 3:
        return FakeNode::stop(daemon);
      case 4:
        return node_.restart_watchdog();
      case 5:
        return node_.jump_wall_clock(std::chrono::hours(pick(200) - 100));
      case 6:
        return pause();
      case 7:
        return go_blind();
      default:
        return node_.freeze(daemon);
    }
  }

  void pause() {
    node_.run_for(10ms);
    const Time until =
        std::max(node_.now() + std::chrono::seconds(pick(75)), paused_.empty() ? Time{} : paused_.back().to);
    paused_.push_back({node_.now(), until});
    node_.engine().pause(until);
    node_.run_for(10ms);
  }

  void go_blind() {
    const Time from = node_.now();
    const Error blindness{ErrorKind::local, "too many open files"};
    for (int second = 0; second < 45; ++second) {
      node_.containerd.connect_error = node_.docker.connect_error = blindness;
      node_.run_for(1s);
    }
    // The probe that was under way still has its timeout and its period.
    blind_.push_back({from + 11s, node_.now()});
    node_.containerd.connect_error = node_.docker.connect_error = std::nullopt;
  }

  std::mt19937 random_;
  int budget_;
  Duration window_;
  FakeNode node_;
  std::vector<Span> paused_;
  std::vector<Span> blind_;
};

TEST(Property, NoActionBeyondTheBudgetOnAnUnknownVerdictOrWhilePaused) {
  std::size_t restarts = 0;
  for (unsigned seed = 1; seed <= 40; ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    restarts += Timeline(seed).verify();
  }
  EXPECT_GT(restarts, 40U) << "the timelines have to provoke repairs, or they prove nothing";
}

}  // namespace
}  // namespace watchdog
