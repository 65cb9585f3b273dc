#include <gmock/gmock.h>

#include <algorithm>

#include "../sim/simulation.h"
#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/starts/probes/probes.h"
#include "checks/starts/reasons.h"
#include "checks/tasks/reasons.h"
#include "kubelet/yaml.h"

namespace watchdog::starts {
namespace {

using enum PodStage;
using reasons::PodsCannotStart;
using reasons::PodStuckCreating;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Stands in for discovery, the list, the API cache and the checks that find causes.
class Neighbours : public Check {
 public:
  static inline NodeView view;
  static inline std::vector<Finding> findings;

  CheckInfo info() const override { return checks::list; }
  void advance(Context& context) override {
    view.runtimes[0].listed_at = context.now;
    context.node = view;
  }
  void report(const Context&, Report& report) const override {
    report.checks.push_back({.check = checks::list, .verdict = Verdict::healthy});
    report.findings.insert(report.findings.end(), findings.begin(), findings.end());
  }
  bool settled(const Context&) const override { return true; }

  static void add(Modules& modules) { modules.checks.push_back(std::make_unique<Neighbours>()); }
};

// A node on which one pod has run for an hour. Its kubelet repeats each error until it is taken away.
struct Node : Simulation {
  explicit Node(bool once = false) : Simulation({Neighbours::add, add_starts_module}, "", once) {
    Neighbours::findings.clear();
    view = {.discovered = true,
            .kubelet = Kubelet{.process = {100, 1}},
            .pods_settled = true,
            .pods_current = true};
    if (view.kubelet) view.kubelet->unit = "kubelet.service";
    view.api.target.emplace();
    view.runtimes = {{.name = "containerd", .root_dir = "/var/lib/containerd", .health = Health::answering}};
    on<PodScan>([this](const PodScan&) -> Result<Scan> {
      for (PodError& error : disk_scan.errors) error.last = now();
      return disk_scan;
    });
    on<SpecList>([this](const SpecList&) -> Result<Scan> { return Scan{.specs = specs}; });
    on<LeaseScan>([this](const LeaseScan&) -> Result<Leases> { return leases; });
    add("web");
    run("web", 50min);
    if (!once) run_for(10s);
  }

  void add(const std::string& name, const std::string& container = "", const std::string& fields = "",
           const std::string& image = "busybox") {
    const std::string manifest =
        cat("{metadata: {name: ", name, ", uid: u-", name, "}, spec: {containers: [{name: app, ",
            "image: ", image, ", ", container, "}], ", fields, "}}");
    specs.merge(parse_pod(*parse_yaml(manifest), {}).specs);
    specs["u-" + name].bound_at = now();
    view.pods["u-" + name] = {"default/" + name};
  }

  // Leaves what the kubelet leaves on its way to the stage.
  void reach(const std::string& name, PodStage stage) {
    const std::string uid = "u-" + name;
    if (stage < volumes) return;
    PodFolders& folders = disk_scan.folders[uid] = {"default/" + name, now()};
    if (stage >= sandbox) folders.logs_made = now();
    if (stage >= image) inventory().sandboxes.push_back({uid, "default/" + name, uid, true, wall()});
    if (stage >= create) folders.containers["app"] = now();
    if (stage < start) return;
    inventory().containers.push_back({.id = "c-" + name,
                                      .name = "app",
                                      .pod_uid = uid,
                                      .state = ContainerState::created,
                                      .created = wall()});
  }

  void run(const std::string& name, Duration ago = 0s) {
    reach(name, start);
    inventory().containers.back().state = ContainerState::running;
    inventory().containers.back().created = inventory().sandboxes.back().created = wall() - ago;
    specs["u-" + name].running = true;
  }

  void fail(const std::string& name, PodStage stage, const std::string& text,
            const std::string& reason = "") {
    reach(name, stage);
    if (stage >= start) inventory().containers.back().state = ContainerState::exited;
    disk_scan.errors.push_back(
        {"default/" + name, "u-" + name, stage, stage >= image ? "app" : "", reason, text, now(), now()});
  }

  Inventory& inventory() { return view.runtimes[0].inventory; }
  Finding finding(const Reason& reason = PodsCannotStart) const {
    const auto found = std::ranges::find(report().findings, reason, &Finding::reason);
    return found == report().findings.end() ? Finding{} : *found;
  }

  NodeView& view = Neighbours::view;
  Scan disk_scan;
  std::map<std::string, Spec> specs;
  Leases leases;
};

TEST(Starts, OnePlainPodThatFailsAtAnyStageOfTheNodeIsEnough) {
  for (const PodStage stage : {setup, volumes, sandbox, network, image, config, create, start}) {
    SCOPED_TRACE(static_cast<int>(stage));
    Node node;
    node.add("new");
    const std::string text =
        stage == image ? "write /var/lib/containerd/x: odd" : "write /var/lib/kubelet/x: odd";
    node.fail("new", stage, text, stage == volumes ? "MountVolume.SetUp" : "");
    node.run_for(115s);
    EXPECT_THAT(node.reasons(), IsEmpty());
    node.run_for(35s);
    EXPECT_THAT(node.finding().cause, HasSubstr(text));
    EXPECT_THAT(node.finding().remedy, HasSubstr("the journal of kubelet.service"));

    node.view.pods.erase("u-new");
    node.run_for(15s);
    EXPECT_THAT(node.reasons(), IsEmpty());
    EXPECT_THAT(node.repairs(), IsEmpty());
  }
}

TEST(Starts, ASilentHangCountsExceptInAPull) {
  for (const PodStage stage : {admission, sandbox, image, create, start}) {
    SCOPED_TRACE(static_cast<int>(stage));
    Node node;
    node.add("new");
    node.reach("new", stage);
    node.run_for(150s);
    EXPECT_EQ(node.reasons().size(), stage == image ? 0 : 1);
    node.run_for(4min);
    EXPECT_THAT(node.reasons(), ElementsAre(stage == image ? PodStuckCreating : PodsCannotStart));
  }
}

TEST(Starts, PodsThatFailAlikeForWhatTheyAskForSayNothingAboutTheNode) {
  Node node;
  for (const std::string name : {"one", "two", "three"}) {
    node.add("memory-" + name, cat("resources: {limits: {memory: ", name.size(), "Mi}}"));
    node.fail("memory-" + name, sandbox, "init was killed");
    node.add("field-" + name, "", "notInventedYet: " + name);
    node.fail("field-" + name, sandbox, "refused");
    node.add("command-" + name, "command: [/nope]", "", name);
    node.fail("command-" + name, start, R"(exec: "/nope": no such file)");
    node.add("image-" + name, "", "", "broken");
    node.fail("image-" + name, create, "no command specified");
    node.add("tag-" + name, "", "", name);
    node.fail("tag-" + name, image, name + ": not found", "ErrImagePull");
    node.add("secret-" + name, "", "volumes: [{name: s, secret: {secretName: nope}}]");
    node.fail("secret-" + name, volumes, R"x(pod (UID: "u") : secret "nope" not found)x",
              "MountVolume.SetUp");
    node.add("hook-" + name);
    node.fail("hook-" + name, hook, "exited with 1");
  }
  node.run_for(20min);
  EXPECT_THAT(node.incidents(), IsEmpty());
  EXPECT_THAT(node.reasons(), Contains(PodStuckCreating));
  EXPECT_LE(node.count(SpecList::kind), 5);
}

TEST(Starts, TheCommandOfAFailedHookIsNotQuoted) {
  Node node;
  node.add("db");
  node.fail("db", hook, "Exec lifecycle hook ([mysql -phunter2]) for Container failed", "PostStartHookError");
  node.run_for(6min);
  EXPECT_EQ(node.finding(PodStuckCreating).cause, "the hook failed: PostStartHookError");
}

TEST(Starts, PodsThatAskForDifferentThingsAndFailAlikeDo) {
  Node node;
  node.add("one", "", "runtimeClassName: other");
  node.fail("one", sandbox, "sandbox 12ab of one: odd");
  node.run_for(3min);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.add("two", "resources: {limits: {memory: 8Mi}}");
  node.fail("two", sandbox, "sandbox 34cd of two: odd");
  node.run_for(110s);
  EXPECT_THAT(node.reasons(), Not(Contains(PodsCannotStart)));
  node.run_for(40s);
  EXPECT_THAT(node.finding().affected_pod_uids, ElementsAre("u-one", "u-two"));
}

TEST(Starts, ARegistryIsDownOnlyIfAnImageThatExistsFailsToo) {
  Node node;
  for (const std::string name : {"typo", "slip", "busybox"}) {
    EXPECT_THAT(node.reasons(), Not(Contains(PodsCannotStart)));
    node.add(name, "", "", name);
    node.fail(name, image, cat("pull ", name, ": dial tcp: refused"), "ErrImagePull");
    node.run_for(3min);
  }
  EXPECT_THAT(node.reasons(), Contains(PodsCannotStart));
}

TEST(Starts, SeveralImagesCountOnlyIfTheirRegistryHasServedTheNode) {
  for (const std::string registry : {"typo.example", "good.example"}) {
    Node node;
    node.specs["u-web"].containers[0].pulled_as = "good.example/web@sha256:12";
    for (const std::string name : {"one", "two", "three"}) {
      node.add(name, "", "", cat(registry, '/', name));
      node.fail(name, image, "dial tcp: no such host", "ErrImagePull");
    }
    node.run_for(3min);
    EXPECT_EQ(node.incidents().size(), registry == "good.example" ? 1 : 0);
  }
}

TEST(Starts, NoneOfTheseWorkloadsIsTheNodesFault) {
  struct Workload {
    std::string fields;
    std::string image;
    PodStage stage;
    std::string error;
    std::string reason{};
  };
  const std::string claim = "volumes: [{name: v, persistentVolumeClaim: {claimName: data-N}}]";
  for (const Workload& workload : std::vector<Workload>{
           {"", "busybox", start, R"(unable to start container process: exec: "-x": not in $PATH)"},
           {"", "busybox", start, "OCI runtime create failed: executable file `-x` not found in $PATH"},
           {"", "busybox", start, "OCI runtime create failed: the path `/x` exists but it is not executable"},
           {"", "\"app:N\"", create, "no command specified"},
           {"", "N.example/app", image, "pull QPS exceeded", "ErrImagePull"},
           {"securityContext: {runAsGroup: 5}", "busybox", sandbox, "group is specified without user"},
           {claim, "busybox", volumes, "bad option", "MountVolume.SetUp"},
           {claim, "busybox", config, "stat /var/lib/kubelet/pods/u/volumes/v: stale file handle"},
           {claim, "busybox", create, "stat /var/lib/kubelet/pods/u/volumes/v: stale file handle"}}) {
    SCOPED_TRACE(workload.error);
    Node node;
    for (const char number : {'0', '1', '2'}) {
      Workload replica = workload;
      std::ranges::replace(replica.image, 'N', number);
      if (replica.fields == claim) replica.fields[claim.rfind('N')] = number;
      node.add(cat("db-", number), "", replica.fields, replica.image);
      node.fail(cat("db-", number), workload.stage, workload.error, workload.reason);
    }
    node.run_for(6min);
    EXPECT_THAT(node.incidents(), IsEmpty());
    EXPECT_THAT(node.reasons(), Contains(PodStuckCreating));
  }
}

TEST(Starts, AReplicaWithoutASpecIsNotUnrelatedToOneWithIt) {
  Node node;
  node.add("app-5d8f7-x2x4z", "", "runtimeClassName: other");
  node.fail("app-5d8f7-x2x4z", sandbox, "odd");
  node.run_for(2min);
  node.view.pods_current = false;
  node.fail("app-6c9b8-b7n9q", sandbox, "odd");
  node.run_for(5min);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(Starts, ANetworkPluginMayNeedTheApiServer) {
  Node node;
  node.add("new");
  node.fail("new", network, R"(Get "https://api/apis": connection refused)");
  node.view.pods_current = false;
  node.run_for(5min);
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.view.pods_current = true;
  node.run_for(200s);
  EXPECT_THAT(node.reasons(), Contains(PodsCannotStart));
}

TEST(Starts, AJobThatEndsWhileListsFailIsNotWaiting) {
  Node node;
  node.run_for(7min);
  node.on<SpecList>([](const SpecList&) -> Result<Scan> { return Error{ErrorKind::failed, "HTTP 429"}; });
  node.inventory().sandboxes[0].ready = false;
  node.inventory().containers[0].state = ContainerState::exited;
  node.run_for(4min);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(Starts, ASuccessEndsTheFindingAndOnePodThatWasOvertakenDoesNotRaiseItAgain) {
  Node node;
  node.leases = {"/leases", 13, 12};
  node.add("new");
  node.fail("new", network, "no IP addresses available");
  node.run_for(150s);
  EXPECT_THAT(node.finding().cause, HasSubstr("12 of the 13 leases in /leases belong to no sandbox"));
  node.add("other");
  node.run("other");
  node.run_for(15s);
  EXPECT_THAT(node.reasons(), IsEmpty());
  node.run_for(10min);
  EXPECT_THAT(node.reasons(), ElementsAre(PodStuckCreating));
}

TEST(Starts, ABurstGetsMoreTime) {
  Node node;
  for (int number = 0; number < 100; ++number) {
    node.add(cat("p", number));
    node.reach(cat("p", number), sandbox);
  }
  node.run_for(4min);
  for (int number = 0; number < 100; ++number) {
    node.run(cat("p", number), 4min);
    node.run_for(2s);
  }
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(Starts, WithoutTheApiServerVolumesAreExcusedAndSandboxesAreNot) {
  Node node;
  node.add("token");
  node.fail("token", volumes, "failed to fetch token: refused", "MountVolume.SetUp");
  node.run_for(1min);
  node.view.pods_current = false;
  node.run_for(5min);
  EXPECT_THAT(node.incidents(), IsEmpty());
  for (const std::string name : {"app-5d8f7-x2x4z", "app-5d8f7-b7n9q"}) node.fail(name, sandbox, "odd");
  node.run_for(5min);
  EXPECT_THAT(node.incidents(), IsEmpty());
  node.fail("other", sandbox, "odd");
  node.run_for(150s);
  EXPECT_THAT(node.reasons(), Contains(PodsCannotStart));
}

TEST(Starts, ADeletedPodDoesNotComeBackWhenTheApiServerGoes) {
  Node node;
  node.add("new");
  node.fail("new", network, "odd");
  node.run_for(3min);
  node.view.pods.erase("u-new");
  node.run_for(15s);
  node.view.pods_current = false;
  node.run_for(6min);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST(Starts, AJoiningNodeAndAStoppedKubeletAreNotBroken) {
  Node node;
  node.view.runtimes[0].network_problem = "no CNI configuration";
  node.add("new");
  node.run_for(10min);
  node.view.runtimes[0].network_problem = "";
  node.view.kubelet.value().process = {};
  node.run_for(10min);
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(Starts, AreTheVictimOfAKnownCause) {
  Node node;
  node.add("new");
  node.reach("new", sandbox);
  Neighbours::findings.push_back(make_finding(reasons::CniHung, "cni/1", "bridge hangs", "mend it"));
  Neighbours::findings.back().pod_uid = "u-new";
  node.run_for(3min);
  EXPECT_EQ(node.finding().cause_subject, "cni/1");
  EXPECT_THAT(node.finding().cause, HasSubstr("bridge hangs"));
  EXPECT_EQ(node.incidents().size(), 1);
}

TEST(Starts, CheckTakesTheTimesFromTheEvidence) {
  Node node(true);
  node.add("new");
  node.fail("new", sandbox, "odd");
  node.disk_scan.errors[0].first -= 3min;
  EXPECT_LT(node.run_until_settled(), 1s);
  EXPECT_THAT(node.reasons(), ElementsAre(PodsCannotStart));
}

TEST(Starts, CostAnIdleNodeOneScanAMinute) {
  Node node;
  node.run_for(1h);
  EXPECT_LE(node.count(PodScan::kind), 66);
  EXPECT_EQ(node.count(SpecList::kind), 1);
}

}  // namespace
}  // namespace watchdog::starts
