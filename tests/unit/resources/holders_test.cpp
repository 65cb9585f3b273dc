#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "checks/resources/probes/holders.h"
#include "checks/resources/probes/probes.h"
#include "host/fd.h"
#include "scratch.h"

namespace watchdog::resources {
namespace {

using Kind = LimitUsage::Kind;

const std::string id(64, 'a');
const std::string uid = "0f0e0d0c-1111-2222-3333-444455556666";

TEST(OwnerOfPath, IsKnownForBundlesLogsAndVolumesButNotForImages) {
  for (const char* folder : {"/run/containerd/io.containerd.runtime.v2.task/k8s.io/",
                             "/var/lib/docker/containers/", "/run/containers/storage/overlay-containers/"})
    EXPECT_EQ(owner_of_path(folder + id + "/log.json").container, id);
  EXPECT_EQ(owner_of_path("/var/log/pods/default_web_" + uid + "/app/0.log").pod_uid, uid);
  const Attribution nested = owner_of_path("/var/lib/kubelet/pods/" + uid + "/volumes/x/containers/" + id);
  EXPECT_EQ(nested.name, "/var/lib/kubelet/pods/" + uid);
  EXPECT_EQ(nested.container, "");
  for (const char* folder :
       {"/var/lib/containerd/blobs/sha256/", "/var/lib/docker/overlay2/", "/var/lib/docker/volumes/"})
    EXPECT_EQ(owner_of_path(folder + id).name, "");
}

// Deleted files elsewhere on the machine's disk are found too, so these look only at their own.
std::vector<Holder> search(const Scratch& scratch, Kind kind) {
  std::vector<Holder> files =
      find_holders({kind, scratch.path(), {{scratch.path(), ""}}}, Deadline(1min)).value_or({}).files;
  std::erase_if(files, [&](const Holder& file) { return !file.who.name.starts_with(scratch.path()); });
  return files;
}

TEST(LargeFiles, GoByTheBlocksInUseAndFollowNoLink) {
  const Scratch scratch;
  const Scratch outside;
  outside.write("huge", std::string(4 * mib, 'x'));
  std::filesystem::create_directory_symlink(outside.path(), scratch.path() + "/link");
  scratch.write("sparse", "");
  std::filesystem::resize_file(scratch.path() + "/sparse", gib);
  scratch.write("pods/" + uid + "/volumes/data", std::string(2 * mib, 'x'));
  const Holder largest = search(scratch, Kind::disk_bytes).at(0);
  EXPECT_THAT(largest.who.name, testing::EndsWith("/volumes/data"));
  EXPECT_EQ(largest.who.pod_uid, uid);
}

TEST(LargeFiles, ForInodesAreTheFoldersWithMostEntries) {
  const Scratch scratch;
  for (int file = 0; file < 50; ++file) scratch.write(cat("containers/", id, "/many/", file), "");
  const Holder largest = search(scratch, Kind::disk_inodes).at(0);
  EXPECT_THAT(largest.who.name, testing::EndsWith("/many"));
  EXPECT_EQ(largest.who.container, id);
  EXPECT_EQ(largest.amount, 50);
}

TEST(LargeFiles, AreNotSoughtInFoldersNestedWithoutEnd) {
  const Scratch scratch;
  const std::string level = std::string(200, 'x') + '/';
  scratch.write(level + level + level + "file", "x");
  const auto found = find_holders({Kind::disk_bytes, scratch.path(), {{scratch.path(), ""}}}, Deadline(1min));
  ASSERT_TRUE(found);
  EXPECT_FALSE(found->complete);
}

TEST(LargeFiles, ASearchThatRunsOutOfTimeSaysSo) {
  const Scratch scratch;
  const auto found = find_holders({Kind::disk_bytes, scratch.path(), {{scratch.path(), ""}}}, Deadline(0s));
  ASSERT_TRUE(found);
  EXPECT_FALSE(found->complete);
}

TEST(Descriptors, OfADaemonCountForThePodWhoseFilesTheyAre) {
  const Scratch scratch;
  const std::string log = "pods/default_web_" + uid + "/0.log";
  scratch.write(log, "");
  std::vector<Fd> held(100);
  for (Fd& fd : held) fd = Fd(open(cat(scratch.path(), '/', log).c_str(), O_RDONLY));
  const Holder most =
      find_holders({.limit = Kind::own_fds, .daemon = getpid()}, Deadline(1min))->holders.at(0);
  EXPECT_EQ(most.who.pod_uid, uid);
  EXPECT_EQ(most.amount, 100);
}

}  // namespace
}  // namespace watchdog::resources
