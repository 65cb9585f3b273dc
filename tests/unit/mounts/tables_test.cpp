#include "tables.h"

#include <gmock/gmock.h>

#include <random>

#include "checks/mounts/findings.h"

namespace watchdog::mounts {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;

ForeignNamespace examine(const HostMounts& host, const std::string& table) {
  return host.examine(table_from(table), {.container = std::string(64, 'e')});
}

TEST(MountTable, ReadsEveryField) {
  const MountTable table =
      table_from("36 35 98:7 /sub /mnt rw shared:4 master:9 unbindable - fuse.s3fs bucket rw");
  const Mount& mount = table.all().at(0);
  EXPECT_EQ(std::tie(mount.id, mount.parent, mount.peer_group, mount.master), std::tuple(36, 35, 4, 9));
  EXPECT_EQ(mount.device, make_device(98, 7));
  EXPECT_EQ(std::tie(mount.root, mount.point, mount.type, mount.source),
            std::tuple("/sub", "/mnt", "fuse.s3fs", "bucket"));
}

TEST(MountTable, UndoesTheKernelsEscapesAndNoOthers) {
  const MountTable table = table_from("1 0 0:1 / /a\\040b\\012c\\011\\134040\x1b[2J\r\\9\\ rw - tmpfs  rw\n");
  EXPECT_EQ(table.all().at(0).point, "/a b\nc\t\\040\x1b[2J\r\\9\\");
  EXPECT_EQ(table.all().at(0).source, "");
}

TEST(MountTable, NamesTheLineAndTheMistake) {
  const auto error_of = [](const std::string& line) {
    return MountTable::parse(bare_host + line).error().message;
  };
  EXPECT_EQ(error_of("x 1 0:1 / / rw - tmpfs a rw"), "line 4: it does not start with two mount ids");
  EXPECT_EQ(error_of("2 1 01 / / rw - tmpfs a rw"), "line 4: the device is not MAJOR:MINOR");
  EXPECT_EQ(error_of("2 1 0:1 /"), "line 4: the mount point is not absolute");
  EXPECT_EQ(error_of("2 1 0:1 / / rw shared:1"), "line 4: the file system's type is missing");
}

TEST(MountTable, FindsTheTopOfAStackInAnyOrder) {
  const std::string lower = "2 1 0:2 / /mnt rw - tmpfs a rw\n";
  const std::string upper = "3 2 0:3 / /mnt rw - tmpfs b rw\n";
  EXPECT_EQ(table_from(lower + upper).covering("/mnt/x")->id, 3);
  EXPECT_EQ(table_from(upper + lower).covering("/mnt/x")->id, 3);
  EXPECT_EQ(table_from(lower).covering("/mnt2"), nullptr);
}

TEST(MountTable, ADamagedTableIsRefusedOrYieldsOnlyPodMounts) {
  std::mt19937 random(4);
  const HostMounts host = host_with("");
  for (int round = 0; round < 2000; ++round) {
    std::string text = exporter_table(false);
    for (int i = 0; i < 3; ++i) text[random() % text.size()] = " /\\\n-:0123"[random() % 10];
    const Result<MountTable> table = MountTable::parse(text);
    if (!table) continue;
    for (const KnownMount& copy : host.examine(*table, {}).copies) {
      EXPECT_TRUE(is_within(copy.host_path, "/var/lib/kubelet/pods")) << text;
    }
  }
}

TEST(Purpose, OnlyTheKubeletsOwnTmpfsIsFreeOfData) {
  const auto kind_of = [](const std::string& root, const std::string& path, const std::string& type) {
    const HostMounts host =
        host_with(cat("30 22 0:50 ", root, " ", web_folder, path, " rw - ", type, " x rw\n"));
    return host.identify(*host.table().find(30)).purpose.kind;
  };
  for (const char* plugin : {"secret", "projected", "downward-api"}) {
    EXPECT_EQ(kind_of("/", cat("/volumes/kubernetes.io~", plugin, "/v"), "tmpfs"), MountKind::kubelet_tmpfs);
  }
  EXPECT_EQ(kind_of("/", "/volumes/kubernetes.io~empty-dir/v", "tmpfs"), MountKind::volume);
  EXPECT_EQ(kind_of("/", "/volumes/kubernetes.io~csi/v/mount", "tmpfs"), MountKind::volume);
  EXPECT_EQ(kind_of("/", "/volumes/kubernetes.io~secret/v", "ext4"), MountKind::volume);
  EXPECT_EQ(kind_of("/data", "/volumes/kubernetes.io~secret/v", "tmpfs"), MountKind::volume);
  EXPECT_EQ(kind_of("/", "/volumes/kubernetes.io~secret/v/inner", "tmpfs"), MountKind::volume);
  EXPECT_EQ(kind_of("/", "/volume-subpaths/v/app/0", "tmpfs"), MountKind::volume);
  EXPECT_EQ(
      kind_of("/", "/volumes/kubernetes.io~empty-dir/v/io.containerd.runtime.v2.task/n/id/rootfs", "tmpfs"),
      MountKind::volume);
}

TEST(ForeignNamespace, APrivateMountOfTheRootKeepsCopies) {
  const ForeignNamespace foreign = examine(host_with(host_token), exporter_table(false));
  EXPECT_EQ(foreign.unpropagated, "/");
  EXPECT_EQ(foreign.unpropagated_at, "/host");
  ASSERT_EQ(foreign.copies.size(), 1);
  EXPECT_EQ(foreign.copies[0].host_path, token_path);
  EXPECT_TRUE(host_with(host_token).still_has(foreign.copies[0]));
  EXPECT_FALSE(host_with("").still_has(foreign.copies[0]));
}

TEST(ForeignNamespace, PropagationMakesItHarmless) {
  const ForeignNamespace foreign = examine(host_with(host_token), exporter_table(true));
  EXPECT_EQ(foreign.unpropagated, "");
  EXPECT_THAT(foreign.copies, IsEmpty());
}

TEST(ForeignNamespace, OnlyFoldersThatHoldPodsMountsCount) {
  const auto exposed = [](const std::string& device_and_root) {
    return examine(host_with(""), cat(container_root, "101 100 ", device_and_root, " /x rw - ext4 d rw\n"))
        .unpropagated;
  };
  EXPECT_EQ(exposed("259:2 /kubelet"), "/var/lib/kubelet");
  EXPECT_EQ(exposed("259:2 /kubelet/pods"), "/var/lib/kubelet/pods");
  EXPECT_EQ(exposed("0:22 /"), "/run");
  EXPECT_EQ(exposed("259:1 /var/lib/containerd"), "/var/lib/containerd");
  EXPECT_EQ(exposed("259:1 /var/log"), "");
  EXPECT_EQ(exposed("0:22 /containerd/containerd.sock"), "");
  EXPECT_EQ(exposed("259:2 /kubelet/device-plugins"), "");
  EXPECT_EQ(exposed("259:2 /kubelet/pods/" + web_uid + "/etc-hosts"), "");
}

TEST(ForeignNamespace, AContainerBeingSetUpIsNoHostRootMount) {
  EXPECT_EQ(examine(host_with(""), "100 99 259:1 / / rw - xfs d rw\n").unpropagated, "");
}

TEST(ForeignNamespace, APathThatOnlyLooksLikeAVolumeIsNoCopy) {
  const std::string table = cat(container_root, "104 100 0:50 / ", token_path, " rw - tmpfs tmpfs rw\n");
  EXPECT_THAT(examine(host_with(""), table).copies, IsEmpty());
}

TEST(ForeignNamespace, APodsNestedVolumesAreNoCopies) {
  const std::string table = cat(container_root, "101 100 259:2 /kubelet/pods/", web_uid,
                                "/volumes/kubernetes.io~empty-dir/work /work rw - ext4 d rw\n",
                                "102 101 0:50 / /work/token ro - tmpfs tmpfs rw\n");
  EXPECT_THAT(examine(host_with(host_token), table).copies, IsEmpty());
}

TEST(Survey, ProbesRemoteMountsButNotAutomountedOnes) {
  const Survey survey = host_with(host_token +
                                  "40 20 0:60 / /mnt/share rw - nfs4 filer:/x rw\n"
                                  "41 20 0:61 / /home rw - autofs auto rw\n"
                                  "42 41 0:62 / /home/a rw - nfs filer:/a rw\n"
                                  "43 20 0:63 / /sys/fs/fuse/connections rw - fusectl fusectl rw\n")
                            .survey();
  ASSERT_EQ(survey.remote.size(), 1);
  EXPECT_EQ(survey.remote[0].mount.point, "/mnt/share");
  EXPECT_THAT(survey.mounted_pods, testing::ElementsAre(web_uid));
}

TEST(UnmountGuard, OnTheHostOnlyTheVeryMountWithNothingInIt) {
  const HostMounts before = host_with(host_token);
  UnmountRequest request{.known = before.identify(*before.table().find(30))};
  const auto refusal = [&](const std::string& lines) {
    return refuse_unmount(request, host_with(lines), nullptr);
  };
  const std::string submount = "32 30 8:1 / " + token_path + "/disk rw - ext4 /dev/sda1 rw\n";
  EXPECT_EQ(refusal(host_token), std::nullopt);
  EXPECT_THAT(refusal(""), Optional(HasSubstr("no longer mounted")));
  EXPECT_THAT(refusal("30 22 8:1 / " + token_path + " rw - ext4 d rw\n"),
              Optional(HasSubstr("another mount")));
  EXPECT_THAT(refusal(host_token + submount), Optional(HasSubstr("may hold data")));

  request.may_hold_data = true;
  EXPECT_EQ(refusal(host_token + submount), std::nullopt);
  request.known = before.identify(*before.table().find(22));
  EXPECT_THAT(refusal(host_token), Optional(HasSubstr("not a pod's mount")));
}

TEST(UnmountGuard, InAnotherNamespaceOnlyWhatTheHostHasLetGo) {
  const MountTable foreign = table_from(exporter_table(false));
  const UnmountRequest request{.known = host_with("").identify(*foreign.find(104), foreign),
                               .foreign = {7, 700},
                               .may_hold_data = true};
  EXPECT_EQ(refuse_unmount(request, host_with(""), &foreign), std::nullopt);
  EXPECT_THAT(refuse_unmount(request, host_with(host_token), &foreign),
              Optional(HasSubstr("the host has it")));

  std::string text = exporter_table(true);
  text.replace(text.find("master:3"), 6, "shared");
  const MountTable peer = table_from(text);
  EXPECT_THAT(refuse_unmount(request, host_with(""), &peer), Optional(HasSubstr("would propagate")));
  // The survey knows it too, so that the unmount is held and not tried.
  EXPECT_THAT(host_with("").examine(peer, {}).refusals[104], HasSubstr("would propagate"));
  EXPECT_FALSE(host_with("").examine(foreign, {}).refusals.contains(104));
}

TEST(ShellWord, CannotBreakOutOfItsQuotes) {
  EXPECT_EQ(shell_word(token_path), token_path);
  EXPECT_EQ(shell_word("/a b\n'$(x)\x1b\xff"), R"($'/a b\012\047\044\050x\051\033\377')");
}

}  // namespace
}  // namespace watchdog::mounts
