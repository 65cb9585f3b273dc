#include <gmock/gmock.h>

#include "busy_node.h"
#include "checks/list/unit.h"
#include "checks/mounts/jobs.h"
#include "checks/mounts/reasons.h"
#include "checks/tasks/reasons.h"

namespace watchdog::tasks {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

Outcome outcome(const BusyNode& node) {
  return node.incidents().at(0).outcome;
}

// Five pods under a daemon whose unit can be restarted. The test says what each container's status shows.
class GhostNode : public BusyNode {
 public:
  explicit GhostNode(const std::string& policy = "") : BusyNode(5, policy) {
    runtime().unit = "containerd.service";
    runtime().own_main_process = true;
    on<UnitProbe>([](const UnitProbe&) -> Result<UnitState> {
      return UnitState{.load_state = "loaded",
                       .active_state = "active",
                       .sub_state = "running",
                       .kill_mode = "process",
                       .main = daemon};
    });
    on<StatusProbe>([this](const StatusProbe& probe) -> Result<StatusProbe::Reply> {
      StatusProbe::Reply reply;
      for (const Record& record : probe.records)
        reply.push_back(shown.contains(record.id) ? shown[record.id] : RecordStatus{RecordState::ok});
      return reply;
    });
    on<RemoveRequest>([](const RemoveRequest&) -> Result<ActionReply> {
      return Error{ErrorKind::not_found, "get container info: not found"};
    });
    on<RestartRequest>([this](const RestartRequest&) -> Result<ActionReply> {
      shown.clear();
      return ActionReply{};
    });
    on<ReplayExitRequest>([this](const ReplayExitRequest& request) -> Result<ActionReply> {
      replayed.push_back(request);
      shown.erase(request.id);
      if (!docker_restarts)
        std::ranges::find(runtime().inventory.containers, request.id, &Container::id)->state =
            ContainerState::exited;
      return ActionReply{};
    });
    on<mounts::HolderSearch>([this](const mounts::HolderSearch&) -> Result<mounts::HolderSearch::Reply> {
      if (busy_rootfs.empty()) return mounts::HolderSearch::Reply{};
      const mounts::Holder scanner{.occupant = {.process = {77, 1}, .command = "clamd"}};
      return mounts::HolderSearch::Reply{{{.purpose = {.container = busy_rootfs}}, {scanner}}};
    });
  }

  // The first runtime becomes a Docker, above a containerd of its own.
  void use_docker() {
    node().runtimes.push_back({.name = "lower",
                               .endpoint = {.socket = "/run/lower.sock", .cri = CriApi::none},
                               .process = {400, 2},
                               .health = Health::answering});
    runtime().endpoint.kind = RuntimeKind::docker;
    runtime().depends_on = "lower";
    runtime().live_restore = true;
  }
  Runtime& containerd() { return node().runtimes.back(); }

  void show(std::size_t pod, RecordStatus status) {
    pods[pod].process_alive = false;
    shown[pods[pod].container()] = std::move(status);
  }

  std::map<std::string, RecordStatus> shown;
  std::vector<ReplayExitRequest> replayed;
  std::string busy_rootfs;
  bool docker_restarts = true;
};

RecordStatus exited_with(std::uint32_t code, ExitPolicy on_exit = {}) {
  return {.state = RecordState::no_process,
          .pid = 42,
          .task = TaskState::stopped,
          .exit = TaskExit{42, code},
          .on_exit = on_exit};
}

constexpr ExitPolicy always{.always_restarts = true};

TEST(Ghost, WithNoStatusIsNamedWithItsPodAndRemoved) {
  BusyNode node(5);
  node.run_for(1min);
  node.pods[2].record = RecordState::no_status;
  node.pods[2].process_alive = false;
  node.run_for(150s);
  EXPECT_THAT(node.removed, ElementsAre(node.pods[2].container()));
  EXPECT_EQ(node.incidents().at(0).diagnosis.pod_uid, node.pods[2].uid());
  EXPECT_EQ(outcome(node), Outcome::recovered);
}

TEST(Ghost, ThatCannotBeRemovedIsClearedByARestartUnlessThePolicyLeavesThatOut) {
  GhostNode node;
  GhostNode remove_only("[Rule GhostContainer]\nActions=remove\n");
  for (GhostNode* each : {&node, &remove_only}) {
    each->show(2, {RecordState::no_status});
    each->run_for(3min);
  }
  EXPECT_THAT(node.records(), ElementsAre("remove:failed", "restart:done"));
  EXPECT_EQ(outcome(node), Outcome::recovered);
  EXPECT_EQ(remove_only.count("restart"), 0);
  EXPECT_EQ(outcome(remove_only), Outcome::escalated);
}

TEST(Ghost, IsNotClearedByARestartThatWouldLoseAnotherExitCode) {
  for (const RecordStatus& other :
       {exited_with(0), RecordStatus{.state = RecordState::no_status, .plain_status_works = true}}) {
    GhostNode node;
    node.runtime().inventory.containers[2].state = ContainerState::exited;
    node.show(2, {RecordState::no_status});
    node.show(3, other);
    node.run_for(3min);
    EXPECT_THAT(node.records(), ElementsAre("remove:failed", "restart:held"));
  }
}

TEST(Ghost, KeepsItsRecordWhileItsPodLivesAndIsRecoveredOnlyWhenThePodIsGone) {
  GhostNode node;
  node.show(2, {.state = RecordState::no_status, .plain_status_works = true});
  node.run_for(30min);
  EXPECT_EQ(node.finding().severity, Severity::warning);
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.delete_pod(node.pods[2], 0s);
  node.run_for(2s);
  EXPECT_EQ(node.finding().goal, Goal::pod_ends);
  node.run_for(10min);
  EXPECT_EQ(node.count("restart"), 1);
  EXPECT_NE(outcome(node), Outcome::recovered);
}

TEST(PendingExit, IsAWarningWhileTheRootfsIsBusyAndForContainerdsBackOffAfterwards) {
  GhostNode node;
  node.show(2, exited_with(0));
  node.busy_rootfs = node.pods[2].container();
  node.run_for(1h);
  EXPECT_THAT(node.finding().message, HasSubstr("waits for pid 77 (clamd)"));
  node.busy_rootfs.clear();
  node.run_for(5min + 30s);
  EXPECT_EQ(node.finding().severity, Severity::warning);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(PendingExit, ThatOutlastsTheRetriesIsCriticalButNeverRepairedByDefault) {
  for (const TaskState task :
       {TaskState::unknown, TaskState::running, TaskState::stopped, TaskState::absent}) {
    GhostNode node;
    node.show(2, {.state = RecordState::no_process, .task = task});
    node.run_for(5min);
    EXPECT_EQ(node.finding().severity, Severity::warning);
    node.run_for(1h);
    EXPECT_THAT(node.records(), Contains("restart:observed"));
    EXPECT_THAT(node.repairs(), IsEmpty());
    node.set_policy("[Rule GhostContainer]\nAllowRisky=yes\n");
    node.run_for(1min);
    EXPECT_THAT(node.repairs(), ElementsAre("restart"));
  }
}

TEST(MissedExit, IsReplayedForEachContainerHoweverManyThereAre) {
  GhostNode node;
  node.use_docker();
  for (std::size_t pod = 0; pod < 5; ++pod) node.show(pod, exited_with(3, always));
  node.run_for(2min);
  ASSERT_THAT(node.replayed, SizeIs(5));
  EXPECT_EQ(node.replayed[0].tasks.socket, "/run/lower.sock");
  for (const Incident& incident : node.incidents()) EXPECT_EQ(incident.outcome, Outcome::recovered);
}

TEST(MissedExit, IsRecoveredOnlyIfAContainerThatShouldRunDoes) {
  for (const ExitPolicy& on_exit : {ExitPolicy{}, always}) {
    GhostNode node;
    node.use_docker();
    node.docker_restarts = false;
    node.show(2, exited_with(3, on_exit));
    node.run_for(10min);
    EXPECT_THAT(node.replayed, SizeIs(1));
    EXPECT_EQ(outcome(node) == Outcome::recovered, !on_exit.always_restarts);
  }
}

TEST(MissedExit, IsFoundSoonAfterARestartOfContainerdWithTheCodeThatItsShimTold) {
  GhostNode node("[Check tasks]\nPeriodSec=1h\n");
  node.use_docker();
  node.on<ExitProbe>([&](const ExitProbe&) -> Result<ExitProbe::Reply> {
    return ExitProbe::Reply{{node.pods[2].container(), {42, 7}}};
  });
  node.run_for(1min);
  EXPECT_EQ(node.count(ExitProbe::kind), 0);
  node.containerd().health = Health::failing;
  node.show(2, {.state = RecordState::no_process, .pid = 42, .task = TaskState::absent});
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.containerd().health = Health::answering;
  node.containerd().process = {401, 2};
  node.run_for(30s);
  ASSERT_THAT(node.replayed, SizeIs(1));
  EXPECT_EQ(node.replayed[0].exit.value().code, 7);
}

TEST(MissedExit, WhoseCodeIsLostIsReplayedOnlyIfTheContainerRestartsWhateverItsCode) {
  for (const ExitPolicy& on_exit : {ExitPolicy{}, always}) {
    GhostNode node;
    node.use_docker();
    node.show(2,
              {.state = RecordState::no_process, .pid = 42, .task = TaskState::absent, .on_exit = on_exit});
    node.run_for(10min);
    EXPECT_THAT(node.records(), Contains(on_exit.always_restarts ? "remove:done" : "remove:observed"));
    EXPECT_THAT(node.replayed, SizeIs(on_exit.always_restarts ? 1 : 0));
  }
}

TEST(MissedExit, KeepsItsIncidentThroughAStallOfContainerdAndLosesItWithTheContainer) {
  for (const Health stalled : {Health::failing, Health::answering}) {
    GhostNode node;
    node.use_docker();
    const RecordStatus lost{.state = RecordState::no_process, .pid = 42, .task = TaskState::absent};
    node.show(2, lost);
    node.run_for(3min);
    ASSERT_THAT(node.reasons(), ElementsAre(reasons::GhostContainer));
    node.containerd().health = stalled;
    node.show(2, {.state = RecordState::no_process, .pid = 42});
    node.run_for(8s);
    ASSERT_THAT(node.reasons(), IsEmpty());
    node.run_for(30s);
    node.containerd().health = Health::answering;
    node.show(2, lost);
    node.run_for(1min);
    ASSERT_THAT(node.incidents(), SizeIs(1));
    EXPECT_FALSE(node.incidents()[0].ended);
    node.shown.clear();
    node.run_for(1min);
    EXPECT_EQ(outcome(node), Outcome::cleared);
  }
}

TEST(MissedExit, KeepsItsIncidentWhenItsStatusGoesSilent) {
  GhostNode node;
  node.use_docker();
  node.show(2, {.state = RecordState::no_process, .pid = 42, .task = TaskState::absent});
  node.run_for(3min);
  ASSERT_THAT(node.incidents(), SizeIs(1));
  node.reply_after(4s);
  node.show(2, {RecordState::silent});
  node.run_for(4min);
  EXPECT_EQ(node.finding().severity, Severity::critical);
  ASSERT_THAT(node.incidents(), SizeIs(1));
  EXPECT_FALSE(node.incidents()[0].ended);
}

TEST(MissedExit, IsNoneWhileTheEventMayBeQueuedBehindASlowReader) {
  GhostNode node("[Check tasks]\nMaxWaitSec=2h\n");
  node.use_docker();
  node.run_for(5min);
  RecordStatus status = exited_with(0, always);
  status.exit.value().time = node.wall();
  status.waits_for = "pid 77 (docker) to read";
  node.show(2, status);
  node.run_for(30min);
  node.shown.begin()->second.waits_for.clear();
  node.run_for(8s);
  node.show(2, status);
  node.run_for(1min);
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.containerd().process = {401, 3};
  node.run_for(1min);
  EXPECT_THAT(node.replayed, SizeIs(1));
}

TEST(MissedExit, IsNoneIfContainerdHasNotRestartedEvenWhereNoReaderCanBeNamed) {
  for (const bool containerd_is_watched : {true, false}) {
    GhostNode node;
    node.use_docker();
    node.containerd().process = {400, 1};
    if (!containerd_is_watched) node.node().runtimes.pop_back();
    node.show(2, exited_with(0, always));
    node.run_for(5min);
    EXPECT_THAT(node.reasons(), ElementsAre(reasons::GhostContainer));
    EXPECT_THAT(node.incidents(), IsEmpty());
  }
}

TEST(MissedExit, IsReplayedIfDockerWasStalledFromContainerdsRestartUntilTheExit) {
  GhostNode node;
  node.use_docker();
  node.run_for(1min);
  node.runtime().health = Health::failing;
  node.containerd().process = {401, 3};
  node.run_for(2min);
  RecordStatus status = exited_with(0, always);
  status.exit.value().time = node.wall();
  node.show(2, status);
  node.runtime().health = Health::answering;
  node.run_for(1min);
  EXPECT_THAT(node.replayed, SizeIs(1));
}

TEST(MissedExit, IsReplayedAfterARestartOfAContainerdThatDockerRunsItself) {
  GhostNode node;
  node.use_docker();
  node.node().runtimes.pop_back();
  RecordStatus status = exited_with(0, always);
  status.containerd = {401, 3};
  node.show(2, status);
  node.run_for(1min);
  EXPECT_THAT(node.replayed, SizeIs(1));
}

TEST(DockerGhost, IsNotRepairedByDefaultWhereThatMayDeleteAWritableLayer) {
  for (const RecordStatus& status :
       {exited_with(0, {.auto_remove = true}), RecordStatus{RecordState::no_status},
        RecordStatus{RecordState::exited}}) {
    GhostNode node;
    node.use_docker();
    node.show(2, status);
    node.run_for(30min);
    EXPECT_THAT(node.records(), Contains(testing::EndsWith(":observed")));
    EXPECT_THAT(node.repairs(), IsEmpty());
    EXPECT_THAT(node.replayed, IsEmpty());
  }
}

TEST(DockerGhost, WhoseLockIsHeldIsCriticalOnlyOnceNoHolderCanBeNamed) {
  GhostNode node("[Check tasks]\nMaxWaitSec=2h\n");
  node.use_docker();
  node.show(2, {.state = RecordState::silent, .waits_for = "pid 77 (docker) to read"});
  node.run_for(1h);
  EXPECT_THAT(node.finding().message, HasSubstr("waits for pid 77"));
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.show(2, {RecordState::silent});
  node.run_for(3min);
  EXPECT_EQ(node.finding().severity, Severity::critical);
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST(DockerGhost, WhoseLockWasFreedSinceTheLastProbeIsNotCritical) {
  for (Duration phase = 0s; phase < 70s; phase += 10s) {
    GhostNode node("[Check tasks]\nPeriodSec=70s\n");
    node.use_docker();
    node.show(2, {.state = RecordState::silent, .waits_for = "a copy of files"});
    node.run_for(4min + phase);
    node.show(2, {RecordState::silent});
    node.run_for(20s);
    node.shown.clear();
    node.run_for(3min);
    EXPECT_THAT(node.incidents(), IsEmpty()) << phase / 1s;
  }
}

TEST(DockerGhost, IsCriticalAtMaxWaitThoughOtherClientsComeAndGo) {
  for (RecordStatus status : {RecordStatus{RecordState::silent}, exited_with(0)}) {
    GhostNode node;
    node.use_docker();
    node.containerd().process = {400, 1};
    for (int minute = 0; minute < 12; ++minute) {
      if (minute == 9) {
        EXPECT_THAT(node.incidents(), IsEmpty());
      }
      status.waits_for = minute % 2 == 0 ? "a copy of files" : "";
      node.show(2, status);
      node.run_for(1min);
    }
    EXPECT_EQ(node.finding().severity, Severity::critical);
    EXPECT_EQ(outcome(node), Outcome::escalated);
    EXPECT_THAT(node.repairs(), IsEmpty());
  }
}

TEST(Ghost, WhoseProcessStillRunsIsOnlyReported) {
  BusyNode node(5);
  node.pods[2].record = RecordState::no_status;
  node.run_for(10min);
  EXPECT_THAT(node.records(), ElementsAre("remove:held"));
}

TEST(Ghost, AContainerOnItsWayOutIsNone) {
  BusyNode node(5);
  node.pods[2].record = RecordState::no_status;
  node.run_for(8s);
  node.pods[2].record = RecordState::ok;
  node.run_for(5min);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(Ghost, AStatusThatNeverAnswersIsNamedAfterTwoMinutesUnlessTheShimExplainsIt) {
  BusyNode node(5);
  node.pods[2].record = node.pods[3].record = RecordState::silent;
  node.pods[3].shim_frozen = true;
  node.run_for(110s);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::ShimUnresponsive));
  node.run_for(20s);
  EXPECT_THAT(node.reasons(),
              testing::UnorderedElementsAre(reasons::ShimUnresponsive, reasons::GhostContainer));
  EXPECT_THAT(node.removed, IsEmpty());
}

TEST(Ghost, MostOfTheListAtOnceIsOneFindingAndNothingIsRemoved) {
  BusyNode node(5);
  for (FakePod& pod : node.pods) {
    pod.record = RecordState::no_status;
    pod.process_alive = false;
  }
  node.run_for(5min);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::GhostContainer));
  EXPECT_THAT(node.removed, IsEmpty());
  EXPECT_EQ(outcome(node), Outcome::escalated);
}

TEST(Ghost, ListedAsRunningWithNoShimInSightIsOnlyReported) {
  BusyNode node(5);
  node.pods[2].record = RecordState::no_status;
  node.pods[2].shim_alive = false;
  node.run_for(10min);
  EXPECT_THAT(node.records(), ElementsAre("remove:held"));
}

TEST(Ghost, AContainerWhoseShimHasJustBlockedIsNone) {
  for (Duration offset = 0s; offset < 2min; offset += 7s) {
    BusyNode node(5);
    node.run_for(1min + offset);
    node.pods[2].record = RecordState::no_process;
    node.pods[2].process_alive = false;
    node.pods[2].shim_frozen = true;
    node.run_for(3min);
    EXPECT_THAT(node.removed, IsEmpty());
    EXPECT_THAT(node.incidents(), SizeIs(1));
    EXPECT_THAT(node.reasons(), ElementsAre(reasons::ShimUnresponsive));
  }
}

// Stands in for the mounts check.
class BusyRootfsCheck : public Check {
 public:
  CheckInfo info() const override { return checks::mounts; }
  void advance(Context& /*context*/) override {}
  bool settled(const Context& /*context*/) const override { return true; }
  void report(const Context& /*context*/, Report& report) const override {
    report.findings.push_back(make_finding(reasons::MountBusy, "mount/rootfs", "it is busy", ""));
    report.findings.back().container = FakePod{.number = 2}.container();
  }
};

TEST(PendingExit, IsLeftToTheMountsCheckWhenThatNamesItsRootfs) {
  BusyNode node(5, "", false, RuntimeKind::containerd,
                [](Modules& modules) { modules.checks.push_back(std::make_unique<BusyRootfsCheck>()); });
  node.pods[2].record = RecordState::no_process;
  node.pods[2].process_alive = false;
  node.run_for(20min);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::MountBusy));
  EXPECT_THAT(node.removed, IsEmpty());
}

TEST(Ghost, IsNoneOnceItHasLeftTheList) {
  BusyNode node(5);
  node.pods[4].record = RecordState::no_status;
  node.run_for(3min);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::GhostContainer));
  node.runtime().inventory.containers.pop_back();
  node.run_for(1s);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST(Ghost, AnotherErrorNeitherMakesNorClearsOne) {
  BusyNode node(5);
  node.pods[1].record = RecordState::failed;
  node.pods[2].record = RecordState::no_status;
  node.run_for(2min);
  node.pods[2].record = RecordState::failed;
  node.run_for(5min);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::GhostContainer));
  EXPECT_EQ(node.finding().container, node.pods[2].container());
  node.pods[2].record = RecordState::ok;
  node.run_for(10s);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

}  // namespace
}  // namespace watchdog::tasks
