#include <gmock/gmock.h>

#include "daemon/repair_request.h"
#include "engine/repairs.h"
#include "fake_node.h"
#include "outputs/json_view.h"
#include "outputs/text_view.h"

namespace watchdog {
namespace {

using testing::HasSubstr;

class Allowing : public testing::Test {
 protected:
  // Docker is frozen, and a restart would stop its container.
  void hold(const std::string& policy = "") {
    node.docker.live_restore = false;
    node.set_policy(policy);
    node.run_for(1min);
    node.freeze(node.docker);
    node.run_for(2min);
  }
  Json ask(const Json& token = {}, const char* id = "1") {
    const Result<Json> reply = answer_repair(
        node.engine(), Json::object().set("incident", id).set("token", token).set("user", "ana"));
    return reply ? *reply : Json::object().set("error", reply.error().message);
  }
  std::string refusal() { return ask()["error"].text(); }

  FakeNode node;
};

TEST_F(Allowing, ShowsTheHarmAndThenRepairsOnce) {
  hold();
  const Json shown = ask();
  EXPECT_EQ(shown["repair"]["action"].text(), "restart docker.service");
  EXPECT_THAT(shown["repair"]["harm"].text(), HasSubstr("1 running container would stop"));
  EXPECT_EQ(shown["repair"]["containers"].dump(), R"(["web"])");
  node.run_for(1min);
  EXPECT_EQ(node.docker.restarts, 0);

  EXPECT_EQ(ask(shown["token"]).dump(), "{}");
  node.run_for(1min);
  EXPECT_EQ(node.disk.incidents.at(0).outcome, Outcome::recovered);
  EXPECT_EQ(node.disk.incidents.at(0).actions.back().allowed_by, "ana");
  EXPECT_THAT(refusal(), HasSubstr("it has ended"));
  node.freeze(node.docker);
  node.run_for(10min);
  EXPECT_EQ(node.docker.restarts, 1);
}

TEST_F(Allowing, NeitherAFailureNorARepeatedRequestGivesASecondTry) {
  hold();
  node.restart_error = Error{ErrorKind::failed, "it cannot be killed"};
  const Json token = ask()["token"];
  for (int round = 0; round < 3; ++round) {
    ask(token);
    node.run_for(1min);
  }
  EXPECT_EQ(node.docker.restarts, 1);
  EXPECT_EQ(node.records().back(), "restart:held");
  ask(ask()["token"]);
  node.run_for(1min);
  EXPECT_EQ(node.docker.restarts, 2);
}

TEST_F(Allowing, OurRestartNeitherLosesNorRepeatsIt) {
  hold();
  node.restart_error = Error{ErrorKind::failed, "it cannot be killed"};
  ask(ask()["token"]);
  node.disk = node.engine().state();
  node.restart_watchdog();
  node.run_until_restarted(node.docker, 4min);
  EXPECT_EQ(node.docker.restarts, 1);
  node.restart_watchdog();
  node.run_for(10min);
  EXPECT_EQ(node.docker.restarts, 1);
}

TEST_F(Allowing, StatusNamesTheCommandOnlyWhileItWouldWork) {
  const auto status = [this] { return status_text(status_json(node.engine(), {}, node.now(), true), false); };
  hold();
  EXPECT_THAT(status(), HasSubstr("runtime-watchdog repair 1"));
  node.engine().pause(node.now() + 1min, "bo", "kernel upgrade");
  node.engine().pause(node.now() + 2min, "bo");
  EXPECT_THAT(status(), testing::Not(HasSubstr("runtime-watchdog repair 1")));
  EXPECT_THAT(status(), HasSubstr("kernel upgrade"));
}

TEST(IncidentText, HasAlertsInTheOrderOfTime) {
  const Incident incident{.ended = WallTime{9s},
                          .proof = "it answers",
                          .alerts = {{"pager", AlertEvent::opened, AlertResult::sent, WallTime{5s}}}};
  const std::string text = timeline_text(incidents_json({incident}).items().at(0), false);
  EXPECT_LT(text.find("alert pager"), text.find("it answers"));
}

TEST_F(Allowing, ItLapsesDuringAPause) {
  hold();
  ask(ask()["token"]);
  node.engine().pause(node.now() + 6min, "bo", "kernel upgrade");
  EXPECT_THAT(refusal(), HasSubstr("(bo: kernel upgrade)"));
  node.run_for(10min);
  EXPECT_EQ(node.docker.restarts, 0);
}

TEST_F(Allowing, ItCoversOnlyWhatWasShown) {
  hold("[Rule RuntimeUnresponsive]\nBudget=0/1h");
  const Json token = ask()["token"];
  node.docker.unit.kill_mode = "control-group";
  node.run_for(1min);
  EXPECT_THAT(ask(token)["error"].text(), HasSubstr("no longer the one that was shown"));
  node.run_for(1min);
  EXPECT_EQ(node.docker.restarts, 0);
}

TEST_F(Allowing, ItDoesNotPassToAnotherProcessWhileItIsBeingSaved) {
  node.set_policy("[Rule RuntimeUnresponsive]\nBudget=0/1h");
  node.run_for(1min);
  node.freeze(node.containerd);
  node.run_for(1min);
  ask(ask()["token"]);
  const Incident& incident = node.incidents().at(0);
  Finding finding = node.report().findings.at(0);
  const Policy& policy = node.engine().current_policy();
  Incident saving = incident;
  saving.attempt = {.action = "restart", .allowed_by = "ana"};
  const auto kind = [&] {
    const PlannedAction action =
        plan_action({Action::restart}, finding, saving, policy).value_or(PlannedAction{});
    return decide(action, saving, node.engine().state(), policy, node.now(), true).kind;
  };
  EXPECT_EQ(kind(), GateDecision::Kind::go);
  finding.proposals = {propose_restart(policy, "containerd.service", {finding.pid, 2})};
  EXPECT_EQ(kind(), GateDecision::Kind::wait);
}

TEST_F(Allowing, ItDoesNotCoverAShimThatWasNotThereToBeShown) {
  node.run_for(1min);
  node.node().runtimes[0].stuck_shims = {{{42, 1}, "shim 42"}};
  node.freeze(node.containerd);
  node.run_for(1min);
  EXPECT_EQ(ask(ask()["token"]).dump(), "{}");
  node.engine().pause(node.now() + 1min);
  node.node().runtimes[0].stuck_shims.push_back({{43, 1}, "shim 43"});
  node.run_for(3min);
  EXPECT_EQ(node.containerd.restarts, 0);
}

TEST_F(Allowing, AnOperatorWhoComesSecondIsToldSo) {
  hold();
  Json request = Json::object().set("incident", "1").set("token", ask()["token"]).set("user", "bo");
  ask(request["token"]);
  EXPECT_THAT(answer_repair(node.engine(), request).error().message, HasSubstr("ana has allowed"));
}

TEST_F(Allowing, ConsentToASpentBudgetIsNoConsentToHarm) {
  node.set_policy("[Rule RuntimeUnresponsive]\nBudget=0/1h");
  node.run_for(1min);
  node.freeze(node.containerd);
  node.run_for(2min);
  ask(ask()["token"]);
  node.engine().pause(node.now() + 1min);
  node.containerd.unit.kill_mode = "control-group";
  node.run_for(10min);
  EXPECT_EQ(node.containerd.restarts, 0);

  ask(ask()["token"]);
  node.run_for(1min);
  EXPECT_EQ(node.containerd.restarts, 1);
}

TEST_F(Allowing, WhatCannotHelpOrIsUnsafeIsRefused) {
  hold("[Watchdog]\nMode=observe");
  EXPECT_THAT(refusal(), HasSubstr("observe mode makes no repair"));
  node.set_policy("[Rule RuntimeUnresponsive]\nActions=dump");
  node.run_for(5s);
  EXPECT_THAT(refusal(), HasSubstr("no repair for it"));
  node.set_policy("");
  node.docker.unit.refuses_restart = true;
  node.run_for(3min);
  EXPECT_THAT(refusal(), HasSubstr("systemd would not start it again"));
  node.docker.unit.main_traced = true;
  node.run_for(3min);
  EXPECT_THAT(ask()["not_yet"].text(), HasSubstr("debugger"));
  EXPECT_THAT(ask({}, "2")["error"].text(), HasSubstr("there is no incident"));
}

}  // namespace
}  // namespace watchdog
