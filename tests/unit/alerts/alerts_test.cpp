#include "remediation/alerts.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>

#include "../sim/simulation.h"
#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/pods/reasons.h"
#include "checks/tasks/reasons.h"
#include "engine/engine.h"
#include "engine/repairs.h"
#include "policy/load.h"
#include "store/state_codec.h"

namespace watchdog {
namespace {

using alerts::SendRequest;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

constexpr const char* pager = "[Alert pager]\nCommand=/bin/page\n";
constexpr const char* all_events = "[Alert pager]\nCommand=/bin/page\nOn=opened escalated ended\n";

std::vector<Finding> findings;

class ScriptedCheck : public Check {
 public:
  CheckInfo info() const override { return checks::list; }
  void advance(Context& /*context*/) override {}
  void report(const Context& /*context*/, Report& report) const override {
    for (const CheckInfo& check : all_checks()) report.checks.push_back({check, "", Verdict::healthy});
    report.findings = findings;
  }
  bool settled(const Context& /*context*/) const override { return true; }
};

void add_scripted_check(Modules& modules) {
  modules.checks.push_back(std::make_unique<ScriptedCheck>());
}

Finding hopeless(const Reason& reason, const std::string& subject) {
  Finding finding = make_finding(reason, subject, "it is stuck", "");
  finding.escalate_now = "nothing can be done";
  return finding;
}

Finding outage() {
  return hopeless(reasons::RuntimeUnresponsive, "daemon/containerd");
}

std::vector<Finding> stuck_pods(int count) {
  std::vector<Finding> all;
  all.reserve(static_cast<std::size_t>(count));
  for (int number = 0; number < count; ++number)
    all.push_back(hopeless(reasons::PodStuckTerminating, cat("pod/", number)));
  return all;
}

class Alerts : public testing::Test {
 protected:
  Alerts() {
    findings.clear();
    node.on<SendRequest>([this](const SendRequest& request) -> Result<std::string> {
      if (request.alert == "slow") node.reply_after(1h);
      if (request.alert == "slow" || refuses(request)) return Error{ErrorKind::failed, "it exited with 7"};
      delivered.push_back(request);
      return request.node.empty() ? host_name : request.node;
    });
  }
  void run_with(std::vector<Finding> present, Duration length) {
    findings = std::move(present);
    node.run_for(length);
  }
  void set_receiver_up(bool up) {
    refuses = [up](const SendRequest&) { return !up; };
  }
  // As "escalated 1", with the incident's id.
  std::vector<std::string> heard() const {
    std::vector<std::string> events;
    events.reserve(delivered.size());
    for (const SendRequest& request : delivered)
      events.push_back(cat(name_of(request.event), " ", request.incident.id));
    return events;
  }
  std::vector<std::string> gaps() const {
    std::vector<std::string> all;
    all.reserve(node.report().gaps.size());
    for (const Gap& gap : node.report().gaps) all.push_back(cat(gap.kind, ": ", gap.message));
    return all;
  }

  Simulation node{{add_scripted_check}, pager};
  std::function<bool(const SendRequest&)> refuses = [](const SendRequest&) { return false; };
  std::vector<SendRequest> delivered;
  std::string host_name = "host";
};

TEST_F(Alerts, AnEscalationAndItsEndAreEachSentOnce) {
  run_with({outage()}, 1h);
  node.restart_watchdog();
  run_with({outage()}, 1h);
  run_with({}, 1h);
  ASSERT_THAT(heard(), ElementsAre("escalated 1", "ended 1"));
  EXPECT_EQ(delivered[0].incident.escalation_cause, "nothing can be done");
  EXPECT_EQ(delivered[0].mode, "repair");
  EXPECT_FALSE(delivered[0].test);
  EXPECT_EQ(node.disk.incidents.at(0).alerts.at(1).result, AlertResult::sent);
  EXPECT_TRUE(node.engine().is_calm());
}

TEST_F(Alerts, AnIncidentThatNeverEscalatedIsSentOnlyOnRequest) {
  const Finding brief = make_finding(reasons::RuntimeUnresponsive, "daemon/containerd", "", "");
  run_with({brief}, 10s);
  run_with({}, 1min);
  EXPECT_THAT(heard(), IsEmpty());

  node.set_policy(all_events);
  run_with({brief}, 10s);
  run_with({}, 1min);
  EXPECT_THAT(heard(), ElementsAre("opened 2", "ended 2"));
}

TEST_F(Alerts, EveryReasonIsSentInObserveModeToo) {
  node.set_policy(cat(pager, "[Watchdog]\nMode=observe\n"));
  for (const Reason& reason : all_reasons()) {
    if (reason.severity == Severity::critical) findings.push_back(hopeless(reason, std::string(reason.name)));
  }
  node.run_for(1min);
  ASSERT_THAT(delivered, SizeIs(findings.size()));
  EXPECT_EQ(delivered[0].mode, "observe");
}

TEST_F(Alerts, WhatWaitsOutlivesARebootAndArrivesInOrder) {
  node.set_policy(all_events);
  set_receiver_up(false);
  run_with({outage()}, 10min);
  run_with({}, 10min);
  EXPECT_THAT(gaps(), ElementsAre("alert-failing: the alert pager fails, with 3 waiting: it exited with 7"));
  EXPECT_LT(node.count("alert"), 30U);

  const Result<Snapshot> saved = decode_state(encode_state({node.disk, node.now()}, "one boot"), "the next");
  ASSERT_TRUE(saved);
  node.disk = saved->state;
  node.restart_watchdog();
  node.run_for(10s);
  EXPECT_THAT(gaps(), SizeIs(1));
  set_receiver_up(true);
  node.run_for(1min);
  EXPECT_THAT(heard(), ElementsAre("opened 1", "escalated 1", "ended 1"));
  EXPECT_THAT(gaps(), IsEmpty());
}

TEST_F(Alerts, AnIncidentKeepsTheKubeletsNameForTheNodeThroughAReboot) {
  node.node().kubelet = Kubelet{};
  node.node().kubelet->settings.node_name = "i-0123";
  set_receiver_up(false);
  run_with({outage()}, 1min);
  const Result<Snapshot> saved = decode_state(encode_state({node.disk, node.now()}, "one boot"), "the next");
  ASSERT_TRUE(saved);
  node.disk = saved->state;
  node.node().kubelet.reset();
  node.restart_watchdog();
  set_receiver_up(true);
  run_with({}, 1min);
  ASSERT_THAT(heard(), ElementsAre("escalated 1", "ended 1"));
  EXPECT_EQ(delivered[0].node, "i-0123");
  EXPECT_EQ(delivered[1].node, "i-0123");
}

TEST_F(Alerts, AnIncidentKeepsTheHostNameUnderWhichItWasSent) {
  run_with({outage()}, 1min);
  host_name = "renamed";
  run_with({}, 1min);
  ASSERT_THAT(delivered, SizeIs(2));
  EXPECT_EQ(delivered[1].node, "host");
}

TEST_F(Alerts, ANewSectionHearsNothingOfEarlierEvents) {
  node.set_policy("");
  run_with(stuck_pods(2), 1min);
  run_with({outage()}, 1min);
  node.set_policy(all_events);
  node.run_for(1min);
  node.restart_watchdog();
  node.run_for(1min);
  run_with({}, 1min);
  EXPECT_THAT(node.incidents(), SizeIs(3));
  EXPECT_THAT(heard(), IsEmpty());
}

TEST_F(Alerts, ARemovedSectionTakesItsQueueAlong) {
  set_receiver_up(false);
  run_with({outage()}, 1min);
  node.set_policy("");
  node.run_for(1min);
  EXPECT_THAT(gaps(), IsEmpty());
  set_receiver_up(true);
  node.set_policy(pager);
  run_with({}, 1h);
  EXPECT_THAT(heard(), IsEmpty());
}

TEST_F(Alerts, ASlowAlertDelaysNoRepairAndNoOtherAlert) {
  node.set_policy(cat(pager, "[Alert slow]\nCommand=/bin/sleep\nTimeoutSec=10min\n"));
  run_with({outage()}, 10s);
  Finding hung = make_finding(reasons::CniHung, "cni/1", "it hangs", "");
  hung.proposals = {propose_kill({42, 1})};
  run_with({hung}, 10s);
  EXPECT_THAT(node.repairs(), ElementsAre("kill"));
  EXPECT_THAT(heard(), ElementsAre("escalated 1", "ended 1"));
}

TEST_F(Alerts, AMessageThatAlwaysFailsHoldsUpNoOtherAndIsGivenUpAfterADay) {
  refuses = [](const SendRequest& request) { return request.incident.id == "1"; };
  run_with({outage()}, 10min);
  run_with(stuck_pods(1), 10s);
  run_with({}, 10s);
  EXPECT_THAT(heard(), ElementsAre("escalated 2", "ended 2"));
  node.jump_wall_clock(25h);
  node.run_for(20min);
  EXPECT_THAT(gaps(), IsEmpty());
  EXPECT_EQ(node.incidents().at(0).alerts.at(0).result, AlertResult::left_out);
}

TEST_F(Alerts, AStormIsBoundedAndCountedAndSilencesNoOtherReason) {
  run_with(stuck_pods(60), 1min);
  ASSERT_THAT(delivered, SizeIs(5));
  EXPECT_EQ(delivered[0].left_out, 55U);
  EXPECT_EQ(delivered[1].left_out, 0U);
  EXPECT_THAT(gaps(), ElementsAre(AllOf(HasSubstr("alerts-left-out"), HasSubstr("left out 55"))));

  findings.push_back(outage());
  node.run_for(30min);
  ASSERT_THAT(delivered, SizeIs(6));
  EXPECT_EQ(delivered[5].incident.diagnosis.reason, reasons::RuntimeUnresponsive);
  run_with({}, 1min);
  EXPECT_THAT(delivered, SizeIs(12));
}

TEST_F(Alerts, AFaultThatStaysAfterFlappingIsSentWhenTheBudgetRefills) {
  for (int flap = 0; flap < 8; ++flap) {
    run_with({outage()}, 10s);
    run_with({}, 10s);
  }
  node.restart_watchdog();
  run_with({outage()}, 1min);
  EXPECT_THAT(delivered, SizeIs(10));
  node.run_for(15min);
  ASSERT_THAT(delivered, SizeIs(11));
  EXPECT_EQ(heard().back(), "escalated 9");
}

TEST_F(Alerts, TheQueueIsBoundedAndKeepsTheRareReason) {
  node.set_policy(cat(pager, "Budget=1000/1h\n"));
  set_receiver_up(false);
  run_with({outage()}, 10s);
  run_with({}, 10s);
  for (int round = 0; round < 5; ++round) {
    run_with(stuck_pods(30), 10s);
    run_with({}, 10s);
  }
  node.run_for(3min);
  set_receiver_up(true);
  node.run_for(2min);
  EXPECT_THAT(heard(), AllOf(SizeIs(100), Contains("escalated 1"), Contains("ended 1")));
  EXPECT_EQ(delivered.at(0).left_out, 2U * (151 - 50));
}

TEST_F(Alerts, AnIncidentThatEndedTooSoonAfterOurRestartIsSentAgain) {
  run_with({outage()}, 1min);
  node.restart_watchdog();
  run_with({}, 10s);
  run_with({outage()}, 1min);
  run_with({}, 1min);
  EXPECT_THAT(heard(), ElementsAre("escalated 1", "ended 1", "escalated 1", "ended 1"));
}

TEST_F(Alerts, AnEndThatWasNotSentYetIsTakenBackWhenTheIncidentReopens) {
  set_receiver_up(false);
  run_with({outage()}, 1min);
  node.restart_watchdog();
  run_with({}, 10s);
  run_with({outage()}, 10s);
  set_receiver_up(true);
  node.run_for(5min);
  EXPECT_THAT(heard(), ElementsAre("escalated 1"));
}

TEST_F(Alerts, RepeatsWhileTheIncidentLastsAndShowsARepeatThatFails) {
  node.set_policy(cat(pager, "RepeatSec=1min\n"));
  run_with({outage()}, 3min + 30s);
  EXPECT_EQ(std::ranges::count(delivered, true, &SendRequest::repeat), 3);
  set_receiver_up(false);
  node.run_for(1min);
  EXPECT_THAT(gaps(), SizeIs(1));
  set_receiver_up(true);
  run_with({}, 10min);
  EXPECT_THAT(delivered, SizeIs(5));
  EXPECT_EQ(heard().back(), "ended 1");
}

TEST(AlertSection, AMistakeIsNamedWithItsLineAndQuotesNoArgument) {
  const std::pair<const char*, const char*> cases[] = {
      {"[Alert]\n", "p:1: [Alert] needs a name"},
      {"[Alert a]\nOn=opened\n", "p:1: [Alert a] has no command"},
      {"[Alert a]\nCommand=page hunter2\nOn=escalate\n", "p:3: On=escalate: unknown event"},
      {"[Alert a]\nCommand=bin/page hunter2\n", "p:2: the program needs an absolute path"},
      {"[Alert a]\nCommand=page\nhunter2=x\n", "p:3: unknown key in [Alert a]"},
      {"[Alert a]\nCommand=page 'hunter2\n", "p:2: Command=...: the closing ' is missing"},
      {"[Alert a]\nCommand=page\nTimeoutSec=infinity\n", "p:3: TimeoutSec=infinity"}};
  for (const auto& [text, message] : cases) {
    const Result<Policy> policy = parse_policy(text, "p");
    ASSERT_FALSE(policy) << text;
    EXPECT_THAT(policy.error().message, AllOf(HasSubstr(message), Not(HasSubstr("hunter2"))));
  }
}

}  // namespace
}  // namespace watchdog
