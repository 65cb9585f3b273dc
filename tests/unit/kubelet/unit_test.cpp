#include "node.h"

namespace watchdog::pods {
namespace {

struct UnitTest : testing::Test {
  UnitTest() { node.run_for(1min); }

  KubeletNode node;
};

TEST_F(UnitTest, ThatHasFailedIsRestartedThoughSomethingElseHoldsItsPort) {
  node.answers_on_main_port = true;
  node.exit(false);
  node.run_for(1min);
  EXPECT_THAT(node.records(), ElementsAre("restart:done"));
  EXPECT_EQ(node.incidents().at(0).diagnosis.reason, reasons::KubeletDown);
  EXPECT_THAT(node.incidents().at(0).diagnosis.cause, HasSubstr("checkpoint"));
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::recovered);
}

TEST_F(UnitTest, ThatWasStoppedIsAWarning) {
  node.exit(false);
  node.unit.active_state = "inactive";
  node.run_for(20min);
  EXPECT_EQ(node.found(reasons::KubeletDown).at(0).severity, Severity::warning);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(Unit, ThatIsInstalledAndWasNeverStartedIsNothingAndIsReadOnce) {
  for (const bool has_run : {false, true}) {
    KubeletNode node;
    node.view.kubelet.reset();
    node.unit = {.load_state = "loaded", .active_state = "inactive"};
    node.history.has_run = has_run;
    node.run_for(5min);
    EXPECT_THAT(node.reasons(), SizeIs(has_run ? 1 : 0));
    EXPECT_EQ(node.count(HistoryProbe::kind), 1);
  }
}

TEST_F(UnitTest, ThatKeepsExitingIsNamedWithItsLastWordsUntilItRuns) {
  node.crash(2);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.crash(70);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::KubeletCrashLooping));
  EXPECT_THAT(node.report().findings.at(0).cause, HasSubstr("checkpoint"));
  EXPECT_EQ(node.condition("KubeletUnhealthy"), "True");
  EXPECT_TRUE(node.escalated(reasons::KubeletCrashLooping));
  node.run_for(90s);
  EXPECT_THAT(node.reasons(), IsEmpty());
  EXPECT_THAT(node.incidents(), SizeIs(1));
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(UnitTest, ThatAnswersBetweenItsExitsIsLoopingToo) {
  node.crash(10, 70s);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::KubeletCrashLooping));
  EXPECT_THAT(node.incidents(), SizeIs(1));
}

TEST_F(UnitTest, ThatIsRestartedByHandIsNotLoopingEvenIfEachStopFails) {
  for (int count = 0; count < 5; ++count) {
    node.exit(true);
    node.start();
    node.run_for(15s);
  }
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST_F(UnitTest, ThatHitsItsStartLimitAgainIsNotRestartedAgain) {
  node.crash(3);
  node.exit(false);
  for (int step = 0; step < 600 && node.repairs().empty(); ++step) node.run_for(100ms);
  node.crash(3);
  node.exit(false);
  node.run_for(15min);
  EXPECT_THAT(node.records(), ElementsAre("restart:done", "restart:held"));
  ASSERT_THAT(node.incidents(), SizeIs(1));
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::escalated);
  EXPECT_EQ(node.incidents().at(0).diagnosis.reason, reasons::KubeletDown);
}

TEST_F(UnitTest, ThatDiesForItsRuntimeIsItsVictimAndIsStartedOnceThatIsBack) {
  node.freeze_runtime();
  node.crash(5);
  node.exit(false);
  node.run_for(1min);
  ASSERT_THAT(node.incidents(), SizeIs(1));
  EXPECT_EQ(node.condition("KubeletUnhealthy"), "False");
  EXPECT_EQ(node.found(reasons::KubeletCrashLooping).at(0).cause_reason, reasons::RuntimeUnresponsive);
  EXPECT_THAT(node.repairs(), IsEmpty());
  node.thaw_runtime();
  node.run_for(1min);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
  ASSERT_THAT(node.incidents(), SizeIs(2));
  EXPECT_EQ(node.incidents().at(1).diagnosis.reason, reasons::KubeletDown);
}

TEST(Unit, OfANodeThatHasNotJoinedIsNotBrokenUnlessTheNodeHasPods) {
  KubeletNode node;
  node.history.missing_file = "/var/lib/kubelet/config.yaml";
  node.crash(100);
  EXPECT_THAT(node.found(reasons::KubeletCrashLooping).at(0).cause, HasSubstr("has not joined"));
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.view.runtimes[0].inventory.sandboxes = {{.id = "box"}};
  node.crash(1);
  EXPECT_THAT(node.incidents(), SizeIs(1));
}

TEST(Unit, CheckFindsALoopThatBeganBeforeIt) {
  KubeletNode node("", true);
  node.history.exits = {node.now() - 10s, node.now() - 20s};
  node.unit.restarts = 2;
  node.exit(true);
  EXPECT_LT(node.run_until_settled(), 1s);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::KubeletCrashLooping));
  EXPECT_THAT(node.report().findings.at(0).cause, HasSubstr("checkpoint"));
}

}  // namespace
}  // namespace watchdog::pods
