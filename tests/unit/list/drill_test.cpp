#include <gmock/gmock.h>

#include "../service/fake_node.h"

namespace watchdog {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;

class Drill : public testing::Test {
 protected:
  Drill() { node.run_for(1min); }

  // The drill's unit ends with the process that it has frozen.
  Duration freeze_until_restarted(bool drill) {
    const Time start = node.now();
    node.containerd.unit.drill = drill;
    node.freeze(node.containerd);
    node.run_until_restarted(node.containerd);
    node.containerd.unit.drill = false;
    return node.now() - start;
  }

  FakeNode node;
};

TEST_F(Drill, LeavesTheBudgetAndTheBackOffToARealFreeze) {
  node.set_policy("[Watchdog]\nBackoffSec=1h\n[Rule RuntimeUnresponsive]\nBudget=1/1h");
  for (const bool drill : {true, true, true, true, false}) {
    EXPECT_LE(freeze_until_restarted(drill), 20200ms);
    node.run_for(10s);
    EXPECT_EQ(node.incidents().back().drill, drill);
  }
  EXPECT_EQ(node.containerd.restarts, 5);
  EXPECT_THAT(node.outcomes(), Each(Outcome::recovered));
}

TEST_F(Drill, RunsNothingButTheRestartEvenIfThatFails) {
  node.set_policy(
      "[Rule RuntimeUnresponsive]\nActions=start:fix restart reboot\nEscalate=notify reboot-required reboot");
  node.restart_error = Error{ErrorKind::failed, "systemd refuses"};
  node.containerd.unit.drill = true;
  node.freeze(node.containerd, 55s);
  node.run_for(57s);
  node.containerd.unit.drill = false;
  node.run_for(1h);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
  EXPECT_THAT(node.records(), Contains("reboot:held"));
  EXPECT_THAT(node.incidents(), ElementsAre(Field(&Incident::drill, true)));
}

TEST_F(Drill, IsStillOneAfterOurOwnRestart) {
  node.containerd.unit.drill = true;
  node.freeze(node.containerd);
  node.run_for(10s);
  node.restart_watchdog();
  node.run_until_restarted(node.containerd);
  EXPECT_THAT(node.incidents(), ElementsAre(Field(&Incident::drill, true)));
}

TEST_F(Drill, AFaultBeforeItsProofIsRealAndYetCausesNoReboot) {
  node.set_policy("[Rule RuntimeUnresponsive]\nBudget=1/1h\nEscalate=start:pager reboot");
  freeze_until_restarted(true);
  EXPECT_LE(freeze_until_restarted(false), 25s);
  node.freeze(node.containerd);
  node.run_for(20min);
  EXPECT_THAT(node.incidents(), ElementsAre(Field(&Incident::drill, true), Field(&Incident::drill, false)));
  EXPECT_THAT(node.repairs(), ElementsAre("restart", "restart", "start"));
}

TEST_F(Drill, ALaterFaultFollowsTheWholePolicy) {
  freeze_until_restarted(true);
  node.run_for(10s);
  node.set_policy("[Rule RuntimeUnresponsive]\nActions=reboot");
  node.freeze(node.containerd);
  node.run_for(25s);
  EXPECT_THAT(node.repairs(), ElementsAre("restart", "reboot"));
}

}  // namespace
}  // namespace watchdog
