#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/json.h"
#include "base/text.h"
#include "checks/tasks/reasons.h"
#include "daemon/worker_protocol.h"
#include "engine/node_view.h"
#include "host/cgroup.h"
#include "host/proc.h"
#include "outputs/json_view.h"
#include "outputs/text_view.h"

namespace watchdog {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Text, PrintableLeavesNothingThatSteersATerminal) {
  EXPECT_EQ(printable("a\nb\x1b[2J\xc2\x9b\xff nœud"), "a\\nb\\x1b[2J\\xc2\\x9b\\xff nœud");
  EXPECT_EQ(printable({"\xe2\x80\xae\0", 4}),
            "\\xe2\\x80\\xae\\x00");  // NOLINT(misc-misleading-bidirectional)
  EXPECT_EQ(shorten("nœud fort", 5), "n...");
}

TEST(Text, DurationsReadAsPeopleSayThem) {
  EXPECT_EQ(cat(1300us, " ", 250ms, " ", 8200ms, " ", 252s, " ", 1h, " ", 52h, " ", forever),
            "1.3ms 250ms 8.2s 4m12s 1h 2d4h infinity");
}

TEST(Text, Globs) {
  EXPECT_TRUE(matches_glob("n*x-?", "nginx-x-1"));
  EXPECT_TRUE(matches_glob("*", ""));
  EXPECT_FALSE(matches_glob("nginx", "nginx-1"));
}

TEST(Json, BadInputIsAnErrorAndBadTextIsReplaced) {
  EXPECT_THAT(Json::parse("{\n\"a\":}").error().message, HasSubstr("line 2"));
  EXPECT_THAT(Json::parse(std::string(100000, '[')).error().message, HasSubstr("nested"));
  EXPECT_EQ(Json("\xff\x1b").dump(), R"("\ufffd\u001b")");
  EXPECT_TRUE((*Json::parse("[1]"))["missing"]["deeper"].is_null());
}

TEST(Wire, AMessageArrivesWholeOrNotAtAll) {
  NodeView view{.runtimes = {{.name = "docker", .live_restore = false}}, .suspects = {"a", "b"}};
  const std::string message = frame(view);
  std::string buffer = message.substr(0, message.size() - 1);
  EXPECT_FALSE(take_frame(buffer));
  buffer += message.back();
  const std::string bytes = take_frame(buffer).value_or("");
  EXPECT_EQ(wire::decode<NodeView>(bytes)->runtimes.at(0).live_restore, false);
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(wire::decode<NodeView>(bytes.substr(0, size)));
}

TEST(Process, ANameCannotForgeTheFieldsOfStat) {
  const Result<ProcessStat> stat =
      parse_process_stat("42 (a) R 1 (b) D 7 8 9 0 -1 0 0 0 0 0 0 0 0 0 20 0 3 0 555 0\n");
  ASSERT_TRUE(stat);
  EXPECT_EQ(stat->name, "a) R 1 (b");
  EXPECT_EQ(stat->state, 'D');
  EXPECT_EQ(stat->id, (ProcessId{42, 555}));
  EXPECT_FALSE(parse_process_stat("42 (short) S 1"));
}

TEST(Process, OnlySystemServicesOwnADaemon) {
  EXPECT_EQ(service_of_cgroup("/runtime.slice/containerd.service/child"), "containerd.service");
  EXPECT_EQ(service_of_cgroup("/user.slice/user-0.slice/user@0.service/docker.service"), "");
  EXPECT_EQ(service_of_cgroup("/system.slice/docker-1.scope/system.slice/containerd.service"), "");
}

TEST(Process, ACgroupNamesItsPodAndItsOutermostContainer) {
  const std::string id(64, 'a');
  const std::string uid = "0b1c2d3e-0000-4000-8000-00000000aaaa";
  for (const std::string& pod :
       {cat("/kubepods/burstable/pod", uid, "/", id),
        cat("/kubepods.slice/kubepods-pod0b1c2d3e_0000_4000_8000_00000000aaaa.slice/cri-containerd-", id,
            ".scope")}) {
    const std::string file = cat("0::", pod, "/", std::string(64, 'b'), "\n");
    EXPECT_EQ(pod_of_cgroup(file), uid);
    EXPECT_EQ(container_of_cgroup(file), id);
  }
  EXPECT_EQ(pod_of_cgroup("/system.slice/podman.service"), "");
  EXPECT_EQ(container_of_cgroup("/system.slice/containerd.service"), "");
}

TEST(Process, ListsItsThreadsAndDescriptors) {
  EXPECT_THAT(list_threads(getpid()), testing::Contains(getpid()));
  EXPECT_THAT(list_fds(getpid()), testing::Contains(STDOUT_FILENO));
  EXPECT_THAT(split_at_nul({"a\0\0b\0", 5}), testing::ElementsAre("a", "", "b"));
}

TEST(Process, AReusedPidGetsNoSignal) {
  const pid_t child = fork();
  if (child == 0) _exit(pause());
  ASSERT_GT(child, 1);
  const ProcessId real = read_process_stat(child)->id;
  EXPECT_TRUE(send_signal({child, real.start_ticks + 1}, SIGKILL).failed_with(ErrorKind::not_found));
  EXPECT_TRUE(is_alive(real));
  EXPECT_FALSE(send_signal({}, 0));
  EXPECT_TRUE(send_signal(real, SIGKILL));
  EXPECT_TRUE(wait_for_exit(real, Deadline(1min)));
  waitpid(child, nullptr, 0);
}

TEST(Output, ANameFromAContainerStaysText) {
  Finding finding =
      make_finding(reasons::ShimUnresponsive, "", "evil\n\x1b[2J" + std::string(100, 'x'), "mend it");
  finding.pod = "default/\x1b]0;title\x07";
  const Json json = report_json({.findings = {finding}});
  EXPECT_THAT(report_text(json, false), Not(HasSubstr("\x1b")));
  EXPECT_THAT(report_text(json, true), HasSubstr("\x1b[1;31mcritical\x1b[0m"));
  EXPECT_EQ(npd_line(json).size(), 80U);
  EXPECT_EQ(json["findings"].items().at(0)["pod"].text(), finding.pod);
  EXPECT_TRUE(json["findings"].items().at(0)["pid"].is_null());
}

}  // namespace
}  // namespace watchdog
