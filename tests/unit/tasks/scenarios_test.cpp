#include <gmock/gmock.h>

#include "busy_node.h"
#include "checks/resources/reasons.h"
#include "checks/tasks/reasons.h"

namespace watchdog::tasks {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

const std::string may_kill_shims = "[Rule ShimUnresponsive]\nDisruptiveAfterSec=0\n";

Outcome outcome(const BusyNode& node) {
  return node.incidents().at(0).outcome;
}

TEST(ShimMonitor, ReachesEveryShimEachMinuteAFewAtATimeWhileSomeAreStuck) {
  BusyNode node(110);
  for (const std::size_t stuck : {3U, 40U, 77U}) node.pods[stuck].shim_frozen = true;
  node.run_for(1min);
  for (FakePod& pod : node.pods) pod.asked = {node.now()};
  node.run_for(5min);

  std::map<Time, int> asked_together;
  for (const FakePod& pod : node.pods) {
    EXPECT_GE(pod.asked.back(), node.now() - 1min);
    for (std::size_t turn = 1; turn < pod.asked.size(); ++turn) {
      EXPECT_LE(pod.asked[turn] - pod.asked[turn - 1], 1min);
      EXPECT_LE(++asked_together[pod.asked[turn]], 14);
    }
  }
}

TEST(ShimMonitor, ProbesASuspectAtOnce) {
  BusyNode node(20, "[Check tasks]\nPeriodSec=10h");
  node.run_for(10s);
  node.pods[7].shim_frozen = true;
  node.node().suspects.insert(node.pods[7].container());
  node.run_for(18s);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::ShimUnresponsive));
}

TEST(ShimMonitor, AnOrdinaryDeletionCostsFewSteps) {
  BusyNode node(1, "[Check tasks]\nPeriodSec=10h");
  node.run_for(1min);
  const std::size_t before = node.steps();
  node.delete_pod(node.pods[0], 1min);
  node.run_for(1min);
  EXPECT_LE(node.steps() - before, 16U);
}

TEST(ShimMonitor, ADeletedPodIsAskedOnlyIfItIsStillThereFiveSecondsLater) {
  BusyNode node(1, "[Check tasks]\nPeriodSec=10h");
  node.run_for(1min);
  node.pods[0].asked.clear();
  node.delete_pod(node.pods[0], 1min);
  node.run_for(4s);
  EXPECT_THAT(node.pods[0].asked, testing::IsEmpty());
  node.run_for(8s);
  EXPECT_EQ(node.pods[0].asked.size(), 1U);
}

TEST(ShimMonitor, APodThatOutlastsItsGracePeriodIsAskedAgainBetweenTwoTicks) {
  BusyNode node(1, "[Check tasks]\nPeriodSec=10h");
  node.run_for(1min);
  const Time end = node.now() + 31s;
  node.delete_pod(node.pods[0], 31s);
  node.run_for(38s);
  EXPECT_GT(node.pods[0].asked.back(), end);
  EXPECT_LE(node.pods[0].asked.back(), end + 6s);

  node.run_for(10s);
  const std::size_t before = node.steps();
  node.run_for(1min);
  EXPECT_GE(node.steps() - before, 60U);
}

TEST(ShimMonitor, AYoungCallOfRuncCostsFewSteps) {
  BusyNode node(1);
  node.pods[0].runc_since = node.now();
  node.pods[0].runc_verb = "create";
  node.pods[0].runc_holds_lock = false;
  node.run_for(1s);
  const std::size_t before = node.steps();
  node.run_for(25s);
  EXPECT_LE(node.steps() - before, 10U);
  node.run_for(6s);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::OciRuntimeHung));
}

TEST(ShimMonitor, IsUnknownAndRepairsNothingWhileItCannotReadProc) {
  BusyNode node(5, may_kill_shims);
  node.proc_is_readable = false;
  node.pods[0].record = RecordState::no_status;
  node.run_for(5min);
  EXPECT_THAT(node.report().checks.at(0).detail, HasSubstr("Permission denied"));
  EXPECT_THAT(node.removed, IsEmpty());
}

TEST(ShimMonitor, TellsWhichShimsWouldBlockAFailingDaemonsStart) {
  BusyNode node(20, "[Check tasks]\nPeriodSec=10h");
  node.run_for(10s);
  node.pods[4].shim_frozen = true;
  node.pods[5].runc_since = node.now();
  node.runtime().health = Health::failing;
  const std::size_t status_probes = node.count(StatusProbe::kind);
  node.run_for(7s);
  EXPECT_THAT(node.runtime().stuck_shims, IsEmpty()) << "one miss is not enough";
  node.run_for(2s);

  ASSERT_THAT(node.runtime().stuck_shims, SizeIs(2));
  EXPECT_EQ(node.runtime().stuck_shims[0].process, node.pods[4].shim());
  EXPECT_THAT(node.runtime().stuck_shims[0].description, HasSubstr("default/pod-4"));
  EXPECT_EQ(node.runtime().stuck_shims[1].process, node.pods[5].runc());
  EXPECT_FALSE(node.runtime().most_shims_stuck);
  EXPECT_EQ(node.count(StatusProbe::kind), status_probes);

  node.pods[4].shim_frozen = false;
  node.pods[5].runc_since.reset();
  node.run_for(11s);
  EXPECT_THAT(node.runtime().stuck_shims, IsEmpty());
}

TEST(ShimMonitor, HoldsARestartOnlyUntilEveryShimHasAnsweredOrBeenJudged) {
  for (const Duration timeout : {1s, 5s, 60s}) {
    const std::string policy = cat("[Check tasks]\nPeriodSec=10h\nTimeoutSec=", timeout / 1s);
    BusyNode well(20, policy);
    BusyNode stuck(20, policy);
    for (BusyNode* node : {&well, &stuck}) {
      node->run_for(500ms);
      node->pods[4].shim_frozen = node == &stuck;
      node->runtime().health = Health::failing;
      node->run_for(5s);
    }
    EXPECT_FALSE(well.runtime().shims_pending);
    for (Duration waited = 0s; waited < 2 * timeout; waited += 100ms) {
      ASSERT_NE(stuck.runtime().shims_pending, !stuck.runtime().stuck_shims.empty());
      stuck.run_for(100ms);
    }
    EXPECT_THAT(stuck.runtime().stuck_shims, SizeIs(1));
  }
}

TEST(ShimMonitor, HoldsARestartForABoundedTimeIfTheShimsCannotBeAsked) {
  BusyNode node(5);
  node.run_for(10s);
  node.on<ShimProbe>([](const ShimProbe&) -> Result<std::vector<ShimStatus>> {
    return Error{ErrorKind::local, "no fds"};
  });
  node.runtime().health = Health::failing;
  node.run_for(10s);
  EXPECT_TRUE(node.runtime().shims_pending);
  node.run_for(25s);
  EXPECT_FALSE(node.runtime().shims_pending);
}

TEST(ShimMonitor, VouchesOnlyForShimsThatAnsweredAndIsNotHealthyAfterAMiss) {
  BusyNode node(5);
  node.run_for(10s);
  const Time deleted_at = node.now();
  node.pods[1].shim_frozen = true;
  for (const std::size_t index : {1U, 2U}) node.delete_pod(node.pods[index], 30s);
  node.node().suspects.insert("container-3");
  node.run_for(12s);
  const auto fresh = [&](const char* id) { return testing::Pair(id, testing::Ge(deleted_at)); };
  EXPECT_THAT(node.runtime().shim_answered_at,
              ElementsAre(fresh("container-2"), fresh("container-3"), fresh("sandbox-2")));
  EXPECT_EQ(node.report().checks.at(0).verdict, Verdict::unknown);
  node.runtime().inventory = {};
  node.run_for(5s);
  EXPECT_THAT(node.runtime().shim_answered_at, IsEmpty());
}

TEST(FrozenShim, IsNamedWithin90SecondsWheneverItFreezesAndIsNotKilled) {
  for (Duration offset = 0s; offset < 1min; offset += 7s) {
    BusyNode node(20);
    node.run_for(1min + offset);
    const FakePod& pod = node.pods[7];
    node.pods[7].shim_frozen = true;
    node.run_for(90s);
    ASSERT_THAT(node.reasons(), ElementsAre(reasons::ShimUnresponsive));
    EXPECT_EQ(node.finding().pod, pod.name());
    EXPECT_EQ(node.finding().pod_uid, pod.uid());
    EXPECT_EQ(node.finding().container, pod.container());
    EXPECT_EQ(node.finding().pid, pod.shim().pid);
    node.run_for(20min);
    EXPECT_THAT(node.killed, IsEmpty());
    EXPECT_EQ(outcome(node), Outcome::escalated);
  }
}

TEST(FrozenShim, IsKilledAloneIfThePolicyAllowsIt) {
  BusyNode node(20, may_kill_shims);
  node.pods[7].shim_frozen = true;
  node.run_for(2min);
  EXPECT_THAT(node.killed, ElementsAre(node.pods[7].shim().pid));
  EXPECT_EQ(outcome(node), Outcome::recovered);
}

TEST(FrozenShim, ATenSecondStallIsNoFinding) {
  BusyNode node(20, may_kill_shims);
  node.pods[7].shim_frozen = true;
  node.run_for(9s);
  node.pods[7].shim_frozen = false;
  node.run_for(5min);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(FrozenShim, OfADeletedPodIsKilled30SecondsPastItsGracePeriod) {
  BusyNode node(20, "[Check tasks]\nPeriodSec=10h");
  node.run_for(10s);
  node.pods[7].shim_frozen = true;
  node.delete_pod(node.pods[7], 30s);
  node.run_for(59s);
  EXPECT_THAT(node.killed, IsEmpty());
  node.run_for(15s);
  EXPECT_THAT(node.killed, ElementsAre(node.pods[7].shim().pid));
  EXPECT_EQ(outcome(node), Outcome::recovered);
}

TEST(FrozenShim, IsKilledWhenItsPodIsDeletedLongAfterItEscalated) {
  BusyNode node(20);
  node.pods[7].shim_frozen = true;
  node.run_for(1h);
  node.delete_pod(node.pods[7], 0s);
  node.run_for(45s);
  EXPECT_THAT(node.killed, ElementsAre(node.pods[7].shim().pid));
}

TEST(FrozenShim, IsNotKilledWhileItHoldsAnExitCodeThatSomeoneCanStillRead) {
  BusyNode node(5);
  node.runtime().inventory.sandboxes[1].source = "api";
  node.pods[1].shim_frozen = node.pods[1].exit_unreported = true;
  node.delete_pod(node.pods[1], 0s);
  node.run_for(20min);
  EXPECT_THAT(node.killed, IsEmpty());
  EXPECT_EQ(outcome(node), Outcome::escalated);
  node.node().pods.erase(node.pods[1].uid());
  node.run_for(2min);
  EXPECT_THAT(node.killed, ElementsAre(node.pods[1].shim().pid));
}

TEST(FrozenShim, OfAForceDeletedOrRemovedStaticPodIsKilledAfterItsGracePeriod) {
  for (const auto& [source, own_shim] : {std::pair{"api", false}, {"file", false}, {"file", true}}) {
    BusyNode node(5);
    node.pods[1].shim_is_containers = own_shim;
    node.runtime().inventory.sandboxes[1].source = source;
    node.runtime().inventory.containers[1].grace_period = 5min;
    node.node().pods.erase(node.pods[1].uid());
    node.manifests = {{"default/other"}};
    node.pods[1].shim_frozen = true;
    node.run_for(5min + 30s);
    EXPECT_THAT(node.killed, IsEmpty());
    node.run_for(15s);
    EXPECT_THAT(node.killed, ElementsAre(node.pods[1].shim().pid));
  }
}

TEST(FrozenShim, OfAPodThatTheApiServerNeverHadIsNotKilled) {
  BusyNode node(9);
  node.node().pods.clear();
  node.runtime().inventory.sandboxes[1].source = "file";
  node.runtime().inventory.sandboxes[2].source = "http";
  node.pods[1].shim_frozen = node.pods[2].shim_frozen = node.pods[3].shim_frozen = true;
  node.run_for(10min);
  node.manifests = {{"default/pod"}};
  node.run_for(10min);
  EXPECT_THAT(node.reasons(), SizeIs(3));
  EXPECT_THAT(node.killed, IsEmpty());
}

TEST(Waiting, ForAHookAnUnmountOrACheckpointIsAWarningThenEscalatesAndIsNeverKilled) {
  for (const std::string what : {"OCI hook", "an unmount", "checkpoint"}) {
    BusyNode node(3, may_kill_shims);
    for (FakePod& pod : node.pods) {
      node.delete_pod(pod, 0s);
      pod.unmounting = what == "an unmount";
      if (!pod.unmounting) pod.runc_since = node.now();
      pod.runc_verb = what == "checkpoint" ? what : "delete";
      if (what == "OCI hook") pod.hook = "pid 7 (hook) sleeps";
    }
    node.run_for(9min);
    ASSERT_THAT(node.reasons(), SizeIs(3));
    EXPECT_THAT(node.finding().message, HasSubstr(what));
    EXPECT_THAT(node.incidents(), IsEmpty());
    node.run_for(1h);
    EXPECT_EQ(outcome(node), Outcome::escalated);
    EXPECT_THAT(node.killed, IsEmpty());
  }
}

TEST(Waiting, ForAContainersCleanupExcusesAShimForOnlyAMinute) {
  BusyNode node(5);
  node.pods[1].cleaning_up = true;
  node.delete_pod(node.pods[1], 0s);
  node.run_for(1min);
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.run_for(1min);
  EXPECT_THAT(node.killed, ElementsAre(node.pods[1].shim().pid));
}

TEST(Waiting, ForAStartOrAPluginOutlastsTheKubeletsOwnTimeout) {
  for (const Duration timeout : {2min, 15min}) {
    BusyNode node(9);
    node.node().kubelet = Kubelet{.settings = {.runtime_request_timeout = timeout}};
    node.pods[1].runc_verb = "create";
    node.pods[1].runc_since = node.pods[2].plugin_since = node.now();
    node.run_for(2 * timeout + 50s);
    EXPECT_THAT(node.reasons(), SizeIs(2));
    EXPECT_THAT(node.incidents(), IsEmpty());
    node.run_for(20s);
    EXPECT_THAT(node.killed, SizeIs(2));
  }
}

TEST(Cni, ADelIsLeftToTheRuntimeAndIsCriticalOnceItsRetryIsSlowToo) {
  BusyNode node(3);
  node.delete_pod(node.pods[1], 0s);
  node.pods[1].plugin_command = "DEL";
  for (const Severity severity : {Severity::warning, Severity::critical}) {
    node.pods[1].plugin_since = node.now();
    node.run_for(2min);
    EXPECT_EQ(node.finding().severity, severity);
    node.pods[1].plugin_since.reset();
    node.run_for(10s);
  }
  EXPECT_THAT(node.killed, IsEmpty());
}

TEST(Cni, ASlowRetryIsCriticalForAPodThatTheApiServerDoesNotHave) {
  BusyNode node(3);
  node.node().pods.clear();
  for (const Severity severity : {Severity::warning, Severity::critical}) {
    node.pods[1].plugin_since = node.now();
    node.run_for(4min);
    EXPECT_EQ(node.finding().severity, severity);
    node.pods[1].plugin_since.reset();
    node.run_for(10s);
  }
  EXPECT_THAT(node.killed, IsEmpty());
}

TEST(Cni, ThePolicyCanLeaveTheAddOfADeletedPodToTheRuntime) {
  BusyNode node(3, "[Rule CniHung]\nCancelAfterSec=infinity\n");
  node.pods[1].plugin_since = node.now();
  node.delete_pod(node.pods[1], 0s);
  node.run_for(299s);
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.run_for(10s);
  EXPECT_THAT(node.killed, ElementsAre(node.pods[1].plugin().pid));
}

TEST(Cni, AnAddIsNotCancelledWhileDelIsSlowToo) {
  BusyNode node(3);
  node.pods[1].plugin_command = "DEL";
  node.pods[1].plugin_since = node.pods[2].plugin_since = node.now();
  node.delete_pod(node.pods[2], 0s);
  node.run_for(75s);
  node.pods[1].plugin_since.reset();
  node.run_for(3min);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(FrozenShim, IsNotKilledOnTheWordOfAnApiServerThatIsGone) {
  BusyNode node(20);
  node.pods[7].shim_frozen = true;
  node.delete_pod(node.pods[7], 0s);
  node.node().pods_current = false;
  node.run_for(10min);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::ShimUnresponsive));
  EXPECT_THAT(node.killed, IsEmpty());
}

TEST(FrozenShim, IsLeftAloneUnderADebuggerInASandboxOrWhileStarved) {
  BusyNode traced(20, may_kill_shims);
  BusyNode sandboxed(20, may_kill_shims);
  BusyNode starved(20, may_kill_shims);
  traced.pods[7].traced = sandboxed.pods[7].sandboxed = true;
  starved.node().shortages["containerd"] = "containerd waits for CPU";
  for (BusyNode* node : {&traced, &sandboxed, &starved}) {
    node->pods[7].shim_frozen = true;
    node->run_for(5min);
    EXPECT_THAT(node->killed, IsEmpty());
  }
  EXPECT_THAT(traced.records(), ElementsAre("dump:held"));
  EXPECT_THAT(sandboxed.records(), Contains("kill:observed"));
  EXPECT_THAT(starved.records(), Contains("kill:held"));

  sandboxed.set_policy(may_kill_shims + "AllowRisky=yes");
  sandboxed.run_for(1min);
  EXPECT_THAT(sandboxed.killed, SizeIs(1));
}

TEST(FrozenShim, KeepsItsIncidentAcrossOurOwnRestart) {
  BusyNode node(20);
  node.pods[7].shim_frozen = true;
  node.run_for(2min);
  node.restart_watchdog();
  node.discover();
  node.run_for(2min);
  ASSERT_THAT(node.incidents(), SizeIs(1));
  EXPECT_FALSE(node.incidents()[0].ended);
}

TEST(CommonCause, MostShimsFrozenAreOneFindingAndNoneIsKilledEvenAtTheFirstMiss) {
  BusyNode node(20, may_kill_shims + "[Check tasks]\nFailureThreshold=1");
  node.run_for(1min);
  for (std::size_t index = 0; index < 15; ++index) node.pods[index].shim_frozen = true;
  node.run_for(5min);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::ShimUnresponsive));
  EXPECT_THAT(node.finding().message, HasSubstr("15 of 20"));
  EXPECT_THAT(node.finding().affected_pod_uids, SizeIs(15));
  EXPECT_TRUE(node.runtime().most_shims_stuck);
  EXPECT_THAT(node.killed, IsEmpty());
  EXPECT_EQ(node.incidents().back().outcome, Outcome::escalated);
}

class StarvedDaemon final : public Check {
 public:
  CheckInfo info() const override { return checks::resources; }
  void advance(Context&) override {}
  void report(const Context&, Report& report) const override {
    Finding& finding = report.findings.emplace_back(make_finding(reasons::DaemonStarved, "starved", "", ""));
    finding.severity = Severity::warning;
    finding.runtime = "containerd";
  }
  bool settled(const Context&) const override { return true; }
};

TEST(CommonCause, CallsThatAreLateInABurstOnAStarvedDaemonAreLeftToEnd) {
  for (const int starts : {0, 20}) {
    BusyNode node(20, "", false, RuntimeKind::containerd,
                  [](Modules& modules) { modules.checks.push_back(std::make_unique<StarvedDaemon>()); });
    node.run_for(1min);
    for (int start = 0; start < starts; ++start) node.node().starting[cat("new-", start)] = {};
    for (FakePod& pod : node.pods) pod.runc_since = node.now();
    node.run_for(4min);
    EXPECT_THAT(node.reasons(), testing::Contains(reasons::OciRuntimeHung));
    EXPECT_EQ(node.incidents().empty(), starts > 0);
  }
}

TEST(CommonCause, RuncHungForEveryContainerKillsNothingAndEscalates) {
  BusyNode node(20, may_kill_shims);
  for (FakePod& pod : node.pods) {
    pod.runc_since = node.now();
    pod.runc_holds_lock = pod.number % 2 == 0;
    node.run_for(3s);
  }
  node.run_for(3min);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::OciRuntimeHung));
  EXPECT_THAT(node.incidents(), SizeIs(1));
  EXPECT_EQ(outcome(node), Outcome::escalated);
  EXPECT_THAT(node.killed, IsEmpty());
}

TEST(CommonCause, TheLastCallsGetTimeToFinishAndOneThatStaysIsKilled) {
  BusyNode node(20);
  for (FakePod& pod : node.pods) pod.runc_since = node.now();
  node.run_for(3min);
  for (std::size_t index = 2; index < node.pods.size(); ++index) node.pods[index].runc_since.reset();
  node.run_for(20s);
  ASSERT_THAT(node.incidents(), SizeIs(1));
  EXPECT_FALSE(node.incidents()[0].ended);
  node.pods[1].runc_since.reset();
  node.run_for(1min);
  EXPECT_THAT(node.killed, ElementsAre(node.pods[0].runc().pid));
}

TEST(HungRunc, IsKilledAtTwoMinutesAndItsShimIsNeverBlamed) {
  for (const bool holds_lock : {true, false}) {
    BusyNode node(20, may_kill_shims);
    node.run_for(1min);
    node.pods[7].runc_since = node.now();
    node.pods[7].runc_holds_lock = holds_lock;
    node.run_for(119s);
    EXPECT_THAT(node.incidents(), IsEmpty());
    node.run_for(20s);
    EXPECT_THAT(node.killed, ElementsAre(node.pods[7].runc().pid));
    ASSERT_THAT(node.incidents(), SizeIs(1));
    EXPECT_EQ(node.incidents()[0].diagnosis.reason, reasons::OciRuntimeHung);
    EXPECT_EQ(node.incidents()[0].diagnosis.pod_uid, node.pods[7].uid());
    EXPECT_EQ(outcome(node), Outcome::recovered);
  }
}

TEST(HungRunc, AStartThatTimesOutIsCriticalOnceItsRetryIsSlowToo) {
  for (const char* hook : {"", "pid 7 (hook) sleeps"}) {
    BusyNode node(5);
    node.pods[1].runc_verb = "create";
    node.pods[1].hook = hook;
    for (const Severity severity : {Severity::warning, Severity::critical}) {
      node.pods[1].runc_since = node.now();
      node.run_for(2min);
      EXPECT_EQ(node.finding().severity, severity);
      node.pods[1].runc_since.reset();
      node.run_for(10s);
    }
    EXPECT_THAT(node.killed, IsEmpty());
  }
}

TEST(HungRunc, InStateDIsSaidToBeUnkillableAndEscalates) {
  BusyNode node(20);
  node.pods[7].runc_since = node.now();
  node.pods[7].unkillable = true;
  node.run_for(4min);
  EXPECT_THAT(node.finding().cause, HasSubstr("cannot be killed"));
  EXPECT_EQ(outcome(node), Outcome::escalated);
  EXPECT_EQ(node.count(KillHelpersRequest::kind), 1U);
}

TEST(Cni, APluginThatTakes90SecondsIsNamedButNotKilled) {
  BusyNode node(3);
  node.pods[1].plugin_since = node.now();
  node.run_for(62s);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::CniHung));
  EXPECT_THAT(node.finding().message, HasSubstr("calico"));
  EXPECT_EQ(node.finding().severity, Severity::warning);
  EXPECT_EQ(node.finding().pod_uid, node.pods[1].uid());
  node.run_for(28s);
  node.pods[1].plugin_since.reset();
  node.run_for(10min);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(Cni, APluginThatHangsInStatusIsNamedAndTheListCheckIsTold) {
  BusyNode node(3);
  node.pods[1].plugin_since = node.now();
  node.pods[1].plugin_command = "STATUS";
  node.run_for(62s);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::CniHung));
  EXPECT_THAT(node.finding().message, HasSubstr("from STATUS for the node"));
  EXPECT_TRUE(node.runtime().runs_cni_plugin);
  node.run_for(5min);
  EXPECT_THAT(node.killed, ElementsAre(node.pods[1].plugin().pid));
  EXPECT_FALSE(node.runtime().runs_cni_plugin);
}

TEST(Cni, APluginIsKilledOnceItsPodIsDeletedOrAtFiveMinutes) {
  BusyNode node(3);
  node.pods[1].plugin_since = node.now();
  node.delete_pod(node.pods[1], 30s);
  node.run_for(94s);
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.run_for(3s);
  EXPECT_THAT(node.killed, ElementsAre(node.pods[1].plugin().pid));

  node.pods[2].plugin_since = node.now();
  node.run_for(299s);
  EXPECT_THAT(node.killed, SizeIs(1));
  node.run_for(10s);
  EXPECT_THAT(node.killed, Contains(node.pods[2].plugin().pid));
}

TEST(FrozenShim, HasNotRecoveredWhileItCannotBeReached) {
  BusyNode node(5);
  node.pods[1].shim_unreachable = node.pods[2].shim_frozen = true;
  node.run_for(2min);
  node.pods[2].shim_unreachable = true;
  node.run_for(5min);
  EXPECT_EQ(node.report().checks.at(0).verdict, Verdict::unknown);
  EXPECT_FALSE(node.incidents().at(0).ended);
  node.pods[2].shim_unreachable = node.pods[2].shim_frozen = false;
  node.run_for(2min);
  EXPECT_EQ(node.report().checks.at(0).verdict, Verdict::healthy);
  EXPECT_TRUE(node.incidents().at(0).ended);
}

TEST(ShimMonitor, ProposesNeitherASandboxedShimNorAHarmlessWaitToBeKilledForARestart) {
  BusyNode node(20);
  node.pods[4].shim_frozen = node.pods[4].sandboxed = node.pods[6].unmounting = true;
  node.pods[5].runc_verb = "checkpoint";
  node.pods[7].hook = "pid 7 (hook) sleeps";
  node.pods[7].runc_since = node.now();
  node.pods[5].runc_since = node.now();
  node.run_for(20s);
  ASSERT_THAT(node.runtime().stuck_shims, SizeIs(4));
  for (const StuckShim& shim : node.runtime().stuck_shims) EXPECT_EQ(shim.process.pid, 0);
}

TEST(Shortage, NothingIsKilledWhileOneIsKnownOrStillBeingLookedFor) {
  for (const char* shortage : {"", "containerd waits for CPU"}) {
    BusyNode node(20, may_kill_shims);
    node.node().shortages["containerd"] = shortage;
    node.pods[1].shim_frozen = true;
    node.pods[2].runc_since = node.pods[3].plugin_since = node.now();
    node.run_for(6min);
    EXPECT_THAT(node.killed, IsEmpty());
    node.node().shortages.clear();
    node.run_for(2min);
    EXPECT_THAT(node.killed, SizeIs(3));
  }
}

TEST(CommonCause, APluginThatHangsForManyPodsIsKilledOnlyForTheDeletedOnes) {
  BusyNode node(10);
  for (const std::size_t index : {1U, 2U, 3U, 4U}) node.pods[index].plugin_since = node.now();
  node.delete_pod(node.pods[4], 30s);
  node.run_for(4min);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::CniHung));
  EXPECT_THAT(node.finding().message, HasSubstr("3 pods at once"));
  EXPECT_THAT(node.finding().affected_pod_uids, ElementsAre("uid-1", "uid-2", "uid-3"));
  EXPECT_EQ(node.finding().severity, Severity::warning);
  node.run_for(2min);
  EXPECT_THAT(node.killed, ElementsAre(node.pods[4].plugin().pid));
  EXPECT_EQ(std::ranges::count(node.incidents(), Outcome::escalated, &Incident::outcome), 1);
}

TEST(LeakedShim, IsKilledAfterFiveMinutesUnlessItHasAChild) {
  BusyNode node(5);
  node.run_for(1min);
  node.runtime().inventory = {};
  node.pods[1].has_tasks = node.pods[2].has_tasks = node.pods[1].has_child = false;
  node.run_for(299s);
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.run_for(90s);
  EXPECT_THAT(node.killed, ElementsAre(node.pods[1].shim().pid));
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::LeakedShim));
  EXPECT_EQ(node.finding().pid, node.pods[2].shim().pid);
}

TEST(FrozenCgroup, IsAWarningThatRepairsNothing) {
  BusyNode node(5);
  node.pods[1].cgroup_frozen = true;
  node.run_for(20min);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::ContainerFrozen));
  EXPECT_EQ(node.finding().severity, Severity::warning);
  EXPECT_EQ(node.finding().container, node.pods[1].container());
  EXPECT_THAT(node.records(), IsEmpty());
}

TEST(Crio, KillAndRemoveAreOnlyObserved) {
  BusyNode node(5, "", false, RuntimeKind::crio);
  node.pods[1].runc_since = node.pods[2].plugin_since = node.now();
  node.pods[3].record = RecordState::no_status;
  node.run_for(6min);
  EXPECT_THAT(node.reasons(), SizeIs(3));
  EXPECT_THAT(node.records(), testing::IsSupersetOf({"kill:observed", "remove:observed"}));
  EXPECT_THAT(node.killed, IsEmpty());
  EXPECT_THAT(node.removed, IsEmpty());
}

TEST(Crio, KillingAHungStateCallIsDisruptive) {
  BusyNode node(5, "[Rule OciRuntimeHung]\nAllowRisky=yes\n", false, RuntimeKind::crio);
  node.pods[1].runc_verb = "state";
  node.pods[1].runc_since = node.now();
  node.run_for(6min);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::OciRuntimeHung));
  EXPECT_THAT(node.records(), testing::Contains("kill:held"));
  EXPECT_THAT(node.killed, IsEmpty());
}

TEST(Crio, AStuckConmonIsNamedAndNeverKilled) {
  BusyNode node(5, "[Rule ShimUnresponsive]\nAllowRisky=yes\nDisruptiveAfterSec=0\n", false,
                RuntimeKind::crio);
  node.pods[1].record = RecordState::no_monitor;
  node.run_for(6min);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::ShimUnresponsive));
  EXPECT_EQ(node.finding().container, node.pods[1].container());
  EXPECT_THAT(node.records(), testing::Contains("kill:held"));
  EXPECT_THAT(node.killed, IsEmpty());
}

TEST(Crio, MostConmonsStuckAreOneFinding) {
  BusyNode node(5, "", false, RuntimeKind::crio);
  for (auto& pod : node.pods) pod.record = RecordState::no_monitor;
  node.run_for(6min);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::ShimUnresponsive));
  EXPECT_THAT(node.finding().affected_pod_uids, SizeIs(5));
}

TEST(Once, SettlesAtOnceOnAHealthyNode) {
  BusyNode node(300, "", true);
  EXPECT_LT(node.run_until_settled(), 1s);
  EXPECT_EQ(node.report().checks.at(0).verdict, Verdict::healthy);
}

TEST(Once, TakesNoContainerThatStartsOrEndsForAWedge) {
  BusyNode node(3, "", true);
  node.pods[0].runc_verb = "create";
  node.pods[1].runc_verb = "delete";
  node.pods[0].runc_since = node.pods[1].runc_since = node.now() - 6s;
  node.pods[2].cleaning_up = true;
  node.run_until_settled();
  for (const Finding& finding : node.report().findings) EXPECT_EQ(finding.severity, Severity::warning);
  EXPECT_EQ(node.report().checks.at(0).verdict, Verdict::healthy);
}

TEST(Once, NamesEveryFaultSideBySide) {
  BusyNode node(20, "", true);
  node.pods[1].shim_frozen = node.pods[2].cgroup_frozen = true;
  node.pods[3].runc_since = node.now() - 10s;
  node.pods[4].plugin_since = node.now() - 61s;
  node.pods[5].record = RecordState::no_status;
  node.pods[6].has_tasks = node.pods[6].has_child = false;
  EXPECT_LT(node.run_until_settled(), 8s);
  EXPECT_THAT(node.reasons(),
              testing::UnorderedElementsAre(reasons::ShimUnresponsive, reasons::ContainerFrozen,
                                            reasons::OciRuntimeHung, reasons::CniHung,
                                            reasons::GhostContainer, reasons::LeakedShim));
  EXPECT_THAT(node.repairs(), IsEmpty());
}

}  // namespace
}  // namespace watchdog::tasks
