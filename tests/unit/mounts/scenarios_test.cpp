#include <gmock/gmock.h>

#include <utility>

#include "../sim/simulation.h"
#include "checks/mounts/reasons.h"
#include "tables.h"

namespace watchdog::mounts {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const std::string exporter_container(64, 'e');
const Occupant exporter{{700, 1}, "node_exporter", "", exporter_container};
const Holder backup{HolderKind::cwd, {{4242, 1}, "tar", "backup.service", ""}, token_path};
const std::string host_cache =
    "33 22 0:53 / " + web_folder + "/volumes/kubernetes.io~empty-dir/cache rw - tmpfs tmpfs rw\n";
const std::string host_share =
    "34 22 0:54 / " + web_folder + "/volumes/kubernetes.io~nfs/share rw - nfs4 filer:/x rw\n";

// A node with the pod default/web. The workers' answers are worked out from its mount tables.
class Node : public Simulation {
 public:
  explicit Node(const std::string& policy = "", bool once = false)
      : Simulation({add_mounts_module}, policy, once) {
    on<SurveyRequest>([this](const SurveyRequest& request) { return survey(request); });
    on<HolderSearch>([this](const HolderSearch& request) { return search(request); });
    on<MountProbe>([this](const MountProbe& request) { return probe(request); });
    on<UnmountRequest>([this](const UnmountRequest& request) { return unmount(request); });
    discover();
  }

  void discover() {
    Runtime runtime{.name = "containerd",
                    .endpoint = {.cri = CriApi::v1},
                    .root_dir = "/var/lib/containerd",
                    .state_dir = "/run/containerd",
                    .health = Health::answering,
                    .listed_at = now()};
    runtime.inventory.containers = {
        {web_container, "", "app", "default/web", web_uid, ContainerState::running},
        {exporter_container, "", "exporter", "monitoring/node", "e-1", ContainerState::running}};
    node() = {.discovered = true,
              .runtimes = {runtime},
              .kubelet = Kubelet{},
              .pods_settled = true,
              .pods_current = true,
              .pods = {{web_uid, {"default/web"}}, {"e-1", {"monitoring/node"}}}};
  }

  void delete_web(Duration grace = 30s) { node().pods[web_uid].deleted_at = now() + grace; }
  void stop_web() { node().runtimes[0].inventory.containers[0].state = ContainerState::exited; }
  void end_web() {
    delete_web();
    stop_web();
  }

  Finding finding(const Reason& reason) const {
    const auto found = std::ranges::find(report().findings, reason, &Finding::reason);
    EXPECT_NE(found, report().findings.end()) << name_of(reason);
    return found == report().findings.end() ? Finding{} : *found;
  }
  Verdict verdict() const { return report().checks.at(0).verdict; }

  std::string mounts = host_token;
  std::string exporter_mounts;
  Occupant exporter_process = exporter;
  std::map<int, Holder> holders;  // By mount id.
  bool share_is_dead = false;
  bool awaits_server = false;
  Duration share_latency{};
  bool holder_works = false;
  bool old_kernel = false;
  std::optional<Error> search_error;

 private:
  Result<Survey> survey(const SurveyRequest& request) const {
    const HostMounts host = host_with(mounts);
    Survey survey = host.survey();
    survey.copies_block_removal = old_kernel;
    ForeignNamespace foreign = host.examine(table_from(exporter_mounts), exporter_process);
    foreign.ref = {4026532000, 700};
    std::erase_if(foreign.copies, [&](const KnownMount& copy) { return host.still_has(copy); });
    if (is_notable(foreign, request.limits)) survey.foreign_namespaces.push_back(foreign);
    return survey;
  }

  Result<std::vector<BusyMount>> search(const HolderSearch& request) const {
    if (search_error) return *search_error;
    const HostMounts host = host_with(mounts);
    std::vector<BusyMount> busy;
    for (const auto& [id, holder] : holders) {
      if (host.table().find(id) == nullptr || !request.pods.contains(web_uid)) continue;
      busy.push_back({host.identify(*host.table().find(id)), {holder}});
      busy.back().known.purpose.pod_uid = web_uid;
      if (holder_works) busy.back().activity = count(HolderSearch::kind);
    }
    return busy;
  }

  Result<MountProbe::Reply> probe(const MountProbe& request) {
    const bool silent = share_is_dead || awaits_server || share_latency > request.timeout;
    MountProbe::Reply results;
    for (const ProbeTarget& target : request.targets) {
      results[target.device] = {silent ? "does not answer" : "", silent ? 0s : share_latency, awaits_server};
    }
    reply_after(silent ? request.timeout : share_latency);
    return results;
  }

  Result<ActionReply> unmount(const UnmountRequest& request) {
    const MountTable foreign = table_from(exporter_mounts);
    if (const auto why =
            refuse_unmount(request, host_with(mounts), request.foreign.id != 0 ? &foreign : nullptr)) {
      return Error{ErrorKind::failed, *why};
    }
    std::string& table = request.foreign.id != 0 ? exporter_mounts : mounts;
    const std::size_t start = table.find(cat(request.known.mount.id, ' ', request.known.mount.parent, ' '));
    table.erase(start, table.find('\n', start) + 1 - start);
    return ActionReply{};
  }
};

TEST(Healthy, CostsOneSurveyAPeriodAndNothingElse) {
  Node node;
  node.run_for(10min);
  EXPECT_EQ(node.verdict(), Verdict::healthy);
  EXPECT_LE(node.count(SurveyRequest::kind), 21);
  EXPECT_EQ(node.count(HolderSearch::kind) + node.count(MountProbe::kind), 0);
}

TEST(Healthy, PodsThatComeAndGoCostNoMoreSurveys) {
  for (const bool listed : {true, false}) {
    Node node;
    node.stop_web();
    for (int round = 0; round < 60; ++round) {
      if (listed) node.delete_web(0s);
      node.run_for(5s);
      node.node().pods.erase(web_uid);
      if (listed) node.mounts.clear();
      node.run_for(5s);
    }
    EXPECT_LE(node.count(SurveyRequest::kind), 21) << listed;
  }
}

TEST(MountBusy, TheSearchFollowsAGracePeriodThatEndsBetweenTwoTicks) {
  Node node("[Check mounts]\nPeriodSec=1h");
  node.run_for(1min);
  node.delete_web(31s);
  node.run_for(35s);
  EXPECT_EQ(node.count(HolderSearch::kind), 0);
  node.run_for(2s);
  EXPECT_EQ(node.count(HolderSearch::kind), 1);
}

TEST(MountBusy, ASecretHeldByACwdIsDetachedPromptlyWhateverThePeriod) {
  Node node("[Check mounts]\nPeriodSec=1h");
  node.holders[30] = backup;
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.end_web();
  node.run_for(16s);
  EXPECT_THAT(node.repairs(), ElementsAre("unmount"));
  node.run_for(1min);
  EXPECT_FALSE(node.incidents().at(0).ended) << "the pod is still there";
  node.node().pods.erase(web_uid);
  node.run_for(1min);
  ASSERT_EQ(node.incidents().size(), 1);
  EXPECT_EQ(node.incidents()[0].outcome, Outcome::recovered);
}

TEST(MountBusy, CheckNamesThePodThePathAndTheHolder) {
  Node node("", true);
  node.holders[30] = backup;
  node.end_web();
  EXPECT_LT(node.run_until_settled(), 1s);
  const Finding busy = node.finding(reasons::MountBusy);
  EXPECT_EQ(std::tie(busy.pod, busy.pod_uid, busy.path, busy.pid),
            std::tuple("default/web", web_uid, token_path, 4242));
  EXPECT_EQ(
      busy.message,
      "volume \"token\" of default/web is busy: pid 4242 (tar, backup.service) has its working directory "
      "(cwd) in it");
  EXPECT_EQ(busy.remedy, "stop backup.service, or run: umount -l " + token_path);
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST(MountBusy, APodWithinALongGracePeriodIsNotEvenSearched) {
  Node node;
  node.holders[30] = backup;
  node.delete_web(1h);
  node.run_for(59min);
  EXPECT_EQ(node.count(HolderSearch::kind), 0);
  node.run_for(10min);
  EXPECT_THAT(node.incidents(), IsEmpty()) << "its container still runs";
}

TEST(MountBusy, AHolderThatLetsGoAtOnceRaisesNothing) {
  Node node;
  node.holders[30] = backup;
  node.end_web();
  while (node.count(HolderSearch::kind) == 0 && node.now() < Time{2h}) node.run_for(1s);
  node.holders.clear();
  node.run_for(5min);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(MountBusy, WhatMayHoldDataIsLeftAloneUnlessThePolicyAsks) {
  const std::vector<std::tuple<std::string, int, Holder>> cases{
      {host_cache, 33, backup},
      {host_rootfs, 31, backup},
      {host_token, 30, {HolderKind::submount, {}, token_path + "/x"}}};
  for (const auto& [line, id, holder] : cases) {
    Node node("[Rule MountBusy]\nActions=unmount");
    node.mounts = line;
    node.holders[id] = holder;
    node.end_web();
    node.run_for(15min);
    EXPECT_THAT(node.reasons(), ElementsAre(reasons::MountBusy)) << line;
    EXPECT_THAT(node.repairs(), IsEmpty()) << line;
    EXPECT_EQ(node.incidents().at(0).outcome, Outcome::escalated) << line;

    Node asked("[Rule MountBusy]\nAllowRisky=yes");
    asked.mounts = line;
    asked.holders[id] = holder;
    asked.end_web();
    asked.run_for(90s);
    EXPECT_THAT(asked.records(), ElementsAre("unmount:done")) << line;
  }
}

TEST(MountBusy, AScannerThatLeavesByItselfIsOnlyWaitedFor) {
  Node node("[Rule MountBusy]\nAllowRisky=yes");
  node.mounts = host_cache;
  node.holders[33] = backup;
  node.end_web();
  node.run_for(1min);
  EXPECT_EQ(node.finding(reasons::MountBusy).severity, Severity::warning);
  EXPECT_THAT(node.finding(reasons::MountBusy).message, HasSubstr("waiting for it to let go"));
  node.holders.clear();
  node.run_for(5min);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(MountBusy, ABackupThatMakesProgressIsAWarningForTenMinutes) {
  Node node;
  node.mounts = host_cache;
  node.holders[33] = backup;
  node.holder_works = true;
  node.end_web();
  node.run_for(9min);
  EXPECT_EQ(node.finding(reasons::MountBusy).severity, Severity::warning);
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.run_for(2min);
  EXPECT_EQ(node.finding(reasons::MountBusy).severity, Severity::critical);
}

TEST(MountBusy, AnIdleHolderThatWakesUpStaysCritical) {
  Node node;
  node.mounts = host_cache;
  node.holders[33] = backup;
  node.end_web();
  node.run_for(2min);
  node.holder_works = true;
  node.run_for(1min);
  EXPECT_EQ(node.finding(reasons::MountBusy).severity, Severity::critical);
}

TEST(MountBusy, AHolderThatStillWorksIsNeitherCutOffNorKilled) {
  Node node("[Rule MountBusy]\nActions=unmount kill\nAllowRisky=yes");
  node.mounts = host_cache;
  node.holders[33] = backup;
  node.holder_works = true;
  node.end_web();
  node.run_for(5min);
  EXPECT_THAT(node.repairs(), IsEmpty());
  node.holder_works = false;
  node.run_for(2min);
  EXPECT_THAT(node.repairs(), ElementsAre("unmount"));
}

TEST(MountBusy, AHolderIsKilledOnlyOnRequestAndNeverADaemonOrAContainer) {
  const auto repairs_for = [](const Occupant& occupant) {
    Node node("[Rule MountBusy]\nActions=kill\nAllowRisky=yes");
    node.node().runtimes[0].unit = "containerd.service";
    node.holders[30] = {HolderKind::cwd, occupant, token_path};
    node.end_web();
    node.run_for(85s);
    return node.repairs();
  };
  EXPECT_THAT(repairs_for(backup.occupant), ElementsAre("kill"));
  EXPECT_THAT(repairs_for({{900, 1}, "containerd-shim", "containerd.service", ""}), IsEmpty());
  EXPECT_THAT(repairs_for(exporter), IsEmpty());
}

TEST(MountBusy, ABusyRootfsIsFoundThoughItsContainerStaysListedAsRunning) {
  Node node;
  node.mounts += host_rootfs;
  node.holders[31] = backup;
  node.delete_web();
  node.run_for(50s);
  const Finding busy = node.finding(reasons::MountBusy);
  EXPECT_THAT(busy.message, HasSubstr("the root file system of container app of default/web"));
  EXPECT_EQ(std::tie(busy.container, busy.path), std::tuple(web_container, rootfs_path));
}

TEST(MountBusy, AForceDeletedPodIsReleasedToo) {
  Node node;
  node.holders[30] = backup;
  node.stop_web();
  node.node().pods.erase(web_uid);
  node.run_for(1min);
  EXPECT_THAT(node.repairs(), ElementsAre("unmount"));
}

TEST(MountBusy, APodThatWeHearOfLateIsNotTakenForDeleted) {
  Node node;
  node.holders[30] = backup;
  node.stop_web();
  node.node().pods.erase(web_uid);
  node.run_for(12s);
  node.node().pods[web_uid] = {"default/web"};
  node.run_for(5min);
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST(MountBusy, WithoutTheApiServerItIsNamedAndWaits) {
  Node node;
  node.holders[30] = backup;
  node.node().pods_current = false;
  node.run_for(2min);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.end_web();
  node.run_for(2min);
  EXPECT_EQ(node.finding(reasons::MountBusy).pod, "default/web");
  EXPECT_THAT(node.repairs(), IsEmpty());
  node.node().pods_current = true;
  node.run_for(1min);
  EXPECT_THAT(node.repairs(), ElementsAre("unmount"));
}

TEST(MountBusy, IsOnlyAWarningForAPodThatMayBeStarting) {
  for (const bool has_run : {false, true}) {
    Node node;
    node.holders[30] = backup;
    node.node().pods_current = false;
    node.stop_web();
    if (!has_run) node.node().runtimes[0].inventory = {};
    node.run_for(2min);
    EXPECT_EQ(node.finding(reasons::MountBusy).severity, has_run ? Severity::critical : Severity::warning);
    EXPECT_THAT(node.repairs(), IsEmpty());
  }
}

TEST(MountBusy, AStaticPodIsNeverTakenForDeleted) {
  const std::string hash(32, 'c');
  Node node;
  node.mounts =
      "30 22 0:50 / /var/lib/kubelet/pods/" + hash + "/volumes/kubernetes.io~projected/p rw - tmpfs t rw\n";
  node.node().runtimes[0].inventory.sandboxes = {{"s", "kube-system/etcd", hash, true}};
  node.on<HolderSearch>([&](const HolderSearch&) -> Result<std::vector<BusyMount>> {
    const HostMounts host = host_with(node.mounts);
    return std::vector<BusyMount>{{host.identify(*host.table().find(30)), {backup}}};
  });
  node.run_for(5min);
  EXPECT_EQ(node.count(HolderSearch::kind), 0);
  node.node().runtimes[0].inventory.sandboxes[0].ready = false;
  node.run_for(5min);
  EXPECT_THAT(node.records(), ElementsAre("unmount:held"));
}

TEST(MountBusy, AHolderUnderADebuggerIsNotKilled) {
  Node node("[Rule MountBusy]\nActions=kill\nAllowRisky=yes");
  node.holders[30] = backup;
  node.holders[30].occupant.traced = true;
  node.end_web();
  node.run_for(5min);
  EXPECT_THAT(node.records(), ElementsAre("kill:held"));
}

TEST(MountBusy, AFailedSearchIsUnknownAndProvesNothing) {
  Node node("[Watchdog]\nMode=observe");
  node.holders[30] = backup;
  node.end_web();
  node.run_for(1min);
  node.search_error = Error{ErrorKind::stuck, "blocked"};
  node.run_for(1min);
  EXPECT_NE(node.verdict(), Verdict::healthy);
  EXPECT_FALSE(node.incidents().at(0).ended);
}

TEST(MountBusy, AnIncidentOutlastsOurOwnRestart) {
  Node node;
  node.mounts = host_cache;
  node.holders[33] = backup;
  node.end_web();
  node.run_for(2min);
  node.restart_watchdog();
  node.discover();
  node.end_web();
  node.run_for(1min);
  ASSERT_EQ(node.incidents().size(), 1);
  EXPECT_FALSE(node.incidents()[0].ended);
}

TEST(MountLeaked, AnExporterIsWarnedAboutAndThenKeepsADeletedPodsSecret) {
  Node node;
  node.old_kernel = true;
  node.exporter_mounts = exporter_table(false);
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::HostRootMount));
  EXPECT_EQ(node.finding(reasons::HostRootMount).pod, "monitoring/node");
  EXPECT_THAT(node.finding(reasons::HostRootMount).remedy, HasSubstr("mountPropagation: HostToContainer"));

  node.end_web();
  node.mounts.clear();
  node.run_for(20s);
  const Finding leak = node.finding(reasons::MountLeaked);
  EXPECT_EQ(std::tie(leak.pod, leak.pod_uid, leak.path, leak.pid),
            std::tuple("default/web", web_uid, token_path, 700));
  EXPECT_THAT(leak.message, AllOf(HasSubstr("node_exporter, container exporter of monitoring/node"),
                                  HasSubstr("device or resource busy")));
  node.run_for(1h);
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST(HostRootMount, OfANewContainerWaitsAWhileForAListThatNamesItsPod) {
  for (const bool is_listed : {true, false}) {
    Node node;
    node.node().runtimes[0].inventory.containers.pop_back();
    node.exporter_mounts = exporter_table(false);
    node.exporter_process.started = node.now() + 50s;
    node.run_for(1min + 1s);
    EXPECT_THAT(node.reasons(), IsEmpty());
    node.discover();
    if (!is_listed) node.node().runtimes[0].inventory.containers.pop_back();
    node.run_for(1min);
    EXPECT_EQ(node.finding(reasons::HostRootMount).pod, is_listed ? "monitoring/node" : "");
  }
}

TEST(MountLeaked, IsReleasedWhenThePolicyAsks) {
  Node node("[Rule MountLeaked]\nActions=unmount\nAllowRisky=yes");
  node.exporter_mounts = exporter_table(false);
  node.mounts.clear();
  node.run_for(2min);
  EXPECT_THAT(node.repairs(), IsEmpty()) << "the pod is alive";
  node.end_web();
  node.run_for(1min);
  EXPECT_THAT(node.repairs(), ElementsAre("unmount"));
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::HostRootMount));
}

TEST(MountLeaked, ASecretIsFoundWithoutTheApiServer) {
  Node node("", true);
  node.node().pods_current = false;
  node.exporter_mounts = exporter_table(false);
  node.mounts.clear();
  node.run_until_settled();
  EXPECT_EQ(node.finding(reasons::MountLeaked).path, token_path);
}

TEST(MountHung, IsNamedNeverRepairedAndClearsWhenTheServerIsBack) {
  Node node;
  node.mounts += "35 22 0:54 / /var/lib/kubelet/plugins/staging rw - nfs4 filer:/x rw\n" + host_share;
  node.run_for(1min);
  node.share_is_dead = true;
  node.run_for(75s);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::MountHung));
  EXPECT_EQ(node.finding(reasons::MountHung).message,
            "volume \"share\" of default/web (nfs4, filer:/x) does not answer");
  node.end_web();
  node.run_for(1h);
  EXPECT_THAT(node.repairs(), IsEmpty());
  node.share_is_dead = false;
  node.run_for(65s);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST(MountHung, ASlowServerIsWaitedForAndADeadOneIsNot) {
  Node node("[Rule MountHung]\nActions=unmount\nAllowRisky=yes");
  node.mounts += host_share;
  node.share_latency = 20s;
  node.end_web();
  node.run_for(10min);
  EXPECT_THAT(node.finding(reasons::MountHung).message,
              HasSubstr("takes 20s to answer; waiting for its server"));
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.share_is_dead = true;
  node.run_for(2min);
  EXPECT_THAT(node.repairs(), ElementsAre("unmount"));
}

TEST(MountHung, TheIncidentKeepsTheNameOfAPodThatIsGone) {
  Node node;
  node.mounts += host_share;
  node.share_is_dead = true;
  node.run_for(2min);
  node.node().pods.erase(web_uid);
  node.node().runtimes[0].inventory = {};
  node.run_for(2min);
  EXPECT_EQ(node.finding(reasons::MountHung).pod, "");
  ASSERT_EQ(node.incidents().size(), 1U);
  EXPECT_EQ(node.incidents()[0].diagnosis.pod, "default/web");
}

TEST(MountHung, AFuseVolumeMayWaitForItsSidecar) {
  Node node;
  node.mounts +=
      "34 22 0:54 / " + web_folder + "/volumes/kubernetes.io~csi/bucket/mount rw - fuse bucket rw\n";
  node.awaits_server = true;
  const Inventory running = std::exchange(node.node().runtimes[0].inventory, {});
  node.run_for(10min);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.node().runtimes[0].inventory = running;
  node.run_for(10min);
  EXPECT_THAT(node.finding(reasons::MountHung).message, HasSubstr("waiting for its server to start"));
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(MountHung, CheckDoesNotWaitForAFrozenRuntimeToProbe) {
  Node node("", true);
  node.mounts += host_share;
  node.share_is_dead = true;
  node.node().runtimes[0].health = Health::unknown;
  EXPECT_LE(node.run_until_settled(), 8s);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::MountHung));
}

TEST(MountHung, AContainersOwnMountIsOnlyAWarning) {
  Node node;
  node.exporter_mounts = container_root + "101 100 0:70 / /bucket rw - fuse.s3fs s3fs rw\n";
  node.share_is_dead = true;
  node.run_for(1min);
  EXPECT_EQ(node.finding(reasons::MountHung).severity, Severity::warning);
  EXPECT_EQ(node.finding(reasons::MountHung).pod, "monitoring/node");
}

TEST(MountHung, AHostilePathStaysText) {
  Node node("", true);
  node.mounts += "36 20 0:56 / /mnt/a\\040b\\012\x1b[2J rw - fuse.\x1b[H \x1b]0;x rw\n";
  node.share_is_dead = true;
  node.run_until_settled();
  const Finding hung = node.finding(reasons::MountHung);
  EXPECT_EQ(hung.path, "/mnt/a b\n\x1b[2J");
  EXPECT_THAT(hung.subject + hung.message + hung.remedy, AllOf(Not(Contains('\n')), Not(Contains('\x1b'))));
}

TEST(MountTableGrowing, AStackThatDoublesIsNamed) {
  Node node;
  for (int id = 1000; id < 1064; ++id)
    node.mounts += cat(id, ' ', id - 1, " 0:9 / /mnt/csi rw - tmpfs t rw\n");
  node.run_for(1min);
  EXPECT_EQ(node.finding(reasons::MountTableGrowing).path, "/mnt/csi");
}

TEST(MountTableGrowing, ASlowLeakCountsAndNewPodsDoNot) {
  const auto grow_in = [](const std::string& folder) {
    Node node("[Check mounts]\nPeriodSec=10min");
    for (int id = 1000; id < 1600; ++id) {
      node.mounts += cat(id, " 20 0:", id, " / ", folder, id, " rw - tmpfs t rw\n");
      if (id % 100 == 0) node.run_for(10min);
    }
    node.run_for(20min);
    return node.reasons();
  };
  EXPECT_THAT(grow_in("/mnt/job"), ElementsAre(reasons::MountTableGrowing));
  EXPECT_THAT(grow_in(web_folder + "/volumes/kubernetes.io~secret/s"), IsEmpty());
}

}  // namespace
}  // namespace watchdog::mounts
