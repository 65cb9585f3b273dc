#include "remediation/prediction.h"

#include <gmock/gmock.h>

#include "checks/list/reasons.h"
#include "engine/engine.h"
#include "engine/repairs.h"
#include "fake_node.h"
#include "outputs/json_view.h"
#include "outputs/summary.h"

namespace watchdog {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string observe = "[Watchdog]\nMode=observe\n";
const std::string rule = "[Rule RuntimeUnresponsive]\n";

Prediction predict_first(FakeNode& node, const State& state) {
  return predict(node.report().findings.at(0), node.engine().current_policy(), state, node.node(),
                 node.now());
}

void freeze_twice(FakeNode& node) {
  for (int round = 0; round < 2; ++round) {
    node.run_for(2min);
    node.freeze(node.containerd, 1min);
  }
  node.run_for(2min);
}

std::string summary_of(const FakeNode& node) {
  return summary_json(incidents_json(node.incidents()))["reasons"].dump();
}

TEST(Prediction, IsWhatTheServiceThenDoes) {
  struct Case {
    std::string policy, kill_mode, would, record, remedy;
  };
  for (const Case& it : std::vector<Case>{
           {"", "process", "restart", "restart:done", ""},
           {"", "control-group", "hold", "restart:held", "DisruptiveAfterSec="},
           {rule + "DisruptiveAfterSec=0", "control-group", "restart", "restart:done", ""},
           {rule + "Budget=0/1h", "process", "hold", "restart:held", "raise Budget="},
           {rule + "Mode=observe", "process", "observe", "restart:observed", "Mode=repair in [Rule"},
           {observe, "process", "observe", "restart:observed", "Mode=repair in [Watchdog]"},
           {observe, "control-group", "hold", "restart:held", "DisruptiveAfterSec="},
           {rule + "Actions=dump", "process", "nothing", "dump:done", "add restart to Actions="}}) {
    SCOPED_TRACE(it.policy + " " + it.kill_mode);
    FakeNode once(it.policy, true);
    FakeNode service(it.policy);
    service.containerd.unit.kill_mode = once.containerd.unit.kill_mode = it.kill_mode;
    once.freeze(once.containerd);
    once.run_until_settled();
    const Prediction prediction = predict_first(once, {});
    EXPECT_EQ(prediction.would, it.would);
    EXPECT_THAT(prediction.remedy, HasSubstr(it.remedy));

    service.run_for(1min);
    service.freeze(service.containerd);
    service.run_for(2min);
    EXPECT_EQ(service.records().back(), it.record);
  }
}

TEST(Prediction, HonoursTheSavedPauseAndOnlyTheBudgetsOfItsMode) {
  FakeNode node(rule + "Budget=1/1h", true);
  node.freeze(node.containerd);
  node.run_until_settled();
  const BudgetUses spent{{"restart/containerd.service", {node.now() - 10min}}};
  EXPECT_EQ(describe(predict_first(node, {.spent = spent})),
            "would hold, because its budget of 1 in 1h is spent");
  EXPECT_THAT(predict_first(node, {.spent = spent}).remedy, HasSubstr("wait 50m"));
  EXPECT_EQ(describe(predict_first(node, {.spent_observing = spent})), "would restart containerd.service");
  EXPECT_THAT(predict_first(node, {.paused_until = node.now() + 1s}).remedy, HasSubstr("resume"));
  EXPECT_EQ(predict_first(node, {.paused_until = node.now()}).would, "restart");
}

TEST(Prediction, AStartThatTakesTooLongGetsNoRestart) {
  FakeNode node;
  node.run_for(1min);
  node.containerd.start_takes = 1h;
  node.start_anew(node.containerd);
  node.run_for(10min);
  EXPECT_EQ(describe(predict_first(node, {})),
            "would do nothing, because its start has outlasted StartAllowanceSec");
}

TEST(Observing, SpendsItsOwnBudgetsAndCountsAsRepairModeDoes) {
  FakeNode repairing(rule + "Budget=1/1h");
  freeze_twice(repairing);
  EXPECT_THAT(repairing.records(), ElementsAre("dump:done", "restart:done", "dump:done", "restart:held"));
  EXPECT_THAT(summary_of(repairing),
              HasSubstr(R"("repaired":1,"would_repair":0,"held":1,"would_hold":0,"paged":0,"would_page":1)"));

  FakeNode node(observe + rule + "Budget=1/1h");
  freeze_twice(node);
  ASSERT_THAT(node.records(),
              ElementsAre("dump:observed", "restart:observed", "dump:observed", "restart:held"));
  EXPECT_EQ(node.incidents()[0].actions[1].detail, "would restart containerd.service");
  EXPECT_EQ(node.incidents()[1].actions[1].detail, "would hold, because its budget of 1 in 1h is spent");
  EXPECT_THAT(summary_of(node),
              HasSubstr(R"("repaired":0,"would_repair":1,"held":0,"would_hold":1,"paged":0,"would_page":1)"));
  EXPECT_THAT(node.disk.spent, IsEmpty());

  node.set_policy(rule + "Budget=1/1h");
  node.freeze(node.containerd);
  node.run_for(2min);
  EXPECT_EQ(node.containerd.restarts, 1);
}

TEST(Observing, ALastingFaultIsPredictedOnceAndWouldPageNobody) {
  FakeNode node(observe + rule + "Actions=dump restart reboot\nEscalate=reboot");
  node.run_for(1min);
  node.freeze(node.containerd);
  node.run_for(5min);
  node.restart_watchdog();
  node.run_for(12min);
  EXPECT_THAT(node.records(), ElementsAre("dump:observed", "restart:observed", "reboot:observed"));
  EXPECT_EQ(node.incidents().at(0).actions.back().detail, "would reboot, if the repair did not help");
  ASSERT_EQ(node.disk.spent_observing.size(), 1U);
  EXPECT_EQ(node.disk.spent_observing["restart/containerd.service"].size(), 1U);
  EXPECT_THAT(summary_of(node), HasSubstr(R"("would_page":0)"));
}

TEST(Observing, WhenItEndsTheRepairComesFirstAndTheEscalationStillRuns) {
  const std::string policy = rule + "Escalate=start:pager.service reboot\nEscalateAfterSec=2min\n";
  FakeNode node(observe + policy);
  node.run_for(1min);
  node.freeze(node.containerd);
  node.run_for(3min);
  ASSERT_EQ(node.records().back(), "reboot:observed");
  node.node().shortages["containerd"] = "it waits for CPU";
  node.set_policy(policy);
  node.run_for(1min);
  EXPECT_THAT(node.outcomes(), ElementsAre(Outcome::open));
  EXPECT_THAT(node.repairs(), IsEmpty());
  node.run_for(3min);
  EXPECT_THAT(node.repairs(), ElementsAre("start", "reboot"));
}

TEST(Observing, DumpsWithoutASignalUntilRepairsAreAllowed) {
  FakeNode node(observe);
  std::vector<GoroutineDump> asked;
  node.on<DumpRequest>([&asked](const DumpRequest& request) {
    asked.push_back(request.goroutines);
    return ActionReply{"saved"};
  });
  node.run_for(1min);
  node.freeze(node.containerd);
  node.run_for(5min);
  node.set_policy("");
  node.run_for(1min);
  EXPECT_THAT(asked, ElementsAre(GoroutineDump::none, GoroutineDump::containerd));
}

TEST(Summary, CountsPagesAndLeavesDrillsOut) {
  FakeNode node(rule + "Budget=0/1h\nEscalate=start:pager.service");
  freeze_twice(node);
  std::vector<Incident> incidents = node.incidents();
  incidents.at(0).drill = true;
  EXPECT_THAT(
      summary_json(incidents_json(incidents)).dump(),
      HasSubstr(
          R"("incidents":1,"repaired":0,"would_repair":0,"held":1,"would_hold":0,"paged":1,"would_page":0)"));
}

}  // namespace
}  // namespace watchdog
