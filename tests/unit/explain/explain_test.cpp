#include <gmock/gmock.h>

#include "../sim/simulation.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/mounts/findings.h"
#include "checks/mounts/reasons.h"
#include "checks/pods/reasons.h"
#include "checks/starts/reasons.h"
#include "checks/tasks/reasons.h"
#include "checks/tasks/stuck_containers.h"
#include "checks/tasks/workload.h"
#include "engine/repairs.h"
#include "explain/explainer.h"
#include "explain/probes/probes.h"

namespace watchdog::explanation {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string uid = "11111111-2222-3333-4444-555555555555";
const std::string sandbox(64, 'a');
const std::string app = "ab" + std::string(62, 'c');
constexpr int shim_pid = 40;

// Reports what the real checks would have found.
class Planted final : public Check {
 public:
  explicit Planted(std::vector<Finding> findings) : findings_(std::move(findings)) {}
  CheckInfo info() const override { return checks::list; }
  void advance(Context&) override {}
  void report(const Context&, Report& report) const override { report.findings = findings_; }
  bool settled(const Context&) const override { return true; }

 private:
  std::vector<Finding> findings_;
};

// A node on which the pod default/web runs.
class Explain : public testing::Test {
 protected:
  Explain() {
    Runtime containerd{.name = "containerd", .endpoint = {.cri = CriApi::v1}, .unit = "containerd.service"};
    containerd.health = Health::answering;
    containerd.inventory = {{{app, sandbox, "app", "default/web", uid, ContainerState::running}},
                            {{sandbox, "default/web", uid, true}}};
    node.runtimes = {containerd};
    node.kubelet = Kubelet{.process = {7}, .unit = "kubelet.service"};
    node.api.target = ApiTarget{};
    node.discovered = node.api.attempted = node.pods_current = true;
    node.pods[uid] = {"default/web"};
    object.containers = {{.name = "app", .id = app, .state = "running", .ready = true}};
    object.status.containers = {{.name = "app", .id = app}};
  }

  Json explain(const std::string& name) {
    static std::string query;
    static std::vector<Finding> planted;
    static const Explainer* explainer = nullptr;
    query = name;
    planted = findings;
    const Simulation::AddModule add = [](Modules& modules) {
      modules.checks.push_back(std::make_unique<Planted>(planted));
      auto made = std::make_unique<Explainer>(query);
      explainer = made.get();
      modules.checks.push_back(std::move(made));
    };
    Simulation sim({add}, "", true);
    sim.node() = node;
    sim.on<PodObjectsProbe>([&](const auto&) { return answer(sim, std::vector{object}); });
    sim.on<RecordsProbe>([&](const auto&) {
      sim.reply_after(std::max(delay, disk_delay));
      return Result<RecordsProbe::Reply>(on_disk);
    });
    sim.on<pods::PodFoldersProbe>([&](const auto&) { return answer(sim, pods::PodFoldersProbe::Reply{}); });
    sim.on<tasks::ProcessScanRequest>([&](const auto&) { return answer(sim, scan); });
    sim.on<tasks::ShimProbe>([&](const auto&) {
      ++shim_requests;
      return answer(sim, tasks::ShimProbe::Reply(1));
    });
    sim.on<ProcessesProbe>([&](const auto&) { return answer(sim, processes); });
    sim.on<pods::BlockedProcessProbe>([&](const auto&) { return answer(sim, blocked); });
    sim.on<mounts::HolderSearch>([&](const auto&) { return answer(sim, busy); });
    sim.on<LockProbe>([&](const auto&) { return answer(sim, locks); });
    sim.run_for(12100ms);
    return explainer->result();
  }

  template <class Reply>
  Result<Reply> answer(Simulation& sim, Reply reply) const {
    sim.reply_after(delay);
    return reply;
  }

  Finding& plant(const Reason& reason, int pid) {
    Finding& finding =
        findings.emplace_back(make_finding(reason, cat("subject/", pid), "the fault", "the remedy"));
    finding.pod_uid = uid;
    finding.pid = pid;
    finding.proposals = {propose_kill({pid})};
    return finding;
  }

  void add_docker() {
    node.runtimes.push_back({.name = "docker",
                             .endpoint = {RuntimeKind::docker, "/run/docker.sock"},
                             .depends_on = "containerd",
                             .health = Health::answering});
  }

  void start_plugin() {
    scan.cni_calls = {{.process = {.id = {50}, .age = 20s},
                       .plugin = "/opt/cni/bin/bridge",
                       .command = "ADD",
                       .sandbox = sandbox,
                       .pod = "default/web",
                       .pod_uid = uid}};
    processes.on_host[50] = {{.id = {50}}, {.id = {51}}};
  }

  NodeView node;
  PodObject object{.uid = uid, .api_uid = uid, .name = "default/web", .phase = "Running"};
  std::vector<Record> on_disk;
  tasks::ProcessScan scan{.shims = {{.process = {shim_pid}, .id = sandbox}}};
  Processes processes;
  pods::BlockedProcessProbe::Reply blocked;
  LockProbe::Reply locks;
  mounts::HolderSearch::Reply busy;
  std::vector<Finding> findings;
  Duration delay = 1ms;
  Duration disk_delay{};
  int shim_requests = 0;
};

std::vector<std::string> values(const Json& array, std::string_view key) {
  std::vector<std::string> all;
  all.reserve(array.items().size());
  for (const Json& item : array.items()) all.push_back(item[key].text());
  return all;
}

TEST_F(Explain, AWholeNameGoesBeforeTheStartOfAnId) {
  on_disk = {{.id = std::string(64, 'd'), .name = "ab", .state = ContainerState::running}};
  EXPECT_EQ(explain("ab")["kind"].text(), "container");
  EXPECT_EQ(explain("abc")["id"].text(), uid);
  EXPECT_EQ(explain("app")["id"].text(), uid);
  EXPECT_EQ(explain("a")["id"].text(), uid) << "two ids of one pod are one match";
  EXPECT_EQ(explain("we")["state"].text(), "not-found");
  EXPECT_EQ(explain("/")["state"].text(), "not-found");
}

TEST_F(Explain, AnEarlierPodOfTheSameNameCountsOnlyWhileItRuns) {
  node.runtimes[0].inventory.sandboxes.push_back({std::string(64, 'e'), "default/web", "0-old", false});
  EXPECT_EQ(explain("web")["id"].text(), uid);
  EXPECT_EQ(explain("0-old")["state"].text(), "finished");

  node.runtimes[0].inventory.sandboxes.back().ready = true;
  EXPECT_THAT(values(explain("web")["matches"], "id"), ElementsAre("0-old", uid));
  EXPECT_THAT(explain("0-old")["message"].text(), HasSubstr("waits for the kubelet to stop it"));
}

TEST_F(Explain, ConcludesInTimeWhenEveryProbeTimesOut) {
  delay = 1h;
  const Json result = explain("web");
  EXPECT_EQ(result["id"].text(), uid);
  EXPECT_THAT(values(result["unread"], "layer"),
              ElementsAre("api", "volumes", "bundles", "calls", "processes", "mounts"));
}

TEST_F(Explain, ContainersThatAreFoundAfterTheirPodAreInspected) {
  node.runtimes[0].inventory = {};
  on_disk = {{.id = sandbox, .sandbox = true, .pod = "default/web", .pod_uid = uid}};
  disk_delay = 3s;
  const Json result = explain("web");
  ASSERT_EQ(result["shims"].items().size(), 1U);
  EXPECT_EQ(result["shims"].items()[0]["pid"].integer(), shim_pid);
  EXPECT_THAT(values(result["unread"], "layer"), ElementsAre());
}

TEST_F(Explain, ALateContainerAddsItsCallsAndTheShimIsAskedOnce) {
  node.runtimes[0].inventory.containers.clear();
  on_disk = {{.id = app, .name = "app", .pod = "default/web", .pod_uid = uid}};
  scan.oci_calls.emplace_back().container = app;
  disk_delay = 3s;
  EXPECT_EQ(explain("web")["oci_calls"].items().size(), 1U);
  EXPECT_EQ(shim_requests, 1);
}

TEST_F(Explain, EndsAtTheDeepestFault) {
  plant(reasons::ShimUnresponsive, shim_pid);
  plant(reasons::OciRuntimeHung, 41);
  EXPECT_EQ(explain("web")["command"].text(), "kill -9 41");
}

TEST_F(Explain, AnotherPodsFaultIsNotItsOwn) {
  plant(reasons::ShimUnresponsive, 99).pod_uid = "other";
  EXPECT_EQ(explain("web")["state"].text(), "running");
}

TEST_F(Explain, SaysWhatAKillStopsAndSuggestsNoRepairThatIsHeld) {
  ProposedAction& kill = plant(reasons::ShimUnresponsive, shim_pid).proposals[0];
  kill.disruptive = "it stops the pod";
  EXPECT_THAT(explain("web")["caution"].text(), testing::StartsWith("it stops the pod; "));

  kill.hold = "it is under a debugger";
  processes.on_host[shim_pid] = {{.id = {shim_pid}, .state = 'T', .traced = true}};
  const Json result = explain("web");
  EXPECT_EQ(result["state"].text(), "stuck");
  EXPECT_TRUE(result["command"].is_null());
}

TEST_F(Explain, AYoungPluginIsAWaitAndAnOldOneIsKilledWithItsHelpers) {
  start_plugin();
  const Json young = explain("web");
  EXPECT_EQ(young["state"].text(), "waiting");
  EXPECT_THAT(young["message"].text(), HasSubstr("ADD of the CNI plugin bridge (pid 50)"));
  EXPECT_TRUE(young["command"].is_null());

  plant(reasons::CniHung, 50).severity = Severity::warning;
  findings[0].proposals = {tasks::propose_kill_helpers({{50}, {52}})};
  EXPECT_EQ(explain("web")["command"].text(), "kill -9 50 51 52");
}

TEST_F(Explain, TheHolderOfALockIsEndedUnlessItBelongsToADaemon) {
  start_plugin();
  plant(reasons::CniHung, 50);
  locks[50] = {{.pid = 51}, {HeldLock{"/run/xtables.lock", {60, "iptables", "sshd.service"}}}};
  EXPECT_EQ(explain("web")["command"].text(), "kill 60");
  EXPECT_THAT(explain("web")["caution"].text(), HasSubstr("pid 60 (iptables) of sshd.service"));
  locks[50].locks[0].holder.unit = "containerd.service";
  EXPECT_TRUE(explain("web")["command"].is_null());
}

TEST_F(Explain, AChainOfLocksIsFollowedOnlyThroughCertainWaits) {
  start_plugin();
  plant(reasons::CniHung, 50);
  locks[50] = {{.pid = 51}, {HeldLock{"/run/a", {60}}, HeldLock{"/run/b", {61}}}};
  EXPECT_EQ(explain("web")["command"].text(), "kill 61");
  locks[50].locks[1].polled = true;
  EXPECT_EQ(explain("web")["command"].text(), "kill 60");
  locks[50].locks[0].guessed = true;
  findings[0].proposals[0].hold = "the next process would also wait";
  EXPECT_TRUE(explain("web")["command"].is_null());
}

TEST_F(Explain, AProcessOfTheWorkloadThatSharesALockedFileGetsNobodyKilled) {
  plant(reasons::ContainerStuckTerminating, 70).proposals.clear();
  findings[0].severity = Severity::critical;
  processes.members = {{{.id = {70}, .state = 'D'}, app}};
  locks[70] = {{.pid = 70}, {HeldLock{.path = "/data/db", .holder = {60}, .polled = true}}};
  EXPECT_EQ(explain("web")["state"].text(), "stuck");
  EXPECT_TRUE(explain("web")["command"].is_null());
}

TEST_F(Explain, AVolumeWithDataLosesAllItsHoldersUnlessOneIsUnderADebugger) {
  plant(reasons::MountBusy, 60).proposals = {mounts::offer_unmount({.may_hold_data = true})};
  busy = {{.holders = {{.occupant = {{60}, "bash", "sshd.service"}}, {.occupant = {{61}, "tar"}}}}};
  EXPECT_EQ(explain("web")["command"].text(), "kill 60 61");
  busy[0].holders[1].occupant.traced = true;
  EXPECT_TRUE(explain("web")["command"].is_null());
}

TEST_F(Explain, AHungMountIsDetachedWithoutForceAndOnlyOnTheHost) {
  mounts::UnmountRequest request{.known = {.mount = {.point = "/pods/it's"}}, .may_hold_data = true};
  plant(reasons::MountHung, 0).proposals = {mounts::offer_unmount(request)};
  EXPECT_EQ(explain("web")["command"].text(), R"(umount -c -i -l $'/pods/it\047s')");
  request.foreign.id = 1;
  findings[0].proposals = {mounts::offer_unmount(request)};
  EXPECT_TRUE(explain("web")["command"].is_null());
}

TEST_F(Explain, ARestartIsOfOneUnitAndComesAfterWhatWouldBlockIt) {
  Finding& outage = plant(reasons::RuntimeDown, 0);
  outage.runtime = "containerd";
  outage.proposals = {propose_restart({}, "containerd.service", {9})};
  const std::string restart = "systemctl restart --job-mode=ignore-requirements containerd.service";
  EXPECT_EQ(explain("web")["command"].text(), restart);
  outage.proposals = {propose_restart({}, "containerd.service", {}, {{shim_pid}})};
  EXPECT_EQ(explain("web")["command"].text(),
            "kill -9 40; systemctl reset-failed containerd.service; " + restart);
  outage.proposals = {{.action = Action::restart, .due = false}};
  EXPECT_TRUE(explain("web")["command"].is_null()) << "it is still starting";
}

TEST_F(Explain, AMissedExitKeepsARestartPolicyThatAlwaysRestarts) {
  add_docker();
  Finding& ghost = plant(reasons::GhostContainer, 0);
  ghost.runtime = "docker";
  ghost.container = app;
  ghost.proposals = {{.action = Action::remove, .job = make_job(tasks::ReplayExitRequest{}, app, 1s)}};
  EXPECT_EQ(explain("web")["command"].text(), "docker -H unix:///run/docker.sock stop " + app);
  EXPECT_THAT(explain("web")["caution"].text(), HasSubstr("--rm"));
  ghost.goal = Goal::container_runs;
  EXPECT_EQ(explain("web")["command"].text(), "docker -H unix:///run/docker.sock restart " + app);
}

TEST_F(Explain, ADockerContainerNeedsNoCri) {
  add_docker();
  on_disk = {
      {.id = std::string(64, 'd'), .runtime = "docker", .name = "db", .state = ContainerState::running}};
  plant(reasons::CriUnavailable, 0).runtime = "containerd";
  EXPECT_EQ(explain("web")["state"].text(), "stuck");
  EXPECT_EQ(explain("db")["state"].text(), "running");
}

TEST_F(Explain, AHungMountOfTheHostCountsIfThePodBindsIt) {
  Finding& hung = plant(reasons::MountHung, 0);
  hung.pod_uid.clear();
  hung.path = "/srv/nfs";
  on_disk = {{.id = app, .binds = {"/srv/nfs2"}}};
  EXPECT_EQ(explain("web")["state"].text(), "running");
  on_disk[0].binds = {"/srv/nfs/web"};
  EXPECT_EQ(explain("web")["reason"].text(), "MountHung");
}

TEST_F(Explain, AFrozenCgroupIsThawedOnEitherLayout) {
  plant(reasons::ContainerFrozen, 0).container = app;
  processes.frozen_by[sandbox] = {"/v1/paused/freezer.state"};
  EXPECT_TRUE(explain("web")["command"].is_null());
  processes.frozen_by[app] = {"/v1/pod/freezer.state", "/v2/pod/cgroup.freeze"};
  EXPECT_EQ(explain("web")["command"].text(),
            "echo THAWED >/v1/pod/freezer.state; echo 0 >/v2/pod/cgroup.freeze");
}

TEST_F(Explain, AProcessInTheKernelIsAWaitUntilItOutlivesSigkill) {
  blocked[uid] = {70, "pid 70 (cat) is in state D"};
  processes.members = {{{.id = {70}, .state = 'D'}, app}};
  EXPECT_EQ(explain("web")["state"].text(), "waiting");
  processes.members[0].info.kill_pending = true;
  EXPECT_EQ(explain("web")["state"].text(), "stuck");
}

TEST_F(Explain, AStoppedRuntimeHoldsAnyPodButAFinishedOne) {
  node.runtimes[0].health = Health::stopped;
  EXPECT_EQ(explain("web")["command"].text(), "systemctl start containerd.service");
  object.phase = "Succeeded";
  object.status.terminal = true;
  EXPECT_EQ(explain("web")["state"].text(), "finished");
}

TEST_F(Explain, OnlyAPodThatWaitsNeedsTheKubelet) {
  node.kubelet = Kubelet{.unit = "kubelet.service"};
  EXPECT_EQ(explain("web")["state"].text(), "running");
  object.containers.clear();
  EXPECT_EQ(explain("web")["command"].text(), "systemctl start kubelet.service");
  node.kubelet.reset();
  EXPECT_EQ(explain("web")["command"].text(), "systemctl start kubelet.service");
}

TEST_F(Explain, ADeletionCountsAlsoIfTheChecksCouldNotListThePods) {
  node.pods_current = false;
  object.deleted = WallTime{};
  plant(reasons::KubeletCrashLooping, 0).pod_uid.clear();
  EXPECT_EQ(explain("web")["state"].text(), "stuck");
  EXPECT_EQ(explain("web")["reason"].text(), "KubeletCrashLooping");
}

TEST_F(Explain, ALongStartIsStuckOnlyWithAnErrorThatIsNotThePodsOwn) {
  plant(reasons::PodStuckCreating, 0);
  node.starting[uid] = {.stage = PodStage::image, .waits_for = "its image", .own_fault = "a pull takes time"};
  EXPECT_EQ(explain("web")["state"].text(), "waiting");
  node.starting[uid].error = "not found";
  EXPECT_EQ(explain("web")["state"].text(), "failing");
  node.starting[uid].own_fault.clear();
  EXPECT_EQ(explain("web")["state"].text(), "stuck");
}

TEST_F(Explain, AmongManyThatCannotStartAPodHasItsOwnError) {
  Finding& all = plant(reasons::PodsCannotStart, 0);
  all.pod_uid.clear();
  all.affected_pod_uids = {uid};
  all.cause = "the error of another pod";
  node.starting[uid] = {.stage = PodStage::image, .waits_for = "its image", .error = "no space left"};
  EXPECT_EQ(explain("web")["cause"].text(), "no space left");
}

TEST_F(Explain, AProgramThatCouldNotBeStartedHasAnErrorAndNoLog) {
  object = parse_pod_object(*Json::parse(R"({"metadata": {"uid": ")" + uid + R"("},
      "spec": {"restartPolicy": "Always", "containers": [{"name": "app"}]},
      "status": {"containerStatuses": [{"name": "app", "state": {"terminated":
          {"exitCode": 128, "reason": "StartError", "message": "no such file"}}}]}})"));
  EXPECT_EQ(explain(uid)["cause"].text(), "no such file");
  EXPECT_EQ(explain(uid)["remedy"].text(), "mend what the error names");
  object.status.terminal = true;
  EXPECT_EQ(explain(uid)["cause"].text(), "no such file");
}

TEST_F(Explain, AWaitForTheNodesNetworkIsNotThePodsOwnFailure) {
  node.starting[uid] = {PodStage::network, {}, "its network", "not initialized", "the node is joining"};
  EXPECT_EQ(explain("web")["state"].text(), "waiting");
}

TEST_F(Explain, AFinishedPodThatTheKubeletCannotUnmountIsStuck) {
  object.status.terminal = true;
  Finding& failed = plant(reasons::PodStuckTerminating, 0);
  failed.severity = Severity::warning;
  failed.since = Time{};
  EXPECT_EQ(explain("web")["state"].text(), "stuck");
}

TEST_F(Explain, AFailedRemovalIsStuckAndASlowOneIsAWait) {
  const std::string id(64, 'd');
  on_disk = {{.id = id, .name = "db", .state = ContainerState::exited, .removing = true}};
  Report report;
  add_docker();
  Runtime docker{.name = "docker"};
  docker.inventory.containers = {{.id = id}};
  tasks::report_dead_containers(docker, {{id, "device or resource busy"}}, report);
  EXPECT_EQ(explain("db")["state"].text(), "waiting");
  findings = report.findings;
  EXPECT_EQ(explain("db")["command"].text(), "docker -H unix:///run/docker.sock rm " + id);
}

}  // namespace
}  // namespace watchdog::explanation
