#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <random>
#include <thread>

#include "base/text.h"
#include "checks/tasks/probes/bundles.h"
#include "checks/tasks/probes/command_lines.h"
#include "checks/tasks/probes/processes.h"
#include "checks/tasks/probes/ttrpc.h"
#include "host/fd.h"

namespace watchdog::tasks {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

Words words(std::string_view line) {
  const std::vector<std::string_view> parts = split(line);
  return {parts.begin(), parts.end()};
}

std::optional<OciCall> runc(std::string_view rest) {
  return parse_oci_call(words(cat("runc --root /run/runc --log /b/log.json --log-format json ", rest)));
}

TEST(CommandLines, AShimIsKnownByItsFlagsAndItsOneOffRunsAreNot) {
  const std::string flags = " -namespace k8s.io -id abc -address /run/c.sock";
  const Shim shim = parse_shim(words("/usr/bin/containerd-shim-runc-v2" + flags)).value_or(Shim{});
  EXPECT_EQ(shim.id, "abc");
  EXPECT_EQ(shim.daemon_socket, "/run/c.sock");
  EXPECT_FALSE(shim.sandboxed);
  EXPECT_TRUE(parse_shim(words("containerd-shim-kata-v2" + flags)).value_or(Shim{}).sandboxed);
  EXPECT_FALSE(parse_shim(words("containerd-shim-runc-v2" + flags + " delete")));
  EXPECT_FALSE(parse_shim(words("containerd-shim-runc-v2 -namespace k8s.io -address")));
  EXPECT_FALSE(parse_shim({}));
}

TEST(CommandLines, OnlyCallsThatShouldReturnAtOnceCanHang) {
  for (const char* call :
       {"kill --all abc 9", "create --bundle /b --pid-file /p abc", "--systemd-cgroup start abc",
        "exec --process /tmp/p --detach --pid-file /p abc", "ps --format json abc"}) {
    const OciCall parsed = runc(call).value_or(OciCall{});
    EXPECT_EQ(parsed.container, "abc") << call;
    EXPECT_FALSE(parsed.may_last) << call;
  }
  for (const char* call :
       {"run kill", "checkpoint abc", "restore --detach abc", "events abc", "exec --process /tmp/p abc"}) {
    EXPECT_TRUE(runc(call).value_or(OciCall{}).may_last) << call;
  }
  for (const char* call : {"init", "kill", "", "--root"}) EXPECT_FALSE(runc(call)) << call;
  EXPECT_FALSE(parse_oci_call(words("logger --tag start abc")));
  EXPECT_EQ(parse_oci_call(words("/bin/sh -e /usr/bin/crun --root=/r state abc")).value_or(OciCall{}).program,
            "/usr/bin/crun");
}

TEST(CommandLines, TheRuntimesOwnInitIsNoHook) {
  EXPECT_TRUE(is_oci_init(words("/usr/sbin/runc init"), "runc"));
  EXPECT_TRUE(is_oci_init(words("/proc/self/exe init"), "/usr/sbin/runc"));
  EXPECT_FALSE(is_oci_init(words("/usr/bin/hook init"), "runc"));
  EXPECT_FALSE(is_oci_init({}, "runc"));
}

TEST(CommandLines, ACniPluginIsKnownByItsEnvironment) {
  const Words environment = words(
      "CNI_COMMAND=ADD CNI_CONTAINERID=abc CNI_PATH=/a:/opt/cni/bin "
      "CNI_ARGS=K8S_POD_NAMESPACE=shop;K8S_POD_NAME=web;K8S_POD_UID=u1");
  const CniCall call = parse_cni_call(words("/bin/sh /opt/cni/bin/calico"), environment).value_or(CniCall{});
  EXPECT_EQ(call.plugin, "/opt/cni/bin/calico");
  EXPECT_EQ(call.pod, "shop/web");
  EXPECT_EQ(call.pod_uid, "u1");
  EXPECT_FALSE(parse_cni_call(words("/opt/cni/bin/dhcp daemon"), words("CNI_PATH=/opt/cni/bin")));
  EXPECT_TRUE(parse_cni_call(words("/opt/cni/bin/calico"), words("CNI_COMMAND=STATUS CNI_CONTAINERID=")));
  EXPECT_FALSE(parse_cni_call(words("/opt/cni/bin/calico"), words("CNI_COMMAND=ADD CNI_CONTAINERID=")));
}

// A shell script whose process has the script's name and one child. Both end with the object.
class Script {
 public:
  Script(const std::string& path, const std::string& arguments) {
    std::ofstream(path) << "#!/bin/sh\ncat\nexit\n";
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    input_.reset(popen(cat("exec '", path, "' ", arguments).c_str(), "w"));
    for (const Deadline deadline(60s); process.id.pid == 0 && !deadline.passed();
         std::this_thread::sleep_for(10ms)) {
      for (const ProcessStat& child : living_children(getpid())) {
        if (child.name == base_name(path) && !living_children(child.id.pid).empty()) process = child;
      }
    }
  }

  ProcessStat process;

 private:
  std::unique_ptr<FILE, int (*)(FILE*)> input_{nullptr, pclose};
};

TEST(Hooks, AreLookedForOnlyUnderTheContainerThatIsBeingStarted) {
  const std::string bundle = cat(testing::TempDir(), "hooks-", getpid());
  std::filesystem::create_directories(bundle);
  const Script start(bundle + "/runc", cat("--root /r --log ", bundle, "/log.json start abc"));
  const Script sibling(bundle + "/runc:[2:INIT]", "");
  EXPECT_EQ(as_oci_call(start.process, getpid()).value().hook, "");
  std::ofstream(bundle + "/init.pid") << sibling.process.id.pid;
  EXPECT_NE(as_oci_call(start.process, getpid()).value().hook, "");
  std::filesystem::remove_all(bundle);
}

Bundle bundle_with(const std::map<std::string, std::string>& files) {
  const std::string folder = cat(testing::TempDir(), "bundle-", getpid());
  std::filesystem::create_directories(folder);
  for (const auto& [name, text] : files) std::ofstream(cat(folder, '/', name)) << text;
  Bundle bundle = read_bundle(folder);
  std::filesystem::remove_all(folder);
  return bundle;
}

TEST(Bundles, GiveTheShimsSocketInEveryVersionsFormat) {
  const Bundle one = bundle_with({{"address", "unix:///run/s/1\r\n"}, {"init.pid", " 42\n"}});
  EXPECT_EQ(one.socket, "/run/s/1");
  EXPECT_EQ(one.task_api, 2);
  EXPECT_EQ(one.init_pid, 42);
  EXPECT_EQ(bundle_with({{"init.pid", "4294967298"}}).init_pid, 0);
  const Bundle two =
      bundle_with({{"bootstrap.json", R"({"version":3,"address":"unix:///run/s/2","protocol":"ttrpc"})"}});
  EXPECT_EQ(two.socket, "/run/s/2");
  EXPECT_EQ(two.task_api, 3);
  EXPECT_EQ(bundle_with({{"address", "/containerd-shim/3.sock"}}).socket, "@/containerd-shim/3.sock");
  EXPECT_EQ(bundle_with({{"bootstrap.json", R"({"address":"unix:///s","protocol":"grpc"})"}}).socket, "");
  EXPECT_EQ(bundle_with({{"address", "vsock://3:1024"}}).socket, "");
  EXPECT_EQ(bundle_with({{"bootstrap.json", "{"}}).socket, "");
  EXPECT_TRUE(bundle_with({{"runtime", "/usr/bin/runsc"}}).sandboxed);
}

TEST(Bundles, AShimFromBeforeAnUpgradeKeepsItsOlderApi) {
  const Bundle old{.socket = "/run/s/1", .task_api = 2};
  const Bundle added{.socket = "/run/s/1", .task_api = 3};
  const auto api_after = [](const std::vector<Bundle>& bundles) {
    Shim shim;
    for (const Bundle& bundle : bundles) learn_from(bundle, shim);
    return shim.task_api;
  };
  EXPECT_EQ(api_after({old, added}), 2);
  EXPECT_EQ(api_after({added, old}), 2);
  EXPECT_EQ(api_after({Bundle{}, added, Bundle{}}), 3);
}

TEST(Bundles, FreezersAreFoundOnEveryCgroupLayout) {
  EXPECT_THAT(freezer_files("6:freezer:/\n1:name=systemd:/\n0::/a:b\n", CgroupLayout::v2),
              ElementsAre("/sys/fs/cgroup/a:b/cgroup.events"));
  EXPECT_THAT(
      freezer_files("6:freezer:/a\n1:cpu:/x:freezer:\n0::/b\n", CgroupLayout::v1_or_hybrid),
      ElementsAre("/sys/fs/cgroup/freezer/a/freezer.state", "/sys/fs/cgroup/unified/b/cgroup.events"));
}

const std::string running_on_stream_3 = "\0\0\0\4\0\0\0\3\2\0\x12\2\x20\2"s;
const std::string not_found_on_stream_1 = "\0\0\0\4\0\0\0\1\2\0\x0a\2\x08\5"s;

TEST(Ttrpc, AnswersMayComeInAnyOrderAndAByteAtATime) {
  std::vector<TaskAnswer> answers(3, TaskAnswer::none);
  std::string buffer;
  for (const char byte : running_on_stream_3 + not_found_on_stream_1) {
    buffer += byte;
    ASSERT_TRUE(take_task_answers(buffer, answers));
  }
  EXPECT_THAT(answers, ElementsAre(TaskAnswer::absent, TaskAnswer::running, TaskAnswer::none));
}

TEST(Ttrpc, ADamagedReplyIsRefusedOrStaysBounded) {
  std::vector<TaskAnswer> answers(2, TaskAnswer::none);
  std::string http = "HTTP/1.1 400 Bad Request\r\n";
  EXPECT_FALSE(take_task_answers(http, answers));
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string buffer = running_on_stream_3 + not_found_on_stream_1;
    buffer[random() % buffer.size()] = static_cast<char>(random());
    buffer += std::string(70'000, '\xff');
    EXPECT_FALSE(take_task_answers(buffer, answers));
  }
}

TEST(Ttrpc, AShimThatAcceptsNothingIsSilentEvenOnceItsBacklogIsFull) {
  const std::string name = cat("@frozen-shim-", getpid());
  const Fd listener(socket(AF_UNIX, SOCK_STREAM, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, name.size() - 1, 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size());
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), size), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);

  std::vector<Shim> shims(5, {.socket = name, .tasks = {{"a"}}});
  shims.push_back({.socket = name + "-missing", .tasks = {{"b"}}});
  const std::vector<Conversation> conversations = ask_task_states(shims, Deadline(20ms));
  for (std::size_t index = 0; index < 5; ++index) {
    EXPECT_FALSE(conversations[index].error);
    EXPECT_THAT(conversations[index].answers, ElementsAre(TaskAnswer::none));
  }
  EXPECT_TRUE(conversations.back().error);
}

}  // namespace
}  // namespace watchdog::tasks
