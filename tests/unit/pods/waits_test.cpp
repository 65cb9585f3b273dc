#include "checks/pods/reasons.h"
#include "checks/tasks/reasons.h"
#include "cluster.h"

namespace watchdog::pods {
namespace {

// The pod `web`, with one container, which was deleted with a grace period of 10 minutes that has just ended.
struct DeletedPod : testing::Test {
  DeletedPod() {
    node.run_for(15min);
    node.delete_pod("web");
    inventory.sandboxes = {{.id = "box", .pod_uid = "uid-web", .ready = true}};
    status = {.grace = 10min, .containers = {{"app", "large:1", "IfNotPresent"}}};
    status.containers[0].waiting = true;
  }

  void runs(const std::string& name) {
    inventory.containers.push_back(
        {.id = name + "-id", .name = name, .pod_uid = "uid-web", .state = ContainerState::running});
  }

  void is_reported_running() {
    status.containers[0].id = "app-id";
    status.containers[0].waiting = false;
  }

  void waits(Duration duration, const std::string& what) {
    node.run_for(duration);
    EXPECT_EQ(finding().severity, Severity::warning);
    EXPECT_THAT(finding().cause, HasSubstr(what));
    EXPECT_THAT(node.incidents(), IsEmpty());
  }

  void is_stuck_after(Duration duration, const std::string& condition) {
    node.run_for(duration);
    EXPECT_EQ(finding().severity, Severity::critical);
    node.run_for(1min);
    EXPECT_EQ(node.condition("PodsStuckTerminating"), condition);
  }

  Finding finding() const { return node.found(reasons::PodStuckTerminating).at(0); }

  Cluster node;
  Inventory& inventory = node.view.runtimes[0].inventory;
  PodStatus& status = node.statuses["uid-web"];
};

TEST_F(DeletedPod, WaitsForItsPostStartHookAndThenGetsItsWholeGracePeriod) {
  status.containers[0].has_post_start = true;
  runs("app");
  waits(70min, "the postStart hook of container app");
  is_reported_running();
  waits(12min, "containers to end");
  is_stuck_after(3min, "True");
}

TEST_F(DeletedPod, WaitsForAPullWhichIsNeverTheNodesFault) {
  waits(45min, "the pull of image large:1");
  is_stuck_after(10min, "False");
  EXPECT_THAT(finding().evidence, Contains(HasSubstr("waited over 1h for the pull")));
}

TEST_F(DeletedPod, IsNotExcusedByAPullFromAProcessInStateD) {
  node.blocked["uid-web"] = {77, "pid 77 (cat) is in state D"};
  is_stuck_after(1min, "True");
  EXPECT_EQ(finding().pid, 77);
}

TEST_F(DeletedPod, WaitsOnlyBrieflyForTheImageOfAContainerThatHasJustCrashed) {
  status.grace = 2s;
  status.containers[0].pull_policy = "Always";
  status.containers[0].crash_looping = true;
  waits(4min, "the pull of image large:1");
  is_stuck_after(70s, "False");
}

TEST_F(DeletedPod, WaitsForThePullOfAnInitContainerButNotForOneBehindIt) {
  status.containers.insert(status.containers.begin(), {"setup", "setup:1", "Always"});
  status.containers[0].blocks_later_ones = true;
  waits(5min, "the pull of image setup:1");
  runs("setup");
  is_stuck_after(13min, "True");
}

TEST_F(DeletedPod, WaitsForItsSandboxAsLongAsTheKubeletDoes) {
  status.grace = 2s;
  inventory = {};
  waits(4min, "its sandbox to be made");
  is_stuck_after(70s, "True");
}

TEST_F(DeletedPod, GetsItsGracePeriodAgainFromAKubeletThatRestarts) {
  is_reported_running();
  runs("app");
  node.view.kubelet->process = {200, static_cast<std::uint64_t>(node.now().time_since_epoch() / 10ms)};
  waits(12min, "containers to end");
  is_stuck_after(70s, "True");
}

TEST_F(DeletedPod, WaitsForEachStepOfItsTeardown) {
  status = {.grace = 2s, .stopping = true};
  inventory.sandboxes[0].ready = false;
  node.folders["uid-web"].volumes = {"data"};
  waits(2min, "remove its network");
  status.terminal = true;
  waits(2min, "to be unmounted: data");
  node.folders["uid-web"].open_volume = "data";
  waits(30min, "the files of volume data");
  node.folders.clear();
  is_stuck_after(2min, "False");
}

TEST_F(DeletedPod, PassesOnAnotherChecksWarningButNotForEachRetry) {
  status = {.grace = 2s, .stopping = true};
  waits(1min, "remove its network");
  node.raise(reasons::CniHung, "web").severity = Severity::warning;
  waits(5min, "CniHung is why");
  node.findings.clear();
  is_stuck_after(5s, "True");
  node.raise(reasons::CniHung, "web").severity = Severity::warning;
  is_stuck_after(5s, "True");
}

TEST_F(DeletedPod, IsNotExcusedByAWaitFromAFaultOfItsOwn) {
  node.raise(reasons::ShimUnresponsive, "web");
  is_stuck_after(1min, "True");
  EXPECT_EQ(finding().cause_reason, reasons::ShimUnresponsive);
}

}  // namespace
}  // namespace watchdog::pods
