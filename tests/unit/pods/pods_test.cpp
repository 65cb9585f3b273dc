#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/mounts/reasons.h"
#include "checks/pods/reasons.h"
#include "checks/tasks/reasons.h"
#include "cluster.h"

namespace watchdog::pods {
namespace {

constexpr Reason stuck = reasons::PodStuckTerminating;

TEST(Pods, AreStuckOnlyWellPastTheirGracePeriod) {
  Cluster node;
  node.delete_pod("web", 1h);
  node.run_for(1h + 25s);
  EXPECT_THAT(node.reasons(), IsEmpty());
  EXPECT_EQ(node.node().pods.at("uid-web").deleted_at, node.now() - 25s);
  EXPECT_EQ(node.lists + static_cast<int>(node.count(PodFoldersProbe::kind)), 0);

  node.run_for(10s);
  ASSERT_THAT(node.found(stuck), SizeIs(1));
  EXPECT_EQ(node.found(stuck)[0].pod, "default/web");
  node.pods.clear();
  node.run_for(10s);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST(Pods, AreNotStuckBecauseTheWallClockJumps) {
  Cluster node;
  node.delete_pod("web", 1h);
  node.run_for(1min);
  node.jump_wall_clock(24h);
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST(Pods, WithNoTraceAndNoCauseEscalateOnceTheOthersHaveLooked) {
  Cluster node;
  node.delete_pod("web");
  node.run_for(3min);
  ASSERT_THAT(node.found(stuck), SizeIs(1));
  const Finding finding = node.found(stuck)[0];
  EXPECT_THAT(finding.cause, HasSubstr("ruled out: an unresponsive runtime, a wedged shim"));
  EXPECT_THAT(finding.cause, Not(HasSubstr("not checked")));
  EXPECT_THAT(finding.evidence, Contains("the runtime has no trace of it"));
  EXPECT_THAT(finding.remedy, HasSubstr("uid-web"));
  EXPECT_FALSE(node.escalated(stuck));

  node.run_for(70s);
  EXPECT_TRUE(node.escalated(stuck));
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST(Pods, DoNotRuleOutWhatWasNotChecked) {
  Cluster node("[Check kubelet]\nEnabled=no\n");
  node.on<BlockedProcessProbe>([](const auto&) -> Result<BlockedProcessProbe::Reply> {
    return Error{ErrorKind::stuck, "stuck"};
  });
  node.delete_pod("web");
  node.run_for(70s);
  EXPECT_THAT(node.found(stuck).at(0).cause,
              HasSubstr("not checked: a process in state D, an unresponsive kubelet"));
}

TEST(Pods, RuleOutOnlyAShimThatHasAnswered) {
  Cluster node;
  node.view.runtimes[0].inventory.sandboxes = {{.id = "box", .pod_uid = "uid-web", .ready = true}};
  node.delete_pod("web");
  node.run_for(70s);
  EXPECT_THAT(node.found(stuck).at(0).cause, HasSubstr("not checked: a wedged shim"));

  node.view.runtimes[0].shim_answered_at["box"] = node.now();
  node.run_for(5s);
  EXPECT_THAT(node.found(stuck).at(0).cause, Not(HasSubstr("not checked")));

  node.raise(reasons::ShimUnresponsive).affected_pod_uids = {"uid-db", "uid-web"};
  node.run_for(5s);
  EXPECT_EQ(node.found(stuck).at(0).cause_subject, node.findings[0].subject);
}

TEST(Pods, TakeTheirCauseFromTheFindingAboutThem) {
  for (const Reason& reason :
       {reasons::ShimUnresponsive, reasons::OciRuntimeHung, reasons::GhostContainer, reasons::CniHung,
        reasons::MountBusy, reasons::MountHung, reasons::MountLeaked}) {
    Cluster node;
    node.delete_pod("web");
    node.delete_pod("db");
    node.raise(reason, "web").path = "/volume";
    node.run_for(70s);
    const Finding web = node.found(stuck).at(0);
    EXPECT_EQ(web.cause_reason, reason);
    EXPECT_EQ(web.cause_subject, node.findings[0].subject);
    EXPECT_EQ(web.goal, Goal::pod_ends);
    EXPECT_EQ(web.pid, 4242);
    EXPECT_EQ(web.path, "/volume");
    EXPECT_EQ(web.remedy, "mend it");
    EXPECT_THAT(web.proposals, IsEmpty());
    EXPECT_EQ(node.found(stuck).at(1).cause_reason, std::nullopt);
  }
}

TEST(Pods, GetTimeToGoAfterTheirCauseHas) {
  Cluster node;
  node.delete_pod("web");
  node.raise(reasons::MountBusy, "web");
  node.run_for(5min);
  node.findings.clear();
  node.run_for(2min);
  EXPECT_EQ(node.found(stuck).at(0).cause_reason, reasons::MountBusy);
  EXPECT_FALSE(node.escalated(stuck));
  node.run_for(2min);
  EXPECT_TRUE(node.escalated(stuck));
}

TEST(Pods, AreExplainedByStateDOrByTheDaemons) {
  Cluster node;
  node.delete_pod("web");
  node.blocked["uid-web"] = {77, "pid 77 (cat) is in state D"};
  node.run_for(70s);
  EXPECT_EQ(node.found(stuck).at(0).pid, 77);

  node.blocked.clear();
  node.healthz_delay = forever;
  node.run_for(1min);
  EXPECT_EQ(node.found(stuck).at(0).cause_reason, reasons::KubeletUnresponsive);

  node.freeze_runtime();
  node.run_for(5s);
  EXPECT_EQ(node.found(stuck).at(0).cause_reason, reasons::RuntimeUnresponsive);
}

TEST(Pods, HeldOnlyByAFinalizerAreAWarningForEver) {
  Cluster node;
  ApiPod& pod = node.delete_pod("web");
  pod.finalizers = {"example.com/backup"};
  pod.released = true;
  node.run_for(70min);
  EXPECT_EQ(node.found(stuck).at(0).severity, Severity::warning);
  EXPECT_THAT(node.found(stuck).at(0).message, HasSubstr("example.com/backup"));
  EXPECT_THAT(node.incidents(), IsEmpty());
  EXPECT_EQ(node.condition("PodsStuckTerminating"), "False");
  EXPECT_EQ(node.lists, 1);
}

TEST(Pods, AFinalizerDoesNotHideAFaultOfTheNode) {
  Cluster node;
  node.delete_pod("unreleased").finalizers = {"batch.kubernetes.io/job-tracking"};
  ApiPod& forced = node.delete_pod("forced");
  forced.finalizers = {"batch.kubernetes.io/job-tracking"};
  forced.released = true;
  node.view.runtimes[0].inventory.sandboxes = {{.id = "box", .pod_uid = "uid-forced", .ready = true}};
  node.run_for(70s);
  EXPECT_EQ(node.found(stuck).at(0).severity, Severity::critical);
  EXPECT_EQ(node.found(stuck).at(1).severity, Severity::critical);
  EXPECT_THAT(node.node().suspects, ElementsAre("box"));
}

TEST(Pods, AreNotBlamedForAnOutageOfTheApiServer) {
  Cluster node("[Rule PodStuckTerminating]\nEscalate=reboot\n");
  node.delete_pod("web", 20s);
  node.run_for(10s);
  node.black_holed = true;
  node.run_for(1h);
  EXPECT_FALSE(node.node().pods_current);
  EXPECT_EQ(node.status(checks::pods).verdict, Verdict::unknown);
  EXPECT_EQ(node.report().gaps.at(0).kind, "check-off");

  node.black_holed = false;
  node.api_up = true;
  node.run_for(45s);
  node.pods.clear();
  node.run_for(1min);
  EXPECT_THAT(node.incidents(), IsEmpty());
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST(Pods, DeletedWhileTheNodeWasDownWaitForTheKubeletToStartAndCatchUp) {
  Cluster node;
  node.delete_pod("web", -1h);
  node.view.kubelet->process = {};
  node.healthz = Error{ErrorKind::refused, "connection refused"};
  node.unit = {.load_state = "loaded", .active_state = "inactive"};
  node.run_for(45s);

  node.view.kubelet->process = {100, 1};
  node.unit = {.load_state = "loaded", .active_state = "active", .main = {100, 1}};
  node.run_for(4min);
  node.healthz = HealthzReply{.ok = true};
  node.run_for(50s);
  EXPECT_THAT(node.incidents(), IsEmpty());
  EXPECT_EQ(node.status(checks::pods).verdict, Verdict::unknown);
  EXPECT_EQ(node.condition("PodsStuckTerminating"), "False");

  node.run_for(75s);
  EXPECT_EQ(node.condition("PodsStuckTerminating"), "True");
  EXPECT_FALSE(node.escalated(stuck));
}

TEST(Pods, DoNotWaitForAKubeletThatStaysStoppedOrKeepsCrashing) {
  Cluster stopped;
  stopped.delete_pod("web", -1h);
  stopped.view.kubelet->process = {};
  stopped.run_for(70s);
  EXPECT_EQ(stopped.found(stuck).at(0).cause, "the kubelet is not running");

  Cluster node;
  node.delete_pod("web", -1h);
  node.healthz = Error{ErrorKind::refused, "connection refused"};
  node.unit.since_start = 0s;
  for (int crash = 0; crash < 50; ++crash) {
    node.view.kubelet->process = node.unit.main = {200 + crash, 2};
    ++node.unit.restarts;
    node.run_for(7s);
  }
  EXPECT_EQ(node.found(stuck).at(0).cause_reason, reasons::KubeletUnresponsive);
}

TEST(Pods, AnIncidentStaysOpenAcrossOurRestart) {
  Cluster node;
  node.delete_pod("web");
  node.run_for(70s);
  node.restart_watchdog();
  node.run_for(2min);
  ASSERT_THAT(node.incidents(), SizeIs(1));
  EXPECT_FALSE(node.incidents()[0].ended);
}

TEST(Pods, WithoutTheApiServerLeftoverVolumesAreAWarning) {
  Cluster node("[Kubernetes]\nAccess=off\n");
  node.folders = {{"uid-web", {"default/web", true, {"token"}}},
                  {"uid-done", {"default/done", true, {}}},
                  {"uid-new", {"default/new", false, {"token"}}}};
  node.run_for(20min);
  ASSERT_THAT(node.found(stuck), SizeIs(1));
  EXPECT_EQ(node.found(stuck)[0].severity, Severity::warning);
  EXPECT_THAT(node.found(stuck)[0].message, HasSubstr("cannot be known"));
  for (const auto& started : node.jobs()) EXPECT_NE(started.job.lane, Lane::network) << started.job.kind;
}

TEST(Pods, CheckSettlesAtOnceOnAHealthyNodeAndJoinsCausesOnASickOne) {
  Cluster healthy("", true);
  EXPECT_LT(healthy.run_until_settled(), 200ms);
  EXPECT_EQ(healthy.status(checks::pods).verdict, Verdict::healthy);

  Cluster sick("", true);
  sick.delete_pod("web", -1min);
  sick.healthz_delay = forever;
  EXPECT_LT(sick.run_until_settled(), 7s);
  EXPECT_EQ(sick.found(stuck).at(0).cause_reason, reasons::KubeletUnresponsive);
}

TEST(Pods, CheckBlamesAKubeletThatWasStoppedBeforeItRan) {
  Cluster node("", true);
  node.view.kubelet.reset();
  node.view.runtimes[0].inventory.sandboxes = {{.id = "box", .pod_uid = "uid-web", .ready = true}};
  node.delete_pod("web", -1min);
  EXPECT_LT(node.run_until_settled(), 1s);
  EXPECT_EQ(node.found(stuck).at(0).cause, "the kubelet is not running");
}

TEST(Pods, OfARuntimeWithNoKubeconfigAreNoneOfOurBusiness) {
  Cluster node;
  node.view.kubelet.reset();
  node.view.runtimes[0].inventory.sandboxes = {{.id = "box", .ready = true}};
  node.on<ClusterProbe>([](const auto&) -> Result<ClusterView> { return Error{ErrorKind::not_found, ""}; });
  node.run_for(1min);
  EXPECT_EQ(node.count(ClusterProbe::kind), 1);
  EXPECT_EQ(overall_verdict(node.report()), Verdict::healthy);
}

TEST(Pods, DoNotApplyWithoutAKubelet) {
  Cluster node;
  node.view.kubelet.reset();
  node.run_for(1min);
  EXPECT_TRUE(node.node().pods_settled);
  EXPECT_EQ(node.count(ClusterProbe::kind) + node.count(HealthzProbe::kind) + node.count(LoadMemory::kind),
            0);
}

}  // namespace
}  // namespace watchdog::pods
