#include "checks/mounts/reasons.h"
#include "checks/resources/reasons.h"
#include "checks/tasks/reasons.h"
#include "cluster.h"

namespace watchdog::pods {
namespace {

const std::string runtime_condition = "ContainerRuntimeUnhealthy";

TEST(Conditions, AreWrittenOnceOnAHealthyNode) {
  Cluster node;
  node.run_for(3h);
  node.restart_watchdog();
  node.run_for(1min);
  EXPECT_THAT(node.api_node.conditions, SizeIs(6));
  EXPECT_EQ(node.count(PatchConditions::kind), 1);
  EXPECT_THAT(node.events, IsEmpty());
}

TEST(Conditions, FollowAFaultThatLastsAcrossOurRestart) {
  Cluster node;
  node.run_for(1min);
  node.freeze_runtime();
  node.run_for(40s);
  EXPECT_EQ(node.condition(runtime_condition), "False");
  node.run_for(10s);
  EXPECT_EQ(node.condition(runtime_condition), "True");
  node.restart_watchdog();
  node.run_for(1min);
  EXPECT_EQ(node.count(PatchConditions::kind), 2);

  node.thaw_runtime();
  node.restart_watchdog();
  node.run_for(10s);
  EXPECT_EQ(node.condition(runtime_condition), "False");
}

TEST(Conditions, AreSetOnlyByTheReasonsMarkedForThem) {
  Cluster node;
  node.raise(reasons::ShimUnresponsive);
  node.raise(reasons::MountHung);
  node.raise(reasons::ReservationExceeded);
  node.run_for(1min);
  EXPECT_EQ(node.condition(runtime_condition), "False");
  EXPECT_EQ(node.condition("PodsStuckTerminating"), "False");
  EXPECT_EQ(node.condition("ReservationPressure"), "False");
}

TEST(Conditions, NameOnlyAPodThatIsStillStuck) {
  Cluster node;
  for (const char* name : {"one", "two", "three"}) node.delete_pod(name);
  node.run_for(2min);
  const NodeCondition first = node.whole_condition("PodsStuckTerminating");
  EXPECT_THAT(first.message, testing::ContainsRegex("default/one .*and 2 more"));
  node.pods.erase(node.pods.begin(), node.pods.begin() + 2);
  node.run_for(15s);
  const NodeCondition later = node.whole_condition("PodsStuckTerminating");
  EXPECT_THAT(later.message, HasSubstr("default/three"));
  EXPECT_THAT(later.message, Not(HasSubstr("more")));
  EXPECT_EQ(later.since, first.since);
}

TEST(Conditions, ThatAnotherProgramWritesAreLeftToIt) {
  Cluster node;
  node.run_for(1min);
  std::erase_if(node.api_node.conditions, [](const auto& old) { return old.type == runtime_condition; });
  node.api_node.conditions.push_back({runtime_condition, "False", "ContainerRuntimeIsHealthy", "it is well"});
  node.freeze_runtime();
  node.run_for(1h);
  EXPECT_EQ(node.whole_condition(runtime_condition).message, "it is well");
  EXPECT_EQ(node.condition("RuntimeWatchdog" + runtime_condition), "True");
  EXPECT_EQ(node.report().gaps.at(0).kind, "condition-taken");
  EXPECT_EQ(node.count(PatchConditions::kind), 3);
}

TEST(Conditions, AreRemovedWhenThePolicyNoLongerWrites) {
  for (const char* policy : {"[Watchdog]\nMode=observe\n", "[Kubernetes]\nAccess=off\n"}) {
    Cluster node;
    node.freeze_runtime();
    node.run_for(2min);
    ASSERT_EQ(node.condition(runtime_condition), "True");
    node.set_policy(policy);
    node.restart_watchdog();
    node.run_for(20s);
    EXPECT_THAT(node.api_node.conditions, SizeIs(1)) << policy;
    EXPECT_FALSE(node.memory.has_conditions);
  }
}

TEST(Conditions, StarvationCountsOnlyWhenItFailsADaemonThatPodsNeed) {
  const auto pressure = [](const std::string& runtime, Severity severity) {
    Cluster node;
    Finding& starved = node.raise(reasons::DaemonStarved);
    starved.runtime = runtime;
    starved.severity = severity;
    node.run_for(1min);
    return node.condition("ReservationPressure");
  };
  EXPECT_EQ(pressure("containerd", Severity::warning), "False");
  EXPECT_EQ(pressure("docker", Severity::critical), "False");
  EXPECT_EQ(pressure("containerd", Severity::critical), "True");
  EXPECT_EQ(pressure("", Severity::critical), "True");
}

TEST(Conditions, CanBeRenamedMergedOrDroppedButNeverTakeOverReady) {
  Cluster node;
  node.api_node.conditions.push_back({"KernelDeadlock", "False"});
  node.freeze_runtime();
  node.run_for(1min);
  node.set_policy(
      "[Kubernetes]\nRuntimeCondition=Wedged\nKubeletCondition=Wedged\nPodsCondition=\n"
      "StartsCondition=\nReservationCondition=Ready\n");
  node.run_for(1min);
  EXPECT_THAT(node.api_node.conditions, SizeIs(3));
  EXPECT_EQ(node.condition("Wedged"), "True");
  EXPECT_EQ(node.condition("Ready"), "True");
}

TEST(Conditions, SlowDownWhenTheWritesDoNotHold) {
  Cluster node;
  node.on<PatchConditions>([](const auto&) -> Result<Done> { return Done{}; });
  node.run_for(1h);
  EXPECT_LE(node.count(PatchConditions::kind), 70);
}

TEST(Access, InObserveModeNothingIsWrittenUnlessThePolicySaysSo) {
  Cluster node("[Watchdog]\nMode=observe\n");
  node.freeze_runtime();
  node.run_for(20min);
  EXPECT_EQ(node.count(PatchConditions::kind) + node.count(PostEvent::kind), 0);

  node.set_policy("[Watchdog]\nMode=observe\n[Kubernetes]\nAccess=write\n");
  node.run_for(10s);
  EXPECT_EQ(node.condition(runtime_condition), "True");

  node.set_policy("[Kubernetes]\nAccess=off\n");
  node.run_for(30s);
  const std::size_t probes = node.count(ClusterProbe::kind);
  node.run_for(1h);
  EXPECT_EQ(node.count(StopWatching::kind), 1);
  EXPECT_EQ(node.count(ClusterProbe::kind), probes);
}

TEST(Events, PutTheCauseOnThePodAndOnTheNodeAsText) {
  Cluster node;
  node.delete_pod("web");
  node.raise(reasons::MountBusy, "web").message = "held by \x1b[2J\nevil";
  node.run_for(5min);
  std::vector<std::string> targets;
  for (const Event& event : node.events) {
    if (event.reason != "PodStuckTerminating") continue;
    targets.push_back(event.pod);
    EXPECT_THAT(event.message, HasSubstr("cause: held by"));
    EXPECT_EQ(event.message.find_first_of("\x1b\n"), std::string::npos);
  }
  EXPECT_THAT(targets, ElementsAre("default/web", ""));
}

TEST(Events, TellAnIncidentFromStartToEnd) {
  Cluster node;
  node.run_for(1min);
  node.healthz_delay = forever;
  node.run_for(45s);
  node.healthz_delay = 0s;
  node.run_for(1min);
  std::vector<std::string> reasons;
  reasons.reserve(node.events.size());
  for (const Event& event : node.events) reasons.push_back(event.reason);
  EXPECT_THAT(reasons, ElementsAre("KubeletUnresponsive", "RepairApplied", "IncidentEnded"));
}

TEST(Events, KeepToTheirBudgetAndLeaveRoomForWhatIsCritical) {
  Cluster node;
  for (int pod = 0; pod < 20; ++pod) node.raise(reasons::HostRootMount, cat(pod));
  node.run_for(1min);
  EXPECT_THAT(node.events, SizeIs(15));
  node.freeze_runtime();
  node.run_for(5s);
  EXPECT_EQ(node.events.back().reason, "RuntimeUnresponsive");
  for (int pod = 0; pod < 40; ++pod) node.delete_pod(cat(pod));
  node.run_for(8min);
  EXPECT_LE(node.events.size(), 30);
}

TEST(Events, OfVictimsLeaveRoomForThoseOfTheirCause) {
  Cluster node;
  node.freeze_runtime();
  for (int pod = 0; pod < 40; ++pod) node.delete_pod(cat(pod));
  node.run_for(3min);
  node.pods.clear();
  node.run_for(10s);
  node.thaw_runtime();
  node.run_for(1min);
  EXPECT_EQ(node.events.back().reason, "IncidentEnded");
}

TEST(Events, WaitOutAnOutage) {
  Cluster node;
  node.api_up = false;
  node.raise(reasons::CniHung);
  node.run_for(1min);
  node.findings.clear();
  node.run_for(5min);
  EXPECT_EQ(node.count(PostEvent::kind), 0);
  node.api_up = true;
  node.run_for(10s);
  EXPECT_EQ(node.events.at(0).reason, "CniHung");
}

TEST(Pause, HoldsThroughAnOutageAndOurRestartEvenWithThePodsCheckOff) {
  Cluster node("[Check pods]\nEnabled=no\n");
  node.api_node.pause = Pause{"true"};
  node.run_for(10s);
  node.api_up = false;
  node.restart_watchdog();
  node.healthz_delay = forever;
  node.run_for(70min);
  EXPECT_THAT(node.node().paused_by, HasSubstr("runtime-watchdog/pause=true"));
  EXPECT_THAT(node.repairs(), IsEmpty());

  node.api_node.pause.reset();
  node.api_up = true;
  node.run_for(20s);
  EXPECT_THAT(node.repairs(), ElementsAre("restart"));
  EXPECT_FALSE(node.memory.pause);
}

TEST(Pause, WithALengthRunsFromItsFirstSightAcrossOurRestart) {
  Cluster node;
  node.run_for(1h);
  node.api_node.pause = Pause{.value = "30m", .length = 30min};
  node.run_for(20min);
  node.restart_watchdog();
  node.run_for(9min);
  EXPECT_THAT(node.node().paused_by, HasSubstr("pause=30m"));
  node.run_for(2min);
  EXPECT_THAT(node.node().paused_by, IsEmpty());

  node.api_node.pause = Pause{.value = "31m", .length = 31min};
  node.run_for(30min);
  EXPECT_THAT(node.node().paused_by, HasSubstr("pause=31m"));
}

TEST(Pause, WithATimeEndsByItself) {
  Cluster node;
  node.api_node.pause = Pause{"soon", node.wall() + 10min};
  node.run_for(9min);
  EXPECT_THAT(node.node().paused_by, Not(IsEmpty()));
  node.api_up = false;
  node.run_for(2min);
  EXPECT_THAT(node.node().paused_by, IsEmpty());
}

}  // namespace
}  // namespace watchdog::pods
