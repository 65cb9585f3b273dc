#include <gmock/gmock.h>

#include "../sim/simulation.h"
#include "base/text.h"
#include "checks/exec/keys.h"
#include "checks/exec/reasons.h"
#include "checks/exec/requests.h"
#include "checks/list/reasons.h"
#include "checks/list/unit.h"
#include "checks/list/versions.h"
#include "checks/tasks/reasons.h"
#include "engine/engine.h"

namespace watchdog::exec {
namespace {

using list::Versions;
using list::VersionsRequest;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const std::string everywhere = "[Exec canary]\nContainer=*\nCommand=/bin/true\n";

std::string id_of(char digit) {
  return std::string(64, digit);
}

// Stands in for the tasks check, with container `a` wedged.
void add_wedged_shim(Modules& modules) {
  class WedgedShim final : public Check {
    CheckInfo info() const override { return checks::tasks; }
    void advance(Context&) override {}
    bool settled(const Context&) const override { return true; }
    void report(const Context&, Report& report) const override {
      report.findings.push_back(make_finding(reasons::ShimUnresponsive, "shim/a", "wedged", "kill it"));
      report.findings.back().container = id_of('a');
    }
  };
  modules.checks.push_back(std::make_unique<WedgedShim>());
}

// containerd with four pods: default/web, default/db, shop/cart and shop/till, in containers a to d.
class ExecNode : public Simulation {
 public:
  explicit ExecNode(const std::string& policy, bool once = false,
                    std::vector<AddModule> modules = {add_exec_module})
      : Simulation(std::move(modules), policy, once) {
    node().discovered = true;
    node().runtimes.push_back({.name = "containerd",
                               .unit = "containerd.service",
                               .process = {100, 1},
                               .health = Health::answering,
                               .version = "1.6.20",
                               .listed_at = now()});
    containerd().own_main_process = true;
    add_pod('a', "default/web", "nginx", {{"tier", "front"}});
    add_pod('b', "default/db", "postgres", {{"tier", "back"}});
    add_pod('c', "shop/cart", "nginx-cart", {{"tier", "front"}, {"canary", ""}});
    add_pod('d', "shop/till", "app", {});
    versions.known.add_file(
        "runc 1.0.0-rc93 https://a.invalid it hangs\ncontainerd 1.7.14 https://a.invalid so does it", "f");

    on<RunRequest>([this](const RunRequest& request) -> Result<RunResult> {
      runs += request.container[0];
      last_run = request;
      const auto result = results_.find(request.container[0]);
      if (result == results_.end()) return RunResult{};
      if (result->second && result->second->ending == Ending::timed_out) reply_after(request.timeout);
      return result->second;
    });
    on<JournalRequest>([this](const JournalRequest&) -> Result<JournalErrors> {
      return JournalErrors{.errors = std::exchange(logged_, {})};
    });
    on<VersionsRequest>([this](const VersionsRequest&) -> Result<Versions> { return versions; });
    on<UnitProbe>([this](const UnitProbe&) -> Result<UnitState> {
      return UnitState{.load_state = "loaded",
                       .active_state = "active",
                       .sub_state = "running",
                       .kill_mode = kill_mode,
                       .main = containerd().process,
                       .other_processes = 4};
    });
  }

  Runtime& containerd() { return node().runtimes[0]; }
  void ends(std::string_view containers, const Result<RunResult>& result) {
    for (const char container : containers) results_.insert_or_assign(container, result);
  }
  void hangs(std::string_view containers) { ends(containers, RunResult{.ending = Ending::timed_out}); }
  void logs(int count, char container, bool from_kubelet) {
    for (int i = 0; i < count; ++i) logged_.push_back({1s, {from_kubelet, id_of(container), "late"}});
  }
  const Finding& finding() const { return report().findings.at(0); }
  CheckStatus status() const {
    for (const CheckStatus& status : report().checks) {
      if (status.runtime == "containerd") return status;
    }
    return {.detail = "missing"};
  }

  std::string runs;  // The first digit of each container that a command was run in.
  RunRequest last_run;
  Versions versions;
  std::string kill_mode = "process";

 private:
  void add_pod(char digit, const std::string& pod, const std::string& name,
               std::map<std::string, std::string> labels) {
    Inventory& inventory = containerd().inventory;
    inventory.sandboxes.push_back({.id = pod, .pod = pod, .ready = true, .labels = std::move(labels)});
    inventory.containers.push_back(
        {.id = id_of(digit), .sandbox_id = pod, .name = name, .pod = pod, .state = ContainerState::running});
  }

  std::map<char, Result<RunResult>> results_;
  std::vector<LoggedError> logged_;
};

// Every 3 s, an exec leaves a process in container `a`, which lives for `lifetime`.
struct LeakingNode : ExecNode {
  explicit LeakingNode(Duration lifetime, bool once = false, const std::string& policy = "")
      : ExecNode(policy, once) {
    on<LeftoverRequest>([this, lifetime](const LeftoverRequest& request) -> Result<LeftoverScan> {
      Leftovers found{.command = "curl", .runc_cpu = runs_execs ? now() - began : 0s};
      for (Time start = began; start <= std::min(now(), stopped); start += 3s) {
        if (now() - start > lifetime) continue;
        if (found.execs++ == 0) found.oldest = start;
        found.newest = start;
        found.added += start > request.since ? 1 : 0;
      }
      found.processes = found.execs;
      const auto processes = 300 + static_cast<std::size_t>(found.execs);
      if (processes < request.min_processes) return LeftoverScan{processes};
      ++full_scans;
      return LeftoverScan{processes, now(), {{id_of('a'), found}}};
    });
  }

  Time began = now();
  Time stopped = Time::max();
  bool runs_execs = true;
  int full_scans = 0;
};

TEST(Leftovers, ThatPileUpAreNamedUntilTheirNumberIsSteady) {
  LeakingNode node(forever);
  node.run_for(150s);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::ExecLeftovers));
  EXPECT_THAT(node.finding().message,
              testing::MatchesRegex("4. processes of \"curl\" .* nginx of pod default/web"));
  node.stopped = node.now();
  node.run_for(10min);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::ExecLeftovers));
  node.run_for(10min);
  EXPECT_THAT(node.reasons(), IsEmpty());
  EXPECT_THAT(node.incidents(), IsEmpty());
}

TEST(Leftovers, ThatEndByThemselvesAreNoPileAndAreNotScannedAgain) {
  for (const Duration lifetime : {Duration(45s), Duration(5min)}) {
    LeakingNode node(lifetime);
    node.began -= 1h;
    for (int minute = 0; minute < 30; ++minute) {
      node.run_for(1min);
      EXPECT_THAT(node.reasons(), IsEmpty());
    }
    EXPECT_EQ(node.full_scans, 1);
  }
}

TEST(Leftovers, OfTheWorkloadOrOfOurOwnCheckAreNotReported) {
  LeakingNode workload(forever);
  workload.runs_execs = false;
  workload.run_for(10min);
  EXPECT_THAT(workload.reasons(), IsEmpty());

  LeakingNode ours(forever, false, everywhere);
  ours.run_for(10min);
  EXPECT_THAT(ours.reasons(), IsEmpty());
}

TEST(Leftovers, AreFoundInOnePassWhereATimeoutWasLogged) {
  LeakingNode node(forever, true);
  node.began -= 5min;
  node.on<JournalRequest>([](const auto&) -> Result<JournalErrors> {
    return JournalErrors{{{1s, {true, id_of('a'), "timeout 1s exceeded"}}}};
  });
  node.run_until_settled();
  EXPECT_THAT(node.finding().cause, HasSubstr("time out"));
}

TEST(Exec, RunsNothingUnlessThePolicyAsks) {
  ExecNode node("");
  node.run_for(1h);
  EXPECT_EQ(node.runs, "");
  EXPECT_TRUE(node.status().idle);
}

TEST(Exec, SelectsByNameIdPodNamespaceAndLabel) {
  const std::map<std::string, std::string> cases{{"Container=nginx*", "ac"},
                                                 {"Container=app postgres", "bd"},
                                                 {"Container=bbbbbbbbbbbb", "b"},
                                                 {"Container=bbbb", ""},
                                                 {"Pod=web", "a"},
                                                 {"Pod=shop/*", "cd"},
                                                 {"Namespace=def*", "ab"},
                                                 {"Label=tier=front", "ac"},
                                                 {"Label=tier canary", "c"},
                                                 {"Container=nginx*\nNamespace=shop", "c"}};
  for (const auto& [selector, expected] : cases) {
    ExecNode node(cat("[Exec canary]\nCommand=true\n", selector));
    node.run_for(10s);
    EXPECT_EQ(node.runs, expected) << selector;
  }
}

TEST(Exec, RunsOnceAPeriodAndOnlyInRunningContainers) {
  ExecNode node(everywhere + "PeriodSec=1min");
  node.containerd().inventory.containers[1].state = ContainerState::paused;
  node.containerd().inventory.containers[2].state = ContainerState::exited;
  node.run_for(150s);
  EXPECT_EQ(node.runs, "adadad");
}

TEST(Exec, AStreakOfTimeoutsIsCriticalAndRepairsNothing) {
  ExecNode node(everywhere);
  node.hangs("b");
  node.run_for(50s);
  EXPECT_THAT(node.reasons(), IsEmpty());
  EXPECT_THAT(node.node().suspects, ElementsAre(id_of('b')));

  node.run_for(30s);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::ExecTimeout));
  EXPECT_EQ(node.finding().pod, "default/db");
  EXPECT_EQ(node.finding().container, id_of('b'));
  EXPECT_EQ(node.status().verdict, Verdict::unhealthy);

  node.run_for(1h);
  EXPECT_THAT(node.repairs(), IsEmpty());
  node.ends("b", RunResult{});
  node.run_for(40s);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST(Exec, AFailingCommandIsTheWorkloadsProblem) {
  ExecNode node(everywhere);
  node.ends("a", RunResult{.ending = Ending::failed, .detail = "exit code 3"});
  node.run_for(2min);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::ExecFailed));
  EXPECT_THAT(node.finding().message, HasSubstr("exit code 3"));
  EXPECT_EQ(node.status().verdict, Verdict::healthy);
}

TEST(Exec, AStreakSurvivesAChangeInHowItFails) {
  ExecNode node(everywhere);
  node.run_for(15s);  // Each run falls in the middle of one of the spans below.
  for (int round = 0; round < 4; ++round) {
    node.hangs("a");
    node.run_for(30s);
    node.ends("a", RunResult{.ending = Ending::failed});
    node.run_for(30s);
  }
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::ExecTimeout));
}

TEST(Exec, TimeoutsInManyContainersAreOneIncidentThatEscalates) {
  ExecNode node(everywhere + "[Check exec]\nMaxConcurrent=1");
  node.hangs("abcd");
  node.run_for(2min);
  ASSERT_EQ(node.incidents().size(), 1U);
  EXPECT_EQ(node.incidents()[0].outcome, Outcome::escalated);
  EXPECT_THAT(node.finding().message, HasSubstr("4 containers"));
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST(Exec, RestartsOnlyWhenThePolicyNamesItAndItStopsNoContainer) {
  for (const std::string kill_mode : {"process", "control-group"}) {
    ExecNode node(everywhere + "[Rule ExecTimeout]\nActions=restart");
    node.kill_mode = kill_mode;
    node.hangs("abcd");
    node.run_for(80s);
    EXPECT_THAT(node.records(), ElementsAre(kill_mode == "process" ? "restart:done" : "restart:held"));
  }
}

TEST(Exec, ACommandThatWaitsForCpuIsAWarningAndRestartsNothing) {
  ExecNode node(everywhere + "[Rule ExecTimeout]\nActions=restart");
  node.ends("abcd", RunResult{.ending = Ending::timed_out, .overload = "it waits for CPU"});
  node.run_for(1h);
  ASSERT_EQ(node.report().findings.size(), 4U);
  EXPECT_EQ(node.finding().severity, Severity::warning);
  EXPECT_THAT(node.finding().message, HasSubstr("waits for CPU"));
  EXPECT_THAT(node.incidents(), IsEmpty());

  node.hangs("abcd");
  node.run_for(2min);
  EXPECT_THAT(node.repairs(), Contains("restart")) << "a hang after the overload still counts";
}

TEST(Exec, AStarvedDaemonExplainsATimeout) {
  ExecNode node(everywhere);
  node.node().shortages["containerd"] = "containerd waits for memory";
  node.hangs("a");
  node.run_for(10min);
  EXPECT_EQ(node.finding().severity, Severity::warning);
  EXPECT_THAT(node.finding().message, HasSubstr("containerd waits for memory"));
}

TEST(Exec, NoFindingQuotesTheCommandOrItsOutput) {
  ExecNode node("[Exec login]\nContainer=*\nCommand=login hunter2");
  node.ends("a", RunResult{.ending = Ending::failed, .detail = "exit code 1", .output = "hunter2 is wrong"});
  node.ends("b", RunResult{.ending = Ending::timed_out, .output = "trying hunter2"});
  node.ends("c", RunResult{.ending = Ending::unreachable});
  node.run_for(2min);
  ASSERT_EQ(node.report().findings.size(), 3U);
  for (const Finding& finding : node.report().findings) {
    EXPECT_THAT(finding.message, HasSubstr("exec check login"));
    EXPECT_THAT(finding.message + finding.cause + join(finding.evidence, " "), Not(HasSubstr("hunter2")));
  }
  EXPECT_EQ(cause_without_command("exec [login hunter2]: Permission denied"), "permission denied");
  EXPECT_THAT(std::string(cause_without_command("cannot run [login hunter2]")), Not(HasSubstr("hunter2")));
}

TEST(Exec, ASectionThatMatchesNothingIsAGap) {
  ExecNode node(everywhere + "[Exec late]\nPod=mail\nCommand=true");
  node.containerd().listed_at.reset();
  node.run_for(10s);
  EXPECT_THAT(node.report().gaps, IsEmpty()) << "nothing is known before the first list";

  node.containerd().listed_at = node.now();
  node.run_for(10s);
  ASSERT_EQ(node.report().gaps.size(), 1U);
  EXPECT_EQ(node.report().gaps[0].message, "[Exec late] matches no running container");

  node.containerd().inventory.containers[0].pod = "default/mail";
  node.run_for(10s);
  EXPECT_THAT(node.report().gaps, IsEmpty());
}

TEST(Exec, ANewLabelIsUnmatchedOnlyAfterTheNextList) {
  ExecNode node("");
  node.containerd().listed_at = node.now();
  node.run_for(1s);
  node.set_policy("[Exec new]\nCommand=true\nLabel=team");
  node.run_for(3s);
  EXPECT_THAT(node.report().gaps, IsEmpty());

  node.containerd().listed_at = node.now();
  node.run_for(1s);
  EXPECT_EQ(node.report().gaps.size(), 1U);
}

TEST(Exec, StaysOutOfAWedgedContainerAndOfARuntimeThatDoesNotAnswer) {
  ExecNode node(everywhere, false, {add_exec_module, add_wedged_shim});
  node.containerd().health = Health::failing;
  node.run_for(1min);
  EXPECT_EQ(node.runs, "");
  EXPECT_EQ(node.status().verdict, Verdict::unknown);

  node.containerd().health = Health::answering;
  node.run_for(10s);
  EXPECT_EQ(node.runs, "bcd");
}

TEST(Exec, AProbeThatCouldNotRunIsUnknown) {
  ExecNode node(everywhere);
  node.ends("abcd", Error{ErrorKind::local, "too many open files"});
  node.run_for(5min);
  EXPECT_THAT(node.reasons(), IsEmpty());
  EXPECT_EQ(node.status().verdict, Verdict::unknown);
  EXPECT_THAT(node.status().detail, HasSubstr("too many open files"));
}

TEST(Exec, StopsWhereItCannotCleanUpUntilTheCommandChanges) {
  ExecNode node("[Exec canary]\nPod=web\nCommand=hang");
  node.ends("a", RunResult{.ending = Ending::timed_out, .leak = "it is in a VM"});
  node.run_for(1h);
  EXPECT_EQ(node.runs, "a");
  EXPECT_THAT(node.finding().message,
              HasSubstr("is stopped in container nginx of pod default/web: it is in a VM"));

  node.ends("a", RunResult{});
  node.set_policy("[Exec canary]\nPod=web\nCommand=true");
  node.run_for(10s);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST(Exec, StopsBeforeZombiesPileUp) {
  ExecNode node("[Exec canary]\nPod=web\nCommand=hang");
  node.ends("a", RunResult{.ending = Ending::timed_out, .killed = 10, .zombies = 10});
  node.run_for(1h);
  EXPECT_EQ(node.runs.size(), 10U);
  EXPECT_THAT(node.finding().message, HasSubstr("does not reap"));
}

TEST(Exec, GoesStraightToDockerForContainersOfCriDockerd) {
  ExecNode node(everywhere);
  Runtime docker = node.containerd();
  docker.name = "docker";
  docker.endpoint.kind = RuntimeKind::docker;
  node.containerd().endpoint.kind = RuntimeKind::cri_dockerd;
  node.containerd().depends_on = "docker";
  node.node().runtimes.push_back(docker);
  node.run_for(10s);
  EXPECT_EQ(node.runs, "abcd");
  EXPECT_EQ(node.last_run.endpoint.kind, RuntimeKind::docker);
}

TEST(ExecOnce, OneMissIsAFindingAndTheTimeoutIsCapped) {
  ExecNode node(everywhere + "TimeoutSec=1min", true);
  node.hangs("a");
  EXPECT_LE(node.run_until_settled(), 6s);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::ExecTimeout));
}

TEST(ExecOnce, StartsNothingThatItCouldNotCleanUp) {
  std::string policy;
  for (const char* name : {"one", "two", "three"})
    policy += cat("[Exec ", name, "]\nPod=web\nCommand=hang\n");
  ExecNode node(policy, true);
  node.hangs("a");
  EXPECT_LE(node.run_until_settled(), 12s);
  EXPECT_EQ(node.runs, "aa");
  EXPECT_THAT(node.status().detail, HasSubstr("no time was left"));
}

TEST(ExecOnce, TakesWhatPeopleTypeAndSaysWhenNothingMatches) {
  for (const auto& [typed, expected] :
       std::map<std::string, std::string>{{"postgres", "b"}, {"till", "d"}, {"cccc", "c"}, {"nope", ""}}) {
    ExecNode node("", true);
    Policy policy;
    policy.set(keys::container, {.words = {typed}, .origin = "--exec"}, "command-line");
    policy.set(keys::command, {.words = {"true"}, .origin = "--exec"}, "command-line");
    node.engine().set_policy(policy);
    node.run_until_settled();
    EXPECT_EQ(node.runs, expected);
    EXPECT_EQ(node.status().verdict, expected.empty() ? Verdict::unknown : Verdict::healthy);
  }
}

TEST(ExecErrorRate, CountsAnErrorOnceNamesItsPodsAndClearsWithTheWindow) {
  ExecNode node("");
  node.logs(6, 'a', true);
  node.logs(6, 'a', false);
  node.run_for(30s);
  EXPECT_THAT(node.reasons(), IsEmpty());

  node.logs(4, 'c', true);
  node.run_for(1min);
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::ExecErrorRate));
  EXPECT_THAT(node.finding().message, HasSubstr("default/web (6), shop/cart (4)"));
  EXPECT_EQ(node.finding().severity, Severity::warning);

  node.run_for(11min);
  EXPECT_THAT(node.reasons(), IsEmpty());
  EXPECT_THAT(node.repairs(), IsEmpty());
}

TEST(ExecErrorRate, DoesNotCountOurOwnExecs) {
  ExecNode node(everywhere);
  node.logs(50, 'a', false);
  node.run_for(2min);
  EXPECT_THAT(node.reasons(), Not(Contains(reasons::ExecErrorRate)));
}

TEST(KnownBadVersion, WarnsOnceForEachProgramAndNoticesAnUpgrade) {
  ExecNode node("", false, {list::add_version_check});
  node.versions.oci_runtimes = {{"containerd", "runc", "1.0.0-rc93", "/usr/bin/runc"},
                                {"docker", "runc", "1.0.0-rc93", "/usr/bin/runc"}};
  node.containerd().version = "v1.7.14";
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::KnownBadVersion, reasons::KnownBadVersion));
  EXPECT_THAT(node.finding().remedy, HasSubstr("https://a.invalid"));

  node.versions.oci_runtimes = {{"containerd", "runc", "1.1.5", "/usr/bin/runc"}};
  node.containerd().version = "v1.7.15";
  node.containerd().process = {200, 2};
  node.run_for(5s);
  EXPECT_THAT(node.reasons(), IsEmpty());
  EXPECT_THAT(node.repairs(), IsEmpty());
}

}  // namespace
}  // namespace watchdog::exec
