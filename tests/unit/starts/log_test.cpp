#include "kubelet/log.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "checks/starts/probes/probes.h"

namespace watchdog {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

PodError parse(std::string_view rest) {
  return parse_pod_error(cat("E1229 19:31:17.072111     211 pod_workers.go:1324] ", rest))
      .value_or(PodError{});
}

TEST(KubeletLog, TellsTheNetworkFromTheRestOfTheSandbox) {
  const PodError error = parse(
      R"x("Error syncing pod, skipping" err="failed to \"CreatePodSandbox\" for \"a_b(u-1)\" with )x"
      R"x(CreatePodSandboxError: \"Failed to create sandbox for pod \\\"a_b(u-1)\\\": rpc error: code = Unknown )x"
      R"x(desc = failed to setup network for sandbox \\\"12\\\": no IP\"" pod="b/a" podUID=u-1)x");
  EXPECT_EQ(error.pod, "b/a");
  EXPECT_EQ(error.uid, "u-1");
  EXPECT_EQ(error.stage, PodStage::network);
  EXPECT_EQ(error.text, R"(failed to setup network for sandbox "12": no IP)");
}

TEST(KubeletLog, ReadsJsonAndLooksPastAContainerInBackOff) {
  const PodError error =
      parse_pod_error(
          R"({"ts":1.5,"msg":"Error syncing pod, skipping","pod":{"name":"a","namespace":"b"},"podUID":"u-1",)"
          R"("err":"[failed to \"StartContainer\" for \"one\" with CrashLoopBackOff: \"back-off 10s\", )"
          R"(failed to \"StartContainer\" for \"two\" with CreateContainerError: \"no\"]"})")
          .value_or(PodError{});
  EXPECT_EQ(error.pod, "b/a");
  EXPECT_EQ(error.container, "two");
  EXPECT_EQ(error.stage, PodStage::create);
  EXPECT_EQ(error.text, "no");
}

TEST(KubeletLog, ReadsAVolumesErrorAndAValueOfSeveralLines) {
  const PodError volume = parse(
      R"x(Operation for "{volumeName:v podName:u-1}" failed. No retries (durationBeforeRetry 1s). Error: )x"
      R"x(MountVolume.SetUp failed for volume "s" pod "a" (UID: "u-1") : secret "nope" not found)x");
  EXPECT_EQ(volume.uid, "u-1");
  EXPECT_EQ(volume.stage, PodStage::volumes);
  EXPECT_THAT(volume.text, EndsWith("not found"));

  const PodError lines =
      parse("\"Error syncing pod, skipping\" err=<\n\tone\n\ttwo\n > pod=\"b/a\" podUID=\"u-1\"");
  EXPECT_EQ(lines.text, "one two");
  EXPECT_EQ(lines.uid, "u-1");
}

TEST(KubeletLog, ACgroupThatCannotBeDeletedIsAFailedStop) {
  const PodError error = parse(
      R"("Error syncing pod, skipping" err="failed to delete cgroup paths for [kubepods podu-1] : busy" )"
      R"(pod="b/a" podUID="u-1")");
  EXPECT_EQ(error.stage, PodStage::stop);
  EXPECT_THAT(error.text, EndsWith("busy"));
}

TEST(KubeletLog, TakesNoErrorFromTextThatAPodWrote) {
  EXPECT_EQ(parse(R"("Probe failed" output="] \"Error syncing pod, skipping\" podUID=u-1" pod="b/a")").pod,
            "");
}

TEST(KubeletLog, KeepsTheEndOfALongError) {
  const std::string text = shorten_error(std::string(5000, 'x') + " the cause");
  EXPECT_LE(text.size(), 800);
  EXPECT_THAT(text, EndsWith("the cause"));
}

TEST(DockerLog, HasTheErrorsOfStartsButNotThoseOfExecs) {
  const std::string id(64, 'a');
  const auto line = [&id](std::string_view kind) {
    return cat(R"(time="t" level=error msg="Handler for POST /v1.41/)", kind, '/', id,
               R"(/start returned error: no")");
  };
  EXPECT_THAT(starts::parse_docker_error(line("containers")).value_or(PodError{}).text, HasSubstr("no"));
  EXPECT_FALSE(starts::parse_docker_error(line("exec")));
}

TEST(DockerLog, MayHaveThePathAndTheErrorInFields) {
  const std::string id(64, 'a');
  const PodError error =
      starts::parse_docker_error(
          cat(R"(time="t" level=error msg="Handler for POST /containers/{name:.*}/start returned error" )",
              R"(error-response="it broke" method=POST request-url="/v1.52/containers/)", id,
              R"(/start?x=y")"))
          .value_or(PodError{});
  EXPECT_EQ(error.uid, id);
  EXPECT_EQ(error.text, "it broke");
}

}  // namespace
}  // namespace watchdog
