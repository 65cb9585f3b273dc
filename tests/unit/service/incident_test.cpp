#include <gmock/gmock.h>

#include "../sim/simulation.h"
#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/pods/reasons.h"
#include "checks/tasks/reasons.h"
#include "engine/repairs.h"
#include "remediation/requests.h"

namespace watchdog {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

std::vector<Finding> findings;

class ScriptedCheck : public Check {
 public:
  CheckInfo info() const override { return checks::list; }
  void advance(Context& context) override { context.node.discovered = true; }
  void report(const Context& /*context*/, Report& report) const override {
    for (const CheckInfo& check : all_checks()) report.checks.push_back({check, "", Verdict::healthy});
    report.findings = findings;
  }
  bool settled(const Context& /*context*/) const override { return true; }
};

Finding hung_plugin(const std::string& sandbox, const std::string& pod = "web") {
  Finding finding = make_finding(reasons::CniHung, "cni/" + sandbox, "it hangs", "");
  finding.pod = "default/" + pod;
  finding.pod_uid = pod;
  finding.container = sandbox;
  finding.proposals = {propose_kill({42, 1})};
  finding.goal = Goal::pod_ends;
  return finding;
}

Finding outage() {
  return make_finding(reasons::RuntimeUnresponsive, "daemon/containerd", "it is frozen", "");
}

Finding stuck_pod(int number, const std::string& cause_subject) {
  Finding finding = make_finding(reasons::PodStuckTerminating, cat("pod/", number), "it is stuck", "");
  finding.pod = cat("default/", number);
  finding.cause_subject = cause_subject;
  return finding;
}

class Incidents : public testing::Test {
 protected:
  Incidents() {
    findings.clear();
    node.node().pods_current = true;
    node.node().pods["web"] = {"default/web", node.now()};
    node.on<KillRequest>([](const KillRequest&) {
      std::erase_if(findings, [](const Finding& it) { return it.reason == reasons::CniHung; });
      return ActionReply{};
    });
  }
  void run_with(std::vector<Finding> present, Duration length) {
    findings = std::move(present);
    node.run_for(length);
  }
  std::vector<Finding> drain_during_outage(int pods) {
    std::vector<Finding> all;
    all.reserve(static_cast<std::size_t>(pods) + 1);
    for (int number = 0; number < pods; ++number) all.push_back(stuck_pod(number, outage().subject));
    all.push_back(outage());
    return all;
  }

  Simulation node{{[](Modules& modules) { modules.checks.push_back(std::make_unique<ScriptedCheck>()); }}};
};

TEST_F(Incidents, AKillHasWorkedOnlyOnceThePodIsGone) {
  run_with({hung_plugin("a")}, 2min);
  EXPECT_THAT(node.repairs(), ElementsAre("kill"));
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::open);

  node.node().pods.clear();
  node.run_for(5s);
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::recovered);
  EXPECT_THAT(node.incidents().at(0).proof, HasSubstr("pod default/web is gone"));
}

TEST_F(Incidents, AFinalizerDoesNotKeepARepairFromHavingWorked) {
  node.node().pods["web"].released = true;
  run_with({hung_plugin("a")}, 1min);
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::recovered);
}

TEST_F(Incidents, AJobThatRanBetweenTwoListsHasStarted) {
  Finding finding = hung_plugin("a");
  finding.goal = Goal::pod_starts;
  run_with({finding}, 1min);
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::open);

  Runtime& runtime = node.node().runtimes.emplace_back();
  runtime.inventory.containers = {
      {.pod_uid = "web", .state = ContainerState::exited, .created = node.wall()}};
  node.run_for(5s);
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::recovered);
}

TEST_F(Incidents, RestartsForGhostsLeaveAFrozenDaemonItsBudget) {
  const auto with_restart = [](Finding finding) {
    finding.proposals = {propose_restart(Policy{}, "containerd.service", {42, 1})};
    return finding;
  };
  for (int number = 0; number < 5; ++number)
    run_with({with_restart(make_finding(reasons::GhostContainer, cat("ghost/", number), "", ""))}, 5min);
  EXPECT_EQ(node.count("restart"), 3U);
  run_with({with_restart(outage())}, 5s);
  EXPECT_EQ(node.count("restart"), 4U);
}

TEST_F(Incidents, ANotificationThatWaitsIsCalledOffByObserveMode) {
  node.set_policy("[Rule RuntimeUnresponsive]\nActions=notify");
  node.on<NotifyRequest>([](const NotifyRequest&) -> Result<ActionReply> {
    return Error{ErrorKind::unavailable, "the pager still runs"};
  });
  run_with({outage()}, 1min);
  node.set_policy("[Watchdog]\nMode=observe\n[Rule RuntimeUnresponsive]\nActions=notify");
  node.on<NotifyRequest>([](const NotifyRequest&) { return ActionReply{}; });
  node.run_for(1min);
  EXPECT_THAT(node.records(), ElementsAre("notify:held", "notify:observed"));
}

TEST_F(Incidents, ARepairWithNoOutcomeEscalates) {
  node.set_policy("[Rule CniHung]\nEscalate=start:pager.service");
  run_with({hung_plugin("a")}, 11min);
  EXPECT_THAT(node.repairs(), ElementsAre("kill", "start"));
  const Incident& incident = node.incidents().at(0);
  EXPECT_EQ(incident.outcome, Outcome::escalated);
  EXPECT_THAT(incident.escalation_cause, HasSubstr("pod default/web is still there"));
  EXPECT_TRUE(incident.ended);
}

TEST_F(Incidents, APodThatWaitsForSomethingHarmlessAfterARepairEscalatesNothing) {
  Finding wait = stuck_pod(1, "");
  wait.pod_uid = "web";
  wait.severity = Severity::warning;
  run_with({hung_plugin("a"), wait}, 20min);
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::open);
}

TEST_F(Incidents, AnOutcomeThatCannotBeSeenIsNeitherClaimedNorEscalated) {
  node.node().pods_current = false;
  run_with({hung_plugin("a")}, 11min);
  EXPECT_EQ(node.incidents().at(0).outcome, Outcome::cleared);
  EXPECT_THAT(node.incidents().at(0).proof, HasSubstr("cannot be told"));
}

TEST_F(Incidents, AFutileRepairIsNotRepeatedInLaterIncidentsOrAfterOurRestart) {
  for (int retry = 0; retry < 6; ++retry) {
    run_with({hung_plugin(cat("sandbox", retry))}, 12min);
    node.restart_watchdog();
    node.node().pods_current = true;
    node.node().pods["web"] = {"default/web", node.now()};
  }
  EXPECT_THAT(node.repairs(), ElementsAre("kill", "kill"));
  EXPECT_THAT(node.disk.incidents.back().escalation_cause, HasSubstr("did not help"));

  run_with({hung_plugin("other", "db")}, 1min);
  EXPECT_EQ(node.count("kill"), 3U) << "another pod is another subject";
}

TEST_F(Incidents, SeveralFaultsOfOnePodAreEachRepaired) {
  node.on<KillRequest>([](const KillRequest&) { return ActionReply{}; });
  run_with({hung_plugin("a"), hung_plugin("b"), hung_plugin("c")}, 10s);
  EXPECT_EQ(node.count("kill"), 3U);
}

TEST_F(Incidents, TheStepAfterAFutileRepairStillRuns) {
  node.set_policy("[Rule CniHung]\nActions=kill start:fix.service");
  node.on<KillRequest>([](const KillRequest&) { return ActionReply{}; });
  run_with({hung_plugin("a")}, 1h);
  EXPECT_THAT(node.repairs(), ElementsAre("kill", "start", "kill"));
}

TEST_F(Incidents, ADrainDuringAnOutageIsOneIncidentWithItsVictims) {
  run_with(drain_during_outage(150), 1min);
  run_with({stuck_pod(7, outage().subject)}, 1min);
  ASSERT_THAT(node.incidents(), SizeIs(1));
  EXPECT_FALSE(node.incidents()[0].ended) << "a victim is left";

  run_with({}, 1min);
  ASSERT_THAT(node.disk.incidents, SizeIs(1));
  const Incident& incident = node.disk.incidents[0];
  EXPECT_EQ(incident.diagnosis.reason, reasons::RuntimeUnresponsive);
  EXPECT_TRUE(incident.ended);
  EXPECT_EQ(incident.victim_count, 150U);
  EXPECT_EQ(incident.victims.at(0).pod, "default/0");
}

TEST_F(Incidents, TheVictimsOwnRuleRunsOnceAndInItsOwnTime) {
  node.set_policy("[Rule PodStuckTerminating]\nEscalate=start:pager.service");
  run_with(drain_during_outage(20), 9min);
  EXPECT_THAT(node.repairs(), IsEmpty());
  node.run_for(2min);
  EXPECT_THAT(node.repairs(), ElementsAre("start"));
  EXPECT_THAT(node.incidents(), SizeIs(2));
}

TEST_F(Incidents, AVictimWhoseCauseKeepsChangingStillEscalates) {
  node.set_policy("[Rule PodStuckTerminating]\nEscalate=start:pager.service");
  for (int minute = 0; minute < 11; ++minute) run_with({stuck_pod(1, cat("cause/", minute))}, 1min);
  EXPECT_THAT(node.repairs(), ElementsAre("start"));
}

TEST_F(Incidents, AFloodOfOneReasonDoesNotEvictAnother) {
  run_with({outage()}, 10s);
  std::vector<Finding> unexplained(150);
  for (std::size_t index = 0; index < unexplained.size(); ++index)
    unexplained[index] = stuck_pod(static_cast<int>(index), "");
  run_with(unexplained, 10s);
  run_with({}, 10min);
  ASSERT_THAT(node.incidents(), SizeIs(100));
  EXPECT_EQ(node.incidents()[0].diagnosis.reason, reasons::RuntimeUnresponsive);
}

}  // namespace
}  // namespace watchdog
