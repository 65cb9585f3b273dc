#include <gmock/gmock.h>

#include <random>

#include "base/text.h"
#include "checks/exec/log_line.h"
#include "checks/exec/probes/docker_output.h"
#include "checks/exec/probes/runners.h"
#include "checks/list/versions.h"

namespace watchdog::exec {
namespace {

using list::BadVersionList;
using list::load_bad_versions;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string frame(char kind, std::string_view text) {
  std::string bytes{kind, 0, 0, 0};
  for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(text.size() >> shift);
  return cat(bytes, text);
}

TEST(DockerOutput, ReadsFramesInPiecesOfAnySize) {
  const std::string long_line(300, 'x');
  const std::string stream = frame(1, "out ") + frame(2, "") + frame(2, "err ") + frame(1, long_line);
  std::mt19937 random(7);
  for (int round = 0; round < 200; ++round) {
    DockerOutput output;
    for (std::size_t at = 0, size = 0; at < stream.size(); at += size) {
      size = 1 + random() % 20;
      ASSERT_TRUE(output.feed(stream.substr(at, size)));
    }
    ASSERT_EQ(output.text(), "out err " + long_line);
  }
}

TEST(DockerOutput, KeepsOnlyTheStartOfAFloodAndRefusesGarbage) {
  DockerOutput flood;
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(flood.feed(frame(1, std::string(30000, 'y'))));
  EXPECT_EQ(flood.text().size(), output_limit);
  EXPECT_FALSE(DockerOutput().feed("plain text"));
}

TEST(ExecLog, ReadsEachDaemonsFormat) {
  const std::string id(64, 'a');
  const std::vector<std::tuple<std::string, bool, std::string>> lines{
      {cat(R"(E1225 09:10:51.657201 218 log.go:32] "ExecSync cmd from runtime service failed" err="late" containerID=")",
           id, R"(" cmd=["sleep","5"])"),
       true, id},
      {cat(R"({"ts":1.5,"msg":"ExecSync cmd from runtime service failed","err":"late","containerID":")", id,
           "\"}"),
       true, id},
      {cat("E0601 16:46:05.825510 179 remote_runtime.go:351] ExecSync ", id,
           " 'ls' from runtime service failed: late"),
       true, id},
      {cat(R"(time="T" level=error msg="ExecSync for \")", id, R"(\" failed" error="late")"), false, id},
      {cat(R"({"error":"late","level":"error","msg":"ExecSync for \")", id, R"(\" failed"})"), false, id},
      {cat(R"(time="T" level=warning msg="Health check for container )", id, R"( error: late")"), false, id},
      {cat(R"(time="T" level=error msg="Error running exec )", id, R"( in container: late")"), false, ""},
  };
  for (const auto& [line, from_kubelet, container] : lines) {
    const ExecError error = parse_exec_error(line).value_or(ExecError{});
    EXPECT_EQ(error.text, "late") << line;
    EXPECT_EQ(error.from_kubelet, from_kubelet) << line;
    EXPECT_EQ(error.container, container) << line;
  }
}

TEST(ExecLog, LeavesOutTheWorkloadsMistakesAndWhatContainersPrint) {
  for (
      const char* line : {
          R"(E1 1 log.go:32] "ExecSync cmd from runtime service failed" err="exec: \"a\": executable file not found")",
          R"(E1 1 log.go:32] "ExecSync cmd from runtime service failed" err="container is in CONTAINER_EXITED state")",
          R"(E1 1 log.go:32] "ExecSync cmd from runtime service failed" err="chdir to `/a`: No such file or directory")",
          R"(E1 1 log.go:32] "ExecSync cmd from runtime service failed" err="the path `/a` exists but it is not executable")",
          R"(E1 1 prober.go:1] "Probe errored" err="] \"ExecSync cmd from runtime service failed\" err=\"late\"")",
          R"(time="T" level=info msg="pulled" name=" msg=\"Error running exec a in container: late\"")",
          R"(time="T" level=info msg="ExecSync for \"a\" returns with exit code 0")",
          R"(time="T" level=error msg="Error running exec a in container: exec attach failed: broken pipe")",
          R"(time="exec\)",
      }) {
    EXPECT_FALSE(parse_exec_error(line)) << line;
  }
}

TEST(BadVersions, TheBuiltInListKnowsRc93HoweverItIsSpelt) {
  const BadVersionList list = load_bad_versions({"/no/such/file"});
  EXPECT_THAT(list.mistakes, IsEmpty());
  for (const char* bad : {"1.0.0-rc93", "v1.0.0-RC93", "1.0.0~rc93+ds1", "1.0.0-rc93+dev"}) {
    EXPECT_NE(list.find("runc", bad), nullptr) << bad;
  }
  for (const char* good : {"1.0.0-rc92", "1.0.0-rc931", "1.0.0", ""})
    EXPECT_EQ(list.find("runc", good), nullptr) << good;
  EXPECT_EQ(list.find("crun", "1.0.0-rc93"), nullptr);
  EXPECT_NE(list.find("containerd", "v1.7.14-k3s1"), nullptr);
  EXPECT_EQ(list.find("containerd", "1.7.1"), nullptr);
}

TEST(BadVersions, AnUntidyFileReadsLikeACleanOneAndTheLastLineDecides) {
  BadVersionList list;
  list.add_file(
      "\xEF\xBB\xBF  RunC\tV1.1.*  https://a.invalid  it  hangs # note\r\n\r\n; x\r\nIgnore runc 1.1.9", "f");
  EXPECT_THAT(list.mistakes, IsEmpty());
  ASSERT_NE(list.find("runc", "1.1.5"), nullptr);
  EXPECT_EQ(list.find("runc", "1.1.5")->problem, "it hangs");
  EXPECT_EQ(list.find("runc", "1.1.9"), nullptr);
}

TEST(BadVersions, NamesEachMistakeAndKeepsTheRest) {
  BadVersionList list;
  list.add_file("runc 1.0\r\nrunk 1 a://b c\nrunc <2 a://b c\nrunc 1 it hangs\ncrun 1 a://b c\n", "f");
  EXPECT_THAT(list.mistakes,
              ElementsAre(HasSubstr("f:1: write COMPONENT"), HasSubstr("f:2: unknown component"),
                          HasSubstr("f:3: \"<2\" is not a version"), HasSubstr("f:4: \"it\" is not a URL")));
  EXPECT_NE(list.find("crun", "1"), nullptr);
}

}  // namespace
}  // namespace watchdog::exec
