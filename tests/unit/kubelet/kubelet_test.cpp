#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/tasks/reasons.h"
#include "node.h"

namespace watchdog::pods {
namespace {

struct KubeletTest : testing::Test {
  KubeletTest() { node.run_for(1min); }

  // The restart leaves a new process that does not listen yet.
  void restart_takes_effect() {
    node.on<RestartRequest>([this](const auto&) -> Result<ActionReply> {
      node.unit.main = {200, 2};
      node.unit.since_start = 0s;
      node.healthz = refused;
      node.healthz_delay = 0s;
      return ActionReply{};
    });
  }

  Cluster node;
};

TEST_F(KubeletTest, IsRestartedOnceWhenFrozenAndGetsTimeToStart) {
  restart_takes_effect();
  node.healthz_delay = forever;
  node.run_for(20s);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.run_for(25s);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));

  node.run_for(4min);
  node.healthz = HealthzReply{.ok = true};
  node.run_for(30s);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::recovered);
  EXPECT_EQ(node.condition("KubeletUnhealthy"), "False");
  for (const auto& started : node.jobs()) {
    if (started.job.kind != DumpRequest::kind) continue;
    EXPECT_EQ(wire::decode<DumpRequest>(started.job.request)->goroutines, GoroutineDump::none);
  }
}

TEST_F(KubeletTest, WhoseHealthzPortIsBlockedIsAWarningUntilItFreezes) {
  node.healthz_delay = forever;
  node.answers_on_main_port = true;
  node.run_for(1h);
  EXPECT_EQ(node.found(reasons::KubeletUnresponsive).at(0).severity, Severity::warning);
  EXPECT_THAT(node.incidents(), IsEmpty());
  EXPECT_EQ(node.condition("KubeletUnhealthy"), "False");

  node.answers_on_main_port = false;
  node.run_for(70s);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
}

TEST_F(KubeletTest, WhoseConfigurationCannotBeReadIsAGapAndIsNotBlamedForAGuess) {
  node.view.kubelet->settings.error = "/config.yaml: line 3";
  node.run_for(1min);
  EXPECT_THAT(node.report().gaps.at(0).message, HasSubstr("earlier settings are used: /config.yaml: line 3"));
  EXPECT_EQ(node.status(checks::kubelet).verdict, Verdict::healthy);

  node.unit.main = {200, 2};
  node.unit.since_start = 0s;
  node.healthz = refused;
  node.run_for(1h);
  EXPECT_EQ(node.status(checks::kubelet).verdict, Verdict::unknown);
  EXPECT_THAT(node.incidents(), IsEmpty());

  node.view.kubelet->settings.error.clear();
  node.healthz = HealthzReply{.ok = true};
  node.run_for(1min);
  EXPECT_THAT(node.report().gaps, IsEmpty());
}

TEST_F(KubeletTest, ThatIsOnlySlowIsLeftAlone) {
  node.healthz_delay = 12s;
  node.run_for(1h);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST_F(KubeletTest, ThatStillAnswersPingsGetsTwoMinutes) {
  node.healthz = HealthzReply{.complaint = "HTTP 500: syncloop failed"};
  node.answers_pings = true;
  node.run_for(110s);
  EXPECT_THAT(node.found(reasons::KubeletUnresponsive).at(0).message, HasSubstr("syncloop"));
  EXPECT_THAT(node.repairs(), IsEmpty());
  node.run_for(30s);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
}

TEST_F(KubeletTest, IsNotBlamedForItsRuntime) {
  node.freeze_runtime();
  node.healthz_delay = forever;
  node.run_for(1h);
  EXPECT_EQ(node.status(checks::kubelet).verdict, Verdict::unknown);
  node.thaw_runtime();
  node.run_for(8s);
  node.healthz_delay = 0s;
  node.run_for(1min);
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(KubeletTest, IsRestartedThoughAnUnrelatedDockerHangs) {
  node.view.runtimes[1].health = Health::failing;
  node.raise(reasons::RuntimeUnresponsive).runtime = "docker";
  node.healthz_delay = forever;
  node.run_for(50s);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
  EXPECT_EQ(node.condition("ContainerRuntimeUnhealthy"), "False");
}

TEST_F(KubeletTest, IsNotRestartedWhileStarved) {
  node.view.shortages["kubelet"] = "it waits for CPU";
  node.healthz_delay = forever;
  node.run_for(12min);
  EXPECT_THAT(node.repairs(), IsEmpty());
  EXPECT_THAT(node.records(), Contains("restart:held"));
  EXPECT_TRUE(node.escalated(reasons::KubeletUnresponsive));
}

TEST_F(KubeletTest, InsideK3sIsRestartedOnlyByChoice) {
  node.view.kubelet->embedded = true;
  node.healthz_delay = forever;
  node.run_for(1min);
  EXPECT_THAT(node.repairs(), IsEmpty());
  EXPECT_TRUE(node.escalated(reasons::KubeletUnresponsive));
}

TEST_F(KubeletTest, ThatWasStoppedStaysStoppedAndOneThatFailedDoesNot) {
  node.healthz = refused;
  node.unit = {.load_state = "loaded", .active_state = "inactive"};
  node.run_for(1h);
  EXPECT_THAT(node.incidents(), IsEmpty());
  EXPECT_TRUE(node.status(checks::kubelet).idle);

  node.unit.active_state = "failed";
  node.run_for(30s);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
}

TEST_F(KubeletTest, ThatNeverFinishesStartingEscalatesUnlessTheApiServerIsDown) {
  node.healthz = refused;
  node.unit.main = {200, 2};
  node.unit.since_start = 0s;
  node.api_up = false;
  node.run_for(1h);
  EXPECT_THAT(node.incidents(), IsEmpty());

  node.api_up = true;
  node.run_for(6min);
  EXPECT_TRUE(node.escalated(reasons::KubeletUnresponsive));
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(KubeletTest, ThatMayWaitForAnApiServerWeCannotAskIsExcused) {
  node.set_policy("[Kubernetes]\nAccess=off\n");
  node.healthz = refused;
  node.unit.main = {200, 2};
  node.unit.since_start = 0s;
  node.run_for(20min);
  EXPECT_THAT(node.incidents(), IsEmpty());
  EXPECT_EQ(node.status(checks::kubelet).verdict, Verdict::unknown);

  node.view.kubelet->settings.kubeconfig.clear();
  node.run_for(1min);
  EXPECT_TRUE(node.escalated(reasons::KubeletUnresponsive));
}

TEST_F(KubeletTest, ThatCrashesInALoopEscalatesEvenWithoutAJournal) {
  node.healthz = refused;
  node.unit.since_start = 0s;
  for (int crash = 0; crash < 50; ++crash) {
    node.unit.main = {200 + crash, 2};
    ++node.unit.restarts;
    node.run_for(7s);
  }
  EXPECT_TRUE(node.escalated(reasons::KubeletUnresponsive));
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(KubeletTest, ThatCannotBeProbedIsUnknown) {
  node.healthz = Error{ErrorKind::local, "too many open files"};
  node.run_for(1h);
  EXPECT_EQ(node.status(checks::kubelet).verdict, Verdict::unknown);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(Pleg, IsInferredToStallWithItsRuntime) {
  Cluster node;
  node.run_for(1min);
  node.freeze_runtime();
  node.run_for(55s);
  EXPECT_THAT(node.found(reasons::PlegStalled), IsEmpty());
  node.run_for(10s);
  EXPECT_EQ(node.found(reasons::PlegStalled).at(0).cause_reason, reasons::RuntimeUnresponsive);
  node.thaw_runtime();
  node.run_for(5s);
  EXPECT_THAT(node.found(reasons::PlegStalled), IsEmpty());
  EXPECT_EQ(node.count(RelistProbe::kind), 1);
}

TEST(Pleg, IsNotInferredToStallWhileTheDaemonLivesOnWithoutItsSocket) {
  Cluster node;
  node.view.runtimes[0].process = {500, 1};
  node.view.runtimes[0].health = Health::failing;
  node.raise(reasons::RuntimeDown).runtime = "containerd";
  node.run_for(2min);
  EXPECT_THAT(node.found(reasons::PlegStalled), IsEmpty());
}

TEST(Pleg, IsInferredToStallWhenTheDaemonIsGone) {
  Cluster node;
  node.view.runtimes[0].health = Health::failing;
  node.raise(reasons::RuntimeDown).runtime = "containerd";
  node.run_for(2min);
  EXPECT_EQ(node.found(reasons::PlegStalled).at(0).cause_reason, reasons::RuntimeDown);
}

TEST(Pleg, IsNotInferredToStallAfterACrashLoopHasEnded) {
  Cluster node;
  node.view.runtimes[0].health = Health::failing;
  node.raise(reasons::RuntimeCrashLooping).runtime = "containerd";
  node.run_for(20s);
  node.view.runtimes[0].health = Health::answering;
  node.run_for(4min);
  EXPECT_THAT(node.found(reasons::PlegStalled), IsEmpty());
}

TEST(Pleg, IsReadFromMetricsOnceAMinute) {
  Cluster node;
  node.may_read_metrics = true;
  node.run_for(10min + 17s);
  EXPECT_LE(node.count(RelistProbe::kind), 11);

  node.last_relist = node.now();
  node.raise(reasons::ShimUnresponsive, "web");
  node.run_for(71s);
  EXPECT_EQ(node.found(reasons::PlegStalled).at(0).cause_reason, reasons::ShimUnresponsive);
  node.last_relist.reset();
  node.run_for(15s);
  EXPECT_THAT(node.found(reasons::PlegStalled), IsEmpty());
}

TEST(Pleg, IsTakenFromTheReadyConditionAtTheLatest) {
  Cluster node("", true);
  node.set_ready("False", "PLEG is not healthy: pleg was last seen active 3m4s ago; threshold is 3m0s");
  node.run_until_settled();
  EXPECT_THAT(node.found(reasons::PlegStalled).at(0).cause, HasSubstr("unknown"));
}

void flap(Cluster& node) {
  node.set_ready("False", "container runtime is down");
  node.run_for(1min);
  node.set_ready("True");
  node.run_for(9min);
}

TEST(Flapping, CountsWithinItsWindowAndAcrossOurRestart) {
  Cluster node;
  node.run_for(1min);
  flap(node);
  flap(node);
  node.restart_watchdog();
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), IsEmpty());
  flap(node);
  EXPECT_THAT(node.found(reasons::NodeFlapping).at(0).message, HasSubstr("3 times in the last 1h"));
  node.run_for(30min);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST(Flapping, AReadyThatIsOnlyWrittenAnewDoesNotCount) {
  Cluster node("[Rule NodeFlapping]\nCount=1\n");
  node.set_ready("True");
  for (int round = 0; round < 3; ++round) {
    node.run_for(1min);
    node.set_ready("True");
  }
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST(Flapping, CountsWhatHappenedDuringAnOutageButNotTheFirstStart) {
  Cluster node("[Rule NodeFlapping]\nCount=1\n");
  flap(node);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.api_up = false;
  flap(node);
  node.api_up = true;
  node.run_for(10s);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::NodeFlapping));
}

}  // namespace
}  // namespace watchdog::pods
