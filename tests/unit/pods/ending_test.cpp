#include "checks/pods/probes/probes.h"
#include "checks/pods/reasons.h"
#include "cluster.h"

namespace watchdog::pods {
namespace {

constexpr Reason stuck = reasons::PodStuckTerminating;

// The kubelet logs `error` about pod web at every try, until the test clears it.
struct FailingNode : Cluster {
  explicit FailingNode(bool once = false) : Cluster("", once) {
    view.runtimes[0].listed_at = now();
    view.runtimes[0].inventory = {{{.id = "app", .pod = "default/web", .pod_uid = "uid-web"}},
                                  {{.id = "box", .pod = "default/web", .pod_uid = "uid-web", .ready = true}}};
    on<FailedStopsProbe>([this](const FailedStopsProbe& probe) -> Result<FailedStopsProbe::Reply> {
      if (error.empty()) return FailedStopsProbe::Reply{};
      const FailedStop failure{"default/web", false, error, std::max(began, probe.since),
                               ended.value_or(now())};
      return FailedStopsProbe::Reply{{"uid-web", failure}};
    });
    on<StopErrorsProbe>([this](const auto&) -> Result<StopErrorsProbe::Reply> { return others; });
  }

  std::string error = "the pool is sealed";
  Time began = now();
  std::optional<Time> ended;
  StopErrorsProbe::Reply others;
};

TEST(Ending, TheKubeletsErrorIsTheCauseWhileThePodWaitsAndAfter) {
  FailingNode node;
  node.delete_pod("web");
  node.statuses["uid-web"] = {};
  node.run_for(70s);
  EXPECT_EQ(node.found(stuck).at(0).severity, Severity::warning);
  EXPECT_THAT(node.found(stuck).at(0).cause,
              HasSubstr("network; the kubelet's last error: the pool is sealed"));

  node.run_for(10min);
  ASSERT_THAT(node.found(stuck), SizeIs(1));
  EXPECT_THAT(node.found(stuck)[0].cause,
              testing::StartsWith("the kubelet's last error: the pool is sealed"));
  EXPECT_TRUE(node.escalated(stuck));
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST(Ending, TheRuntimesErrorGoesBeforeTheKubeletsTimeout) {
  FailingNode node;
  node.error = "context deadline exceeded";
  node.others["uid-web"] = {"containerd", "failed to delete task", true};
  node.delete_pod("web");
  node.run_for(70s);
  EXPECT_THAT(node.found(stuck).at(0).cause, HasSubstr("containerd's last error: failed to delete task"));
}

TEST(Ending, AFaultThatAnotherCheckFoundStaysTheCause) {
  FailingNode node;
  node.delete_pod("web");
  node.raise(reasons::MountBusy, "web");
  node.run_for(70s);
  EXPECT_EQ(node.found(stuck).at(0).cause, "MountBusy is why");
  EXPECT_THAT(node.found(stuck).at(0).evidence, Contains("the kubelet's last error: the pool is sealed"));
}

TEST(Ending, WithoutTheApiServerTheLogGivesAWarningThatEndsWithTheErrors) {
  FailingNode node;
  node.api_up = false;
  node.run_for(20min);
  ASSERT_THAT(node.found(stuck), SizeIs(1));
  EXPECT_EQ(node.found(stuck)[0].severity, Severity::warning);
  EXPECT_EQ(node.found(stuck)[0].cause, "the kubelet's last error: the pool is sealed");
  EXPECT_LT(node.found(stuck)[0].since, node.now() - 19min);
  EXPECT_THAT(node.incidents(), IsEmpty());

  node.ended = node.now();
  node.run_for(90s);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST(Ending, AReadThatFailsDoesNotEndTheWarning) {
  FailingNode node;
  node.api_up = false;
  node.run_for(5min);
  node.on<FailedStopsProbe>(
      [](const auto&) -> Result<FailedStopsProbe::Reply> { return Error{ErrorKind::local}; });
  node.run_for(30s);
  EXPECT_THAT(node.found(stuck), SizeIs(1));
  node.run_for(2min);
  EXPECT_THAT(node.found(stuck), IsEmpty());
}

TEST(Ending, CheckFindsAForceDeletedPodInOnePass) {
  FailingNode node(true);
  node.began -= 2min;
  node.run_until_settled();
  EXPECT_THAT(node.found(stuck).at(0).message, HasSubstr("failed for 2m to stop default/web"));
}

TEST(Ending, OneErrorOrAPodThatFailsToStartIsNoFinding) {
  FailingNode once;
  once.ended = once.now();
  for (int second = 0; second < 120; ++second) {
    once.run_for(1s);
    EXPECT_THAT(once.reasons(), IsEmpty());
  }

  FailingNode starting;
  starting.pods = {{.uid = "uid-web", .name = "default/web"}};
  starting.view.runtimes[0].inventory.containers.clear();
  starting.run_for(10min);
  EXPECT_THAT(starting.reasons(), IsEmpty());
}

TEST(Ending, TheJournalIsReadAgainOnlyWhenAPodHasStopped) {
  FailingNode node;
  node.error.clear();
  node.run_for(1h);
  EXPECT_EQ(node.count(FailedStopsProbe::kind), 1U);
  EXPECT_EQ(node.count(StopErrorsProbe::kind), 0U);

  node.view.runtimes[0].inventory.sandboxes[0].ready = false;
  node.view.runtimes[0].listed_at = node.now();
  node.run_for(1h);
  EXPECT_EQ(node.count(FailedStopsProbe::kind), 3U);
}

TEST(StopErrors, AreJudgedByTheStepThatFailed) {
  const auto containerd = [](std::string_view level, std::string_view rest) {
    return parse_stop_error(cat(R"(time="2026-01-01T00:00:00Z" level=)", level, ' ', rest));
  };
  const StopError kill =
      containerd("error", R"(msg="StopContainer for \"a\" failed" error="fork/exec runc: never seen")")
          .value_or(StopError{});
  EXPECT_EQ(kill.text, "fork/exec runc: never seen");
  EXPECT_TRUE(kill.is_specific);
  const StopError late =
      containerd("error", R"(msg="StopContainer failed" error="context deadline exceeded")").value_or(kill);
  EXPECT_FALSE(late.is_specific);
  const StopError refused =
      parse_stop_error(
          R"(I0101 00:00:00.0 1 status_manager.go:1] "Failed to delete status for pod" err="webhook")")
          .value_or(late);
  EXPECT_TRUE(refused.is_specific);

  EXPECT_FALSE(containerd("info", R"(msg="StopContainer for \"a\" returns successfully")"));
  EXPECT_FALSE(containerd("error", R"(msg="ExecSync for \"a\" failed" error="redis-cli -a secret")"));
  EXPECT_FALSE(containerd("error", R"(msg="RemoveContainer failed" error="rpc error: code = NotFound")"));
}

TEST(StopErrors, AreNoLineThatPrintsAContainersSpecOrAnEvent) {
  for (const char* message :
       {R"("Unhandled Error" err="container &Container{Name:a,Env:[]EnvVar{EnvVar{Name:PIN,Value:7,},}}")",
        R"(Server rejected event '&v1.Event{Message:"what the pod has printed"}')"})
    EXPECT_FALSE(parse_stop_error(cat("E0101 00:00:00.0 1 a.go:1] ", message)));
}

TEST(StopErrors, KeepTheEndOfALongTextAndNoPassword) {
  const std::string line = cat(R"({"level":"error","msg":"failed to unmount","error":")",
                               std::string(2000, 'x'), R"( password=hunter2 the cause"})");
  const std::string text = parse_stop_error(line).value_or(StopError{}).text;
  EXPECT_THAT(text, testing::EndsWith("the cause"));
  EXPECT_THAT(text, Not(HasSubstr("hunter2")));
  EXPECT_LT(text.size(), 700U);
}

}  // namespace
}  // namespace watchdog::pods
