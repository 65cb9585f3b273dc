#include <gmock/gmock.h>

#include "checks/list/reasons.h"
#include "engine/engine.h"
#include "engine/repairs.h"
#include "fake_node.h"

namespace watchdog {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class Repair : public testing::Test {
 protected:
  void given(const std::string& rule, const std::string& watchdog = "") {
    node.set_policy("[Watchdog]\n" + watchdog + "\n[Rule RuntimeUnresponsive]\n" + rule);
    node.run_for(2min);
  }
  void keep_freezing(Duration length) {
    for (const Time end = node.now() + length; node.now() < end; node.run_for(5s))
      node.freeze(node.containerd);
  }
  std::string hold() { return node.engine().holds().empty() ? "" : node.engine().holds().begin()->second; }
  void fill_the_state_folder() {
    node.on<SaveState>([](const SaveState&) -> Result<Done> {
      return Error{ErrorKind::failed, "No space left"};
    });
  }

  FakeNode node;
};

TEST_F(Repair, SpendsTheBudgetThenEscalatesOnce) {
  given("Escalate=start:pager.service reboot-required");
  keep_freezing(15min);
  EXPECT_THAT(node.repairs(), ElementsAre("restart", "restart", "restart", "start", "reboot-required"));
  EXPECT_THAT(hold(), HasSubstr("budget of 3 in 1h is spent"));
}

TEST_F(Repair, RepairsAgainWhenTheWindowHasPassed) {
  given("Budget=1/10min");
  keep_freezing(5min);
  node.run_for(7min);
  EXPECT_EQ(node.containerd.restarts, 2);
  EXPECT_EQ(node.incidents().back().outcome, Outcome::recovered);
  EXPECT_TRUE(node.incidents().back().escalated);
}

TEST_F(Repair, NeitherOurRestartNorTheWallClockRefillsABudget) {
  given("Escalate=notify");
  for (int round = 0; round < 8; ++round) {
    keep_freezing(2min);
    node.restart_watchdog();
    node.jump_wall_clock(round % 2 == 0 ? 48h : -24h);
  }
  EXPECT_THAT(node.repairs(), ElementsAre("restart", "restart", "restart", "notify"));
}

TEST_F(Repair, BacksOffBetweenRestarts) {
  given("Budget=10/1h", "BackoffSec=1min");
  keep_freezing(8min);
  EXPECT_EQ(node.containerd.restarts, 4) << "at 0, 1, 3 and 7 minutes";
}

TEST_F(Repair, AFailedRestartEscalates) {
  given("");
  node.restart_error = Error{ErrorKind::failed, "pid 101 is in state D, and cannot be killed"};
  node.freeze(node.containerd);
  node.run_for(1min);
  ASSERT_THAT(node.outcomes(), ElementsAre(Outcome::escalated));
  EXPECT_THAT(node.incidents()[0].escalation_cause, HasSubstr("cannot be killed"));
}

TEST_F(Repair, ActionsStopOnceTheFindingClears) {
  given("Actions=restart start:later.service");
  node.freeze(node.containerd);
  node.run_for(10min);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
}

TEST_F(Repair, WithoutLiveRestoreTheRestartIsHeldAndEscalatesAtOnce) {
  node.docker.live_restore = false;
  given("");
  node.freeze(node.docker);
  node.run_for(25s);
  EXPECT_THAT(node.records(), ElementsAre("dump:done", "restart:held"));
  EXPECT_THAT(node.outcomes(), ElementsAre(Outcome::escalated));
  EXPECT_THAT(hold(), HasSubstr("live-restore off, so 1 running container would stop"));
}

TEST_F(Repair, ADisruptiveRestartWaitsForDisruptiveAfterSec) {
  node.docker.live_restore = false;
  given("DisruptiveAfterSec=30s");
  node.freeze(node.docker);
  node.run_for(25s);
  node.run_for(node.incidents().at(0).opened_at + 29s - node.now());
  EXPECT_EQ(node.docker.restarts, 0);
  node.run_for(15s);
  EXPECT_THAT(node.records(), ElementsAre("dump:done", "restart:held", "restart:done"));
  EXPECT_THAT(node.outcomes(), ElementsAre(Outcome::recovered));
}

TEST_F(Repair, DockerWithNoContainersNeedsNoLiveRestore) {
  node.docker.live_restore = false;
  node.docker.list.inventory.emplace();
  given("");
  node.freeze(node.docker);
  node.run_for(1min);
  EXPECT_EQ(node.docker.restarts, 1);
}

struct Disruption {
  const char* explanation;
  void (*cause)(FakeNode&);
};

TEST(Restart, IsHeldWhenItMayStopContainers) {
  const std::vector<Disruption> disruptions{
      {"KillMode=control-group", [](FakeNode& node) { node.containerd.unit.kill_mode = "control-group"; }},
      {"main process", [](FakeNode& node) { node.containerd.runtime.own_main_process = false; }},
      {"db.service is bound", [](FakeNode& node) { node.containerd.unit.tied = {"db.service"}; }},
      {"shim 42",
       [](FakeNode& node) {
         node.node().runtimes[0].stuck_shims = {{{42, 1}, "shim 42"}};
       }},
      {"docker.service is bound",
       [](FakeNode& node) {
         node.containerd.unit.tied = {"docker.service"};
         node.docker.runtime.live_restore_configured = false;
       }},
  };
  for (const Disruption& disruption : disruptions) {
    FakeNode node;
    node.run_for(1min);
    disruption.cause(node);
    node.freeze(node.containerd);
    node.run_for(12min);
    EXPECT_THAT(node.repairs(), IsEmpty());
    ASSERT_THAT(node.outcomes(), ElementsAre(Outcome::escalated));
    EXPECT_THAT(node.incidents()[0].escalation_cause, HasSubstr(disruption.explanation));
  }
}

TEST(Restart, IsHeldWhenSystemdWouldNotStartTheUnitAgain) {
  const std::vector<Disruption> obstacles{
      {"containerd.service is masked", [](FakeNode& node) { node.containerd.unit.load_state = "masked"; }},
      {"LoadState=bad-setting", [](FakeNode& node) { node.containerd.unit.load_state = "bad-setting"; }},
      {"LoadState=not-found", [](FakeNode& node) { node.containerd.unit.load_state = "not-found"; }},
      {"systemctl freeze", [](FakeNode& node) { node.containerd.unit.frozen = true; }},
      {"RefuseManualStop=", [](FakeNode& node) { node.containerd.unit.refuses_restart = true; }},
  };
  for (const Disruption& obstacle : obstacles) {
    FakeNode node("[Rule RuntimeUnresponsive]\nDisruptiveAfterSec=0");
    node.run_for(1min);
    obstacle.cause(node);
    node.freeze(node.containerd);
    node.run_for(12min);
    EXPECT_THAT(node.repairs(), IsEmpty());
    ASSERT_THAT(node.outcomes(), ElementsAre(Outcome::escalated));
    EXPECT_THAT(node.incidents()[0].escalation_cause, HasSubstr(obstacle.explanation));
  }
}

TEST_F(Repair, AShortageHoldsTheRestartAndEscalatesAfterTenMinutes) {
  given("Actions=restart reboot");
  node.node().shortages["containerd"] = "it waits for CPU";
  node.freeze(node.containerd);
  node.run_for(10min);
  EXPECT_THAT(node.outcomes(), ElementsAre(Outcome::open));
  node.run_for(1min);
  EXPECT_THAT(node.outcomes(), ElementsAre(Outcome::escalated));
  EXPECT_THAT(node.records(), ElementsAre("restart:held"));
}

TEST_F(Repair, ObservingRepairsNothingAndSpendsNoRealBudget) {
  given("Escalate=reboot", "Mode=observe");
  node.freeze(node.containerd);
  node.run_for(12min);
  EXPECT_THAT(node.records(), ElementsAre("dump:observed", "restart:observed", "reboot:observed"));
  EXPECT_THAT(node.repairs(), IsEmpty());
  EXPECT_THAT(node.disk.spent, IsEmpty());

  given("");
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
}

TEST_F(Repair, APauseOutlivesOurRestartAndThenEnds) {
  given("Escalate=reboot");
  node.engine().pause(node.now() + 14min);
  node.freeze(node.containerd);
  node.run_for(7min);
  node.restart_watchdog();
  node.run_for(6min);
  EXPECT_THAT(node.records(), ElementsAre("restart:held"));
  node.run_for(5min);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"))
      << "the time spent paused must not count toward escalating";
}

TEST_F(Repair, NothingIsRepairedDuringShutdownOrUnderADebugger) {
  given("Escalate=reboot");
  node.containerd.unit.main_traced = true;
  node.freeze(node.containerd);
  node.run_for(12min);
  node.containerd.unit.main_traced = false;
  node.containerd.unit.system_stopping = true;
  node.run_for(12min);
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(Repair, ARebootIsOnDiskBeforeItStartsAndHappensOnce) {
  given("Actions=reboot");
  node.on<RebootRequest>([this](const RebootRequest&) {
    EXPECT_EQ(node.disk.spent["reboot"].size(), 1U);
    return ActionReply{};
  });
  for (int round = 0; round < 3; ++round) {
    node.freeze(node.containerd, 2min);
    node.run_for(20min);
    node.restart_watchdog();
    node.run_for(1min);
  }
  EXPECT_THAT(node.repairs(), ElementsAre("reboot"));
}

TEST_F(Repair, AFullStateFolderStopsOnlyTheReboot) {
  fill_the_state_folder();
  given("Budget=1/1h\nEscalate=reboot start:pager.service");
  keep_freezing(5min);
  EXPECT_THAT(node.repairs(), ElementsAre("restart", "start"));
  EXPECT_THAT(node.records(), Contains("reboot:failed"));
}

TEST_F(Repair, ADeadStateFolderDelaysARestartByTwoSecondsAtMost) {
  node.on<SaveState>([this](const SaveState&) {
    node.reply_after(forever);
    return Done{};
  });
  given("");
  node.freeze(node.containerd);
  node.run_for(22s);
  EXPECT_EQ(node.containerd.restarts, 1);
}

TEST_F(Repair, NotifyIsWithheldIfItCannotBeRemembered) {
  fill_the_state_folder();
  given("Actions=notify");
  node.freeze(node.containerd);
  node.run_for(10min);
  EXPECT_THAT(node.records(), ElementsAre("notify:failed"));
}

TEST_F(Repair, LostStateLeavesNoBudgetForWhatIsDisruptive) {
  node.on<LoadState>([](const LoadState&) { return LoadReply{.damage = "torn"}; });
  node.docker.live_restore = false;
  given("Budget=3/10min\nDisruptiveAfterSec=0\nEscalate=reboot");
  node.freeze(node.containerd);
  node.run_for(2min);
  node.freeze(node.docker);
  node.run_for(5min);
  EXPECT_EQ(node.containerd.restarts, 1);
  EXPECT_EQ(node.docker.restarts, 0);
  node.run_for(2min);
  EXPECT_EQ(node.docker.restarts, 1);
  EXPECT_THAT(node.repairs(), Not(Contains("reboot")));
}

TEST_F(Repair, ARestartThatOurDeathInterruptsStaysSpent) {
  given("");
  node.freeze(node.containerd);
  node.on<RestartRequest>([this](const RestartRequest&) {
    node.reply_after(5s);
    return ActionReply{};
  });
  while (node.count("restart") == 0) node.run_for(100ms);
  node.restart_watchdog();
  node.run_for(1s);
  EXPECT_THAT(node.records(), ElementsAre("dump:done", "restart:failed"));
  EXPECT_EQ(node.disk.spent["restart/containerd.service"].size(), 1U);
}

TEST_F(Repair, ASilentSystemdDoesNotSkipTheRestartForAReboot) {
  given("Actions=restart reboot");
  node.on<UnitProbe>([](const UnitProbe&) -> Result<UnitState> { return Error{ErrorKind::timeout, "late"}; });
  node.freeze(node.containerd);
  node.run_for(20min);
  EXPECT_THAT(node.repairs(), IsEmpty());
  EXPECT_THAT(node.outcomes(), ElementsAre(Outcome::escalated));
}

TEST_F(Repair, AnEscalationThatHelpsSparesTheReboot) {
  given("Actions=\nEscalate=restart reboot");
  node.freeze(node.containerd);
  node.run_for(20min);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
}

TEST_F(Repair, ADaemonThatComesBackSlowHasRecovered) {
  given("");
  node.freeze(node.containerd);
  node.containerd.list_takes = 30s;
  node.run_for(5min);
  EXPECT_THAT(node.outcomes(), ElementsAre(Outcome::recovered));
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::RuntimeSlow));
}

TEST_F(Repair, TheOperatorsOwnRepairHasABudgetToo) {
  given("Actions=start:fix.service");
  for (int round = 0; round < 6; ++round) {
    node.freeze(node.containerd, 1min);
    node.run_for(2min);
  }
  EXPECT_EQ(node.count("start"), 3U);
}

TEST_F(Repair, ARestartThatWasCalledOffCostsNothing) {
  given("");
  node.restart_error = Error{ErrorKind::unavailable, "it has a job pending"};
  node.freeze(node.containerd);
  node.run_for(3min);
  node.restart_error.reset();
  node.run_for(1min);
  EXPECT_THAT(node.records(), ElementsAre("dump:done", "restart:held", "restart:done"));
  EXPECT_EQ(node.disk.spent["restart/containerd.service"].size(), 1U);
}

TEST_F(Repair, APauseOnASlowDiskIsNotLost) {
  const State paused{.paused_until = node.now() + 1h};
  node.on<LoadState>([&](const LoadState&) {
    node.reply_after(5s);
    return LoadReply{Snapshot{paused}};
  });
  given("");
  node.freeze(node.containerd);
  node.run_for(5min);
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(Repair, HistoryIsBounded) {
  given("", "Mode=observe");
  for (int round = 0; round < 120; ++round) {
    node.freeze(node.containerd, 25s);
    node.run_for(40s);
  }
  ASSERT_EQ(node.disk.incidents.size(), 100U);
  EXPECT_EQ(node.disk.incidents.back().id, "120");
}

}  // namespace
}  // namespace watchdog
