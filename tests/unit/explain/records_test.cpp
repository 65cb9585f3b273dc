#include <gmock/gmock.h>

#include "../resources/scratch.h"
#include "explain/probes/probes.h"

namespace watchdog::explanation {
namespace {

using testing::ElementsAre;

std::vector<Record> read(RuntimeKind kind, const Scratch& folder) {
  return read_records({{{"runtime", kind, folder.path(), folder.path()}}}, Deadline(1min)).value_or({});
}

TEST(RecordsOnDisk, AnOldContainerdTellsThePodsUidOnlyInItsCgroup) {
  const Scratch state;
  const std::string spec = R"({"annotations": {"io.kubernetes.cri.sandbox-name": "web",
      "io.kubernetes.cri.sandbox-namespace": "shop", "io.kubernetes.cri.container-name": "app"},
      "mounts": [{"source": "proc"}, {"source": "/srv/data"}],
      "linux": {"cgroupsPath": "kubepods-pod11111111_2222_3333_4444_555555555555.slice:cri-containerd:a"}})";
  for (const char* bundle : {"k8s.io/a", "k8s.io/.deleted", "other/b"})
    state.write(std::string("io.containerd.runtime.v2.task/") + bundle + "/config.json", spec);
  const std::vector<Record> records = read(RuntimeKind::containerd, state);
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(records[0].pod, "shop/web");
  EXPECT_EQ(records[0].pod_uid, "11111111-2222-3333-4444-555555555555");
  EXPECT_THAT(records[0].binds, ElementsAre("/srv/data"));
  EXPECT_EQ(records[1].pod, "") << "outside the kubelet's namespace, anyone can write these annotations";
}

TEST(RecordsOnDisk, CrioHasTheKubeletsLabelsAsAnnotations) {
  const Scratch state;
  state.write("overlay-containers/a/userdata/config.json",
              R"({"annotations": {"io.kubernetes.pod.name": "web",
      "io.kubernetes.pod.namespace": "shop", "io.kubernetes.pod.uid": "u", "io.kubernetes.container.name": "POD"}})");
  state.write("overlay-containers/containers.json", "[]");
  const std::vector<Record> records = read(RuntimeKind::crio, state);
  ASSERT_EQ(records.size(), 1U);
  EXPECT_EQ(records[0].pod, "shop/web");
  EXPECT_TRUE(records[0].sandbox);
}

TEST(RecordsOnDisk, DockersWordThatAContainerRunsIsCheckedAndADamagedFileCostsOnlyItself) {
  const Scratch root;
  root.write("containers/" + std::string(64, 'a') + "/config.v2.json",
             R"({"Name": "/stale", "State": {"Running": true, "Pid": 1}})");
  root.write("containers/b/config.v2.json", "{");
  root.write("1000.1000/containers/c/config.v2.json",
             R"({"Name": "/remapped", "State": {"ExitCode": 137, "OOMKilled": true}})");
  const std::vector<Record> records = read(RuntimeKind::docker, root);
  ASSERT_EQ(records.size(), 3U);
  EXPECT_EQ(records[0].state, ContainerState::exited);
  EXPECT_EQ(records[1].state, ContainerState::unknown);
  EXPECT_EQ(records[2].exit_code, 137);
  EXPECT_TRUE(records[2].out_of_memory);
}

TEST(FrozenCgroups, AreThoseThatWereFrozenThemselves) {
  const Scratch root;
  root.write("v1/pod/freezer.self_freezing", "1\n");
  root.write("v1/pod/app/freezer.self_freezing", "0\n");
  root.write("v2/pod/cgroup.freeze", "0\n");
  root.write("v2/pod/app/cgroup.freeze", "1\n");
  const std::string& top = root.path();
  EXPECT_THAT(find_frozen_cgroups({top + "/v1/pod/app/freezer.state", top + "/v2/pod/app/cgroup.events"}),
              ElementsAre(top + "/v1/pod/freezer.state", top + "/v2/pod/app/cgroup.freeze"));
}

TEST(PodObjects, AMirrorHasTheUidOfItsStaticPodAndAWaitingContainerItsLastExit) {
  const PodObject object = parse_pod_object(*Json::parse(R"({
      "metadata": {"uid": "mirror", "annotations": {"kubernetes.io/config.mirror": "hash"}},
      "status": {"containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}},
                                        "lastState": {"terminated": {"exitCode": 7}}}]}})"));
  EXPECT_EQ(object.uid, "hash");
  EXPECT_EQ(object.api_uid, "mirror");
  ASSERT_EQ(object.containers.size(), 1U);
  EXPECT_EQ(object.containers[0].exit_code, 7);
}

}  // namespace
}  // namespace watchdog::explanation
