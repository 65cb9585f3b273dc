#include <gmock/gmock.h>

#include "../service/fake_node.h"
#include "checks/list/reasons.h"
#include "engine/engine.h"

namespace watchdog {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class ListCheck : public testing::Test {
 protected:
  ListCheck() { node.run_for(1min); }

  FakeNode node;
};

TEST_F(ListCheck, AHealthyNodeRaisesNothingForHours) {
  node.run_for(4h);
  EXPECT_EQ(overall_verdict(node.report()), Verdict::healthy);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST_F(ListCheck, AFrozenDaemonIsRestartedWithin16Seconds) {
  const Time frozen = node.now();
  node.freeze(node.containerd);
  node.run_until_restarted(node.containerd);
  EXPECT_LE(node.now() - frozen, 16200ms);
  EXPECT_THAT(node.outcomes(), ElementsAre(Outcome::open));

  node.run_for(10s);
  EXPECT_THAT(node.records(), ElementsAre("dump:done", "restart:done"));
  EXPECT_THAT(node.outcomes(), ElementsAre(Outcome::recovered));
  EXPECT_EQ(node.incidents()[0].diagnosis.reason, reasons::RuntimeUnresponsive);
}

TEST_F(ListCheck, AnOutageNeverNamesTheProcessThatTheRestartBrought) {
  node.set_policy("[Watchdog]\nMode=observe");
  for (Duration lasts = 20s; lasts < 31s; lasts += 500ms) {
    const int frozen = node.containerd.runtime.process.pid;
    node.freeze(node.containerd);
    node.run_for(lasts);
    node.exit_cleanly(node.containerd);
    for (int step = 0; step < 100; ++step) {
      node.run_for(100ms);
      for (const Finding& finding : node.report().findings) ASSERT_EQ(finding.pid, frozen);
    }
    node.run_for(2min);
  }
}

TEST_F(ListCheck, DockerIsNotBlamedForContainerd) {
  node.set_policy("[Watchdog]\nMode=observe\n[Check list]\nFailureThreshold=1");
  node.freeze(node.containerd);
  node.run_for(20min);
  ASSERT_EQ(node.incidents().size(), 1U);
  EXPECT_EQ(node.incidents()[0].diagnosis.runtime, "containerd");
  EXPECT_THAT(node.status_of(node.docker).detail, HasSubstr("waits for containerd"));
}

TEST_F(ListCheck, ATenSecondStallAtAnyMomentCausesNoRestart) {
  for (int round = 0; round < 50; ++round) {
    node.freeze(node.containerd, 10s);
    node.run_for(1min + 100ms);
  }
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST_F(ListCheck, SlowIsNotDead) {
  for (const Duration takes : {8s, 14s, 25s, 40s, 110s}) {
    node.containerd.list_takes = takes;
    node.run_for(10min);
    EXPECT_THAT(node.reasons(), ElementsAre(reasons::RuntimeSlow));
  }
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.containerd.list_takes = 2ms;
  node.run_for(3min);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST_F(ListCheck, ATenSecondStallDuringASlowListCausesNoRestart) {
  node.containerd.list_takes = 30s;
  node.run_for(40s);
  for (int round = 0; round < 30; ++round) {
    node.freeze(node.containerd, 10s);
    node.run_for(41s + 300ms);
  }
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(ListCheck, ADaemonThatTurnsSlowEvenForItsPingIsLeftAlone) {
  node.containerd.list_takes = 20s;
  node.containerd.ping_takes = 6s;
  node.run_for(5min);
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(ListCheck, AnOperatorWhoAllowedMoreTimeKeepsIt) {
  for (const std::string setting :
       {"TimeoutSec=20s", "FailureThreshold=12", "SilenceSec=1min", "SilenceSec=1min\nFailureThreshold=12"}) {
    node.set_policy("[Check list]\n" + setting);
    node.freeze(node.containerd, 50s);
    node.run_for(3min);
  }
  node.set_policy("[Check list]\nPatienceSec=10min");
  node.containerd.millicores = 0;
  node.containerd.list_takes = 5min;
  node.run_for(6min);
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(ListCheck, ASilenceThatTheOperatorHasSetEnds) {
  node.set_policy("[Check list]\nSilenceSec=1min");
  const Time frozen = node.now();
  node.freeze(node.containerd);
  node.run_until_restarted(node.containerd);
  EXPECT_GE(node.now() - frozen, 60s);
  EXPECT_LE(node.now() - frozen, 66s);
}

TEST_F(ListCheck, ADaemonThatOnlyAnswersItsPingAndDoesNoWorkIsDeadlocked) {
  node.containerd.millicores = 10;
  node.containerd.list_takes = forever;
  node.run_for(41s);
  EXPECT_EQ(node.containerd.restarts, 0);
  node.run_for(8s);
  EXPECT_EQ(node.containerd.restarts, 1);
  EXPECT_THAT(node.incidents()[0].diagnosis.evidence, testing::Contains(HasSubstr("deadlocked")));
}

TEST_F(ListCheck, AnIdleDaemonThatAnswersEveryListIn40SecondsIsLeftAlone) {
  node.containerd.millicores = 0;
  for (const Duration takes : {40s, 70s, 110s}) {
    node.containerd.list_takes = takes;
    node.run_for(10min);
  }
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST_F(ListCheck, ADaemonThatWaitsForSomethingIsNotDeadlocked) {
  const std::vector<void (*)(FakeNode&)> waits{
      [](FakeNode& fake) { fake.containerd.disk_bytes_a_second = 1 << 20; },
      [](FakeNode& fake) { fake.containerd.blocked = true; },
      [](FakeNode& fake) { fake.containerd.starved = true; },
      [](FakeNode& fake) {
        fake.node().runtimes[0].stuck_shims = {{{9, 1}, "a shim"}};
      }};
  for (const auto begin_wait : waits) {
    FakeNode fake;
    fake.run_for(1min);
    fake.containerd.millicores = 0;
    fake.containerd.list_takes = 110s;
    begin_wait(fake);
    fake.run_for(3min);
    EXPECT_THAT(fake.incidents(), IsEmpty());
  }
}

TEST_F(ListCheck, ABusyDaemonThatOnlyAnswersItsPingGetsTwoMinutes) {
  node.containerd.list_takes = forever;
  node.run_for(119s);
  EXPECT_EQ(node.containerd.restarts, 0);
  node.run_for(8s);
  EXPECT_EQ(node.containerd.restarts, 1);
}

TEST_F(ListCheck, AStatusThatHangsIsTheDaemonsFaultOnlyWithNoCniPluginRunning) {
  node.containerd.status_hangs = true;
  node.run_for(10s);
  node.node().runtimes[0].runs_cni_plugin = true;
  node.run_for(1h);
  EXPECT_THAT(node.incidents(), IsEmpty());

  node.node().runtimes[0].runs_cni_plugin = false;
  node.run_for(150s);
  EXPECT_EQ(node.containerd.restarts, 1);
}

TEST_F(ListCheck, TwoFailuresInThreeAreAWarning) {
  node.run_for(2s);
  for (int round = 0; round < 20; ++round) {
    node.containerd.connect_error = Error{ErrorKind::refused, "refused"};
    node.run_for(10s);
    node.containerd.connect_error.reset();
    node.run_for(5s);
  }
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::RuntimeSlow));
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(ListCheck, AStreakOutlivesAChangeOfReason) {
  node.run_for(2s);
  node.containerd.connect_error = Error{ErrorKind::refused, "refused"};
  node.run_for(5s);
  node.containerd.connect_error.reset();
  node.freeze(node.containerd);
  node.run_for(15s);
  EXPECT_EQ(node.containerd.restarts, 1);
}

TEST_F(ListCheck, AStreakKeepsTheReasonThatItWasRaisedWith) {
  node.set_policy("[Watchdog]\nMode=observe");
  node.freeze(node.containerd);
  node.run_for(30s);
  node.containerd.connect_error = Error{ErrorKind::refused, "refused"};
  node.run_for(30s);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::RuntimeUnresponsive));
}

TEST_F(ListCheck, AProbeThatCannotRunIsUnknown) {
  node.containerd.connect_error = Error{ErrorKind::denied, "permission denied"};
  node.run_for(1h);
  EXPECT_EQ(node.status_of(node.containerd).verdict, Verdict::unknown);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST_F(ListCheck, AStartingDaemonGetsFiveMinutes) {
  for (const char* type : {"notify", "simple"}) {
    node.containerd.unit.type = type;
    node.containerd.start_takes = 290s;
    node.start_anew(node.containerd);
    node.run_for(6min);
  }
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST_F(ListCheck, AStartThatNeverEndsEscalatesAndIsNotRestarted) {
  node.containerd.start_takes = forever;
  node.start_anew(node.containerd);
  node.run_for(1h);
  EXPECT_THAT(node.outcomes(), ElementsAre(Outcome::escalated));
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(ListCheck, ADaemonThatSaysItIsInitializingIsStarting) {
  node.start_anew(node.containerd);
  node.containerd.list_error = Error{ErrorKind::unavailable, "server is not initialized yet"};
  node.run_for(4min);
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.run_for(10min);
  EXPECT_THAT(node.outcomes(), ElementsAre(Outcome::escalated));
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(ListCheck, AStoppedUnitIsNeitherProbedNorStarted) {
  FakeNode::stop(node.docker);
  const int connections = node.docker.connections;
  node.run_for(1h);
  EXPECT_EQ(node.docker.connections, connections);
  EXPECT_THAT(node.incidents(), IsEmpty());
  EXPECT_EQ(overall_verdict(node.report()), Verdict::healthy);
}

TEST_F(ListCheck, AFailedUnitIsRestartedUnlessItsStopWasAskedFor) {
  FakeNode::stop(node.docker);
  node.docker.unit.active_state = "failed";
  node.docker.unit.stop_requested = true;
  node.run_for(10min);
  EXPECT_THAT(node.repairs(), IsEmpty());

  node.start_anew(node.docker);
  node.run_for(1min);
  FakeNode::stop(node.docker);
  node.docker.unit.active_state = "failed";
  node.docker.unit.stop_requested = false;
  node.run_for(1min);
  ASSERT_THAT(node.outcomes(), ElementsAre(Outcome::recovered));
  EXPECT_EQ(node.incidents()[0].diagnosis.reason, reasons::RuntimeDown);
}

TEST_F(ListCheck, AStopStaysOnPurposeIfItsJobEndsWhileTheUnitIsRead) {
  FakeNode::stop(node.docker);
  node.docker.unit.active_state = "deactivating";
  node.docker.unit.job = "stop";
  node.run_for(20s);
  node.docker.unit.active_state = "failed";
  node.docker.unit.job = "unknown";
  node.run_for(5s);
  node.docker.unit.job.clear();
  node.run_for(10min);
  EXPECT_THAT(node.repairs(), IsEmpty());
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST_F(ListCheck, ThreeCrashesInFiveMinutesAreALoop) {
  for (int crash = 0; crash < 3; ++crash) {
    EXPECT_THAT(node.reasons(), IsEmpty());
    node.crash(node.containerd);
    node.run_for(1min);
  }
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::RuntimeCrashLooping));
  node.run_for(5min);
  EXPECT_THAT(node.outcomes(), ElementsAre(Outcome::cleared));
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST_F(ListCheck, CleanExitsAreNoLoopAndDoNotAddToOne) {
  node.crash(node.containerd);
  for (int exit = 0; exit < 10; ++exit) {
    node.run_for(12s);
    node.exit_cleanly(node.containerd);
  }
  node.crash(node.containerd);
  node.run_for(1min);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST_F(ListCheck, ACrashThatIsSeenAndLoggedCountsOnceAndNeedsNoJournal) {
  for (const bool logged : {true, false}) {
    for (int crash = 0; crash < 3; ++crash) {
      EXPECT_THAT(node.reasons(), IsEmpty());
      FakeNode::stop(node.containerd);
      node.containerd.unit.active_state = "activating";
      node.containerd.unit.sub_state = "auto-restart";
      node.containerd.unit.result = "oom-kill";
      node.containerd.started = node.now();
      if (logged) node.containerd.logged_failures.push_back(node.now());
      node.run_for(6s);
      node.exit_cleanly(node.containerd);
      node.run_for(20s);
    }
    EXPECT_THAT(node.reasons(), ElementsAre(reasons::RuntimeCrashLooping));
    node.run_for(10min);
  }
}

TEST_F(ListCheck, AContainerdIsProbedWhileTheUnitAroundItIsStillActivating) {
  node.docker.installed = false;
  node.containerd.runtime.own_main_process = false;
  node.start_anew(node.containerd);
  node.containerd.unit.active_state = "activating";
  node.containerd.unit.sub_state = "start";
  node.containerd.unit.job = "start";
  node.run_for(1h);
  EXPECT_EQ(node.status_of(node.containerd).verdict, Verdict::healthy);
  EXPECT_THAT(node.incidents(), IsEmpty());

  node.freeze(node.containerd);
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::RuntimeUnresponsive));
  EXPECT_EQ(node.containerd.restarts, 0);
}

TEST_F(ListCheck, KillingCrioIsDisruptiveAndStartingADeadOneIsNot) {
  FakeNode crio;
  crio.docker.installed = false;
  crio.containerd.runtime.endpoint.kind = RuntimeKind::crio;
  crio.run_for(1min);
  crio.freeze(crio.containerd);
  crio.run_for(1min);
  ASSERT_THAT(crio.records(), ElementsAre("dump:done", "restart:held"));
  EXPECT_THAT(crio.incidents()[0].escalation_cause, HasSubstr("may repair or wipe"));

  FakeNode::stop(crio.containerd);
  crio.containerd.unit.active_state = "failed";
  crio.run_for(1min);
  EXPECT_EQ(crio.containerd.restarts, 1);
}

TEST_F(ListCheck, ADaemonThatCouldNotBeRestartedIsAGapAndStillHealthy) {
  EXPECT_THAT(node.report().gaps, IsEmpty());
  const FakeDaemon well = node.containerd;
  const auto expect_gap = [&](const std::string& message, const std::string& remedy) {
    node.run_for(2min);
    ASSERT_EQ(node.report().gaps.size(), 1U) << message;
    EXPECT_EQ(node.report().gaps[0].kind, "cannot-restart");
    EXPECT_THAT(node.report().gaps[0].message, HasSubstr(message));
    EXPECT_THAT(node.report().gaps[0].remedy, HasSubstr(remedy));
    EXPECT_EQ(overall_verdict(node.report()), Verdict::healthy);
    node.containerd = well;
  };
  node.containerd.unit.load_state = "masked";
  expect_gap("is masked", "systemctl unmask containerd.service");
  node.containerd.unit.refuses_restart = true;
  expect_gap("RefuseManualStart=", "systemctl cat containerd.service");
  node.containerd.unit.missing_program = "/usr/bin/containerd";
  expect_gap("/usr/bin/containerd, which is missing", "install /usr/bin/containerd again");
  node.containerd.unit.kill_mode = "mixed";
  expect_gap("KillMode=mixed", "KillMode=process");
  node.containerd.runtime.unit.clear();
  expect_gap("no systemd service owns it", "Unit= in [Runtime containerd]");
  node.kubelet = Kubelet{.process = {7, 1}};
  expect_gap("the kubelet would not be restarted", "run it as a service");
}

TEST_F(ListCheck, WhatThePolicyAllowsOrDoesNotAskForIsNoGap) {
  node.docker.live_restore = false;
  node.run_for(2min);
  ASSERT_EQ(node.report().gaps.size(), 1U);
  EXPECT_THAT(node.report().gaps[0].remedy, HasSubstr("live-restore"));
  for (const std::string setting : {"DisruptiveAfterSec=1min", "Actions=dump"}) {
    node.set_policy("[Rule RuntimeUnresponsive]\n" + setting);
    node.run_for(10s);
    EXPECT_THAT(node.report().gaps, IsEmpty());
  }
}

TEST_F(ListCheck, AnOperatorsRestartsAreNoLoop) {
  for (int restart = 0; restart < 10; ++restart) {
    node.start_anew(node.containerd);
    node.run_for(12s);
  }
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST_F(ListCheck, NoCriMattersOnlyOnTheKubeletsSocket) {
  node.containerd.list.cri = CriApi::none;
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), IsEmpty());

  node.kubelet = Kubelet{.process = {7, 1}};
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), IsEmpty()) << "an old kubelet talks to Docker itself";

  node.kubelet->process = {8, 2};
  node.kubelet->settings.runtime_socket = "/var/run/containerd/containerd.sock";
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::CriUnavailable));
}

TEST_F(ListCheck, ALargeListOfDockersIsNotLaidToTheKubelet) {
  node.docker.list_error = Error{ErrorKind::too_large, "the reply is over 16 MiB"};
  node.run_for(1min);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::ListTooLarge));
  EXPECT_THAT(node.report().findings[0].message, HasSubstr("over the watchdog's limit"));
}

TEST_F(ListCheck, ALargeListWarnsThenIsCriticalAndIsNeverRestarted) {
  node.containerd.list.bytes = 13 << 20;
  node.run_for(1min);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::ListTooLarge));
  EXPECT_EQ(overall_verdict(node.report()), Verdict::healthy);

  node.containerd.list_error = Error{ErrorKind::too_large, "larger than max"};
  node.run_for(1h);
  EXPECT_EQ(overall_verdict(node.report()), Verdict::unhealthy);
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST(Discovery, FindsARuntimeThatAppearsLater) {
  FakeNode node;
  node.containerd.installed = node.docker.installed = false;
  node.run_for(1h);
  EXPECT_EQ(overall_verdict(node.report()), Verdict::unknown);
  EXPECT_THAT(node.incidents(), IsEmpty());

  node.containerd.installed = true;
  node.run_for(11s);
  EXPECT_EQ(overall_verdict(node.report()), Verdict::healthy);
}

TEST(Discovery, AKubeletKeepsItsSettingsUntilItRestarts) {
  FakeNode node;
  node.kubelet = Kubelet{.process = {7, 1}};
  node.run_for(1min);
  node.kubelet->settings.healthz_port = 1234;
  node.run_for(10min);
  EXPECT_EQ(node.node().kubelet->settings.healthz_port, 10248);
  node.kubelet->process = {8, 2};
  node.run_for(1min);
  EXPECT_EQ(node.node().kubelet->settings.healthz_port, 1234);
}

TEST(Discovery, LeavesADisabledRuntimeAlone) {
  FakeNode node("[Runtime docker]\nEnabled=no");
  node.freeze(node.docker);
  node.run_for(10min);
  EXPECT_EQ(node.docker.connections, 0);
  EXPECT_EQ(overall_verdict(node.report()), Verdict::healthy);
}

TEST(Discovery, AMistypedEndpointRestartsNothing) {
  FakeNode node("[Runtime containerd]\nEndpoint=/run/contianerd.sock");
  node.containerd.connect_error = Error{ErrorKind::not_found, "no such file"};
  node.run_for(1h);
  EXPECT_THAT(node.repairs(), IsEmpty());
  EXPECT_THAT(node.status_of(node.containerd).detail, HasSubstr("check the policy"));
}

TEST(CheckOnce, TakesOneMissForAFindingAndRepairsNothing) {
  FakeNode node("[Check list]\nTimeoutSec=1min", true);
  node.freeze(node.containerd);
  EXPECT_LT(node.run_until_settled(), 6s);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::RuntimeUnresponsive));
  EXPECT_EQ(node.count("dump") + node.count("restart") + node.count("save-state"), 0U);
}

TEST(RmContainers, HoldTheRestartOfADockerThatWouldRemoveThem) {
  const std::map<std::string, int> restarts{
      {"20.10.24+dfsg1", 0}, {"24.0.7", 0}, {"", 0}, {"24.0.8", 1}, {"26.1.5+dfsg1", 1}};
  for (const auto& [version, expected] : restarts) {
    FakeNode node;
    node.docker.version = version;
    node.run_for(70s);
    node.docker.rm_containers = 1;
    node.freeze(node.docker);
    node.run_for(10min);
    EXPECT_EQ(node.docker.restarts, expected) << version;
  }
}

TEST(Restart, OfAnOldDockerIsHeldIfItsRmContainersCannotBeCounted) {
  FakeNode node;
  node.docker.version = "20.10.24";
  node.on<AutoRemoveProbe>([](const AutoRemoveProbe&) -> Result<int> {
    return Error{ErrorKind::stuck, "the disk does not answer"};
  });
  node.run_for(70s);
  node.freeze(node.docker);
  node.run_for(10min);
  EXPECT_THAT(node.records(), ElementsAre("dump:done", "restart:held"));
}

}  // namespace
}  // namespace watchdog
