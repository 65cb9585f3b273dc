#include <gmock/gmock.h>

#include "busy_node.h"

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

TEST(Ghost, WithNoStatusOrNoProcessIsNamedWithItsPodAndRemoved) {
  for (const RecordState state : {RecordState::no_status, RecordState::no_process}) {
    BusyNode node(5);
    node.run_for(1min);
    node.pods[2].record = state;
    node.pods[2].process_alive = false;
    node.run_for(150s);
    EXPECT_THAT(node.removed, ElementsAre(node.pods[2].container()));
    EXPECT_EQ(node.incidents().at(0).diagnosis.pod_uid, node.pods[2].uid());
    EXPECT_EQ(outcome(node), Outcome::recovered);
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
  node.pods[2].record = RecordState::sound;
  node.run_for(5min);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(Ghost, AStatusThatNeverAnswersIsNamedAfterTwoMinutesUnlessTheShimExplainsIt) {
  BusyNode node(5);
  node.pods[2].record = node.pods[3].record = RecordState::silent;
  node.pods[3].shim_frozen = true;
  node.run_for(110s);
  EXPECT_THAT(node.reasons(), ElementsAre(Reason::ShimUnresponsive));
  node.run_for(20s);
  EXPECT_THAT(node.reasons(),
              testing::UnorderedElementsAre(Reason::ShimUnresponsive, Reason::GhostContainer));
  EXPECT_THAT(node.removed, IsEmpty());
}

TEST(Ghost, MostOfTheListAtOnceIsOneFindingAndNothingIsRemoved) {
  BusyNode node(5);
  for (FakePod& pod : node.pods) {
    pod.record = RecordState::no_process;
    pod.process_alive = false;
  }
  node.run_for(5min);
  EXPECT_THAT(node.reasons(), ElementsAre(Reason::GhostContainer));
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
    EXPECT_THAT(node.reasons(), ElementsAre(Reason::ShimUnresponsive));
  }
}

// Stands in for the mounts check, which needs a few looks from the end of the grace period.
// The holder lets go after 5 minutes.
class BusyRootfsCheck : public Check {
 public:
  CheckName name() const override { return CheckName::mounts; }
  void advance(Context& /*context*/) override {}
  bool settled(const Context& /*context*/) const override { return true; }
  void report(const Context& context, Report& report) const override {
    const FakePod pod{.number = 2};
    const std::optional<Time> deleted_at = context.node.pods.at(pod.uid()).deleted_at;
    if (!deleted_at || context.now < *deleted_at + 20s || context.now > *deleted_at + 5min) return;
    report.findings.push_back(make_finding(Reason::MountBusy, "mount/rootfs", "it is busy", ""));
    report.findings.back().container = pod.container();
  }
};

TEST(Ghost, OfADeletedPodIsRemovedUnlessContainerdWaitsForItsRootfs) {
  BusyNode node(5, "", false, RuntimeKind::containerd,
                [](Modules& modules) { modules.checks.push_back(std::make_unique<BusyRootfsCheck>()); });
  node.run_for(1min);
  for (FakePod* pod : {&node.pods[2], &node.pods[3]}) {
    node.delete_pod(*pod, 30s);
    pod->record = RecordState::no_process;
    pod->process_alive = false;
  }
  node.run_for(5min);
  EXPECT_THAT(node.removed, ElementsAre(node.pods[3].container()));
  EXPECT_THAT(node.reasons(), ElementsAre(Reason::MountBusy));
  node.run_for(5min + 30s);
  EXPECT_THAT(node.removed, SizeIs(1));
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.run_for(2min);
  EXPECT_THAT(node.removed, SizeIs(2));
}

TEST(Ghost, IsNoneOnceItHasLeftTheList) {
  BusyNode node(5);
  node.pods[4].record = RecordState::no_status;
  node.run_for(3min);
  ASSERT_THAT(node.reasons(), ElementsAre(Reason::GhostContainer));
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
  ASSERT_THAT(node.reasons(), ElementsAre(Reason::GhostContainer));
  EXPECT_EQ(node.finding().container, node.pods[2].container());
  node.pods[2].record = RecordState::sound;
  node.run_for(10s);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

}  // namespace
}  // namespace watchdog::tasks
