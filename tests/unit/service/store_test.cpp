#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/resources/history.h"
#include "host/file.h"
#include "outputs/json_view.h"
#include "remediation/budgets.h"
#include "store/state_codec.h"
#include "store/state_file.h"

namespace watchdog {
namespace {

using testing::HasSubstr;

// Written by the first release. It has to open, whole, in every later one.
constexpr const char* format_1_sample = "tests/unit/service/state-format-1.json";

// As the service left them after one repair, one escalation and `pause 2h`, with its `incidents --json`.
std::string written_by_743ff70(const char* name) {
  return read_file(cat("tests/unit/service/written-by-743ff70/", name)).value_or("");
}

std::string replaced(std::string text, std::string_view old, std::string_view with) {
  return text.replace(text.find(old), old.size(), with);
}

class Store : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::string folder = testing::TempDir() + "store-XXXXXX";
  std::string sample = read_file(format_1_sample).value_or("");
};

TEST_F(Store, KeepsApprovalsPredictionsAndWhoPaused) {
  Snapshot snapshot = decode_state(sample, "first-boot").value_or({});
  Incident& incident = snapshot.state.incidents.at(0);
  incident.approval = {"restart docker.service", "its scope", "ana", WallTime{5s}, Time{6s}, true};
  incident.actions.at(0).predicted = incident.drill = true;
  incident.actions.at(0).allowed_by = "ana";
  snapshot.state.spent_observing["reboot"] = {Time{7s}};
  snapshot.state.pause_user = "bo";
  snapshot.state.pause_reason = "kernel upgrade";
  EXPECT_EQ(wire::encode(decode_state(encode_state(snapshot, "boot"), "boot").value_or({})),
            wire::encode(snapshot));
}

TEST_F(Store, APredictedUseFromAnEarlierBootThatWasNotShiftedIsDropped) {
  const Snapshot saved{{.spent_observing = {{"reboot", {Time{1min}, Time{700h}}}}}, Time{1h}};
  EXPECT_EQ(decode_state(encode_state(saved, "boot"), "boot").value_or({}).state.spent_observing["reboot"],
            std::vector{Time{1min}});
}

TEST_F(Store, Format1OpensWhole) {
  const Result<Snapshot> snapshot = decode_state(sample, "first-boot");
  ASSERT_TRUE(snapshot) << snapshot.error().message;
  const Incident& incident = snapshot->state.incidents.at(0);
  EXPECT_EQ(incident.outcome, Outcome::escalated);
  EXPECT_EQ(incident.diagnosis.reason, reasons::RuntimeUnresponsive);
  EXPECT_EQ(incident.actions.at(0).result, ActionResult::held);
  EXPECT_EQ(encode_state(*snapshot, "first-boot"), sample);
}

TEST_F(Store, TimeSpentDownDoesNotRefillABudget) {
  const Result<Snapshot> snapshot = decode_state(sample, "second-boot");
  ASSERT_TRUE(snapshot);
  // The reboot was spent 10 s before the save.
  EXPECT_EQ(use_of(snapshot->state, {"reboot", {1, 24h}}, Time{1min}).refills_in, 24h - 70s);
}

TEST_F(Store, EveryTornFileIsRefused) {
  for (std::size_t size = 0; size + 1 < sample.size(); ++size)
    EXPECT_FALSE(decode_state(sample.substr(0, size), "")) << size;
  EXPECT_THAT(decode_state(R"({"format":1,"saved_at":1})", "").error().message,
              HasSubstr("\"spent\" is missing"));
  EXPECT_THAT(decode_state(R"({"format":2})", "").error().message, HasSubstr("it has format 2"));
}

TEST_F(Store, AnUnreadableFileIsSetAsideAndStaysReportedUntilItIsReplaced) {
  EXPECT_EQ(load_state(folder)->damage, "");
  ASSERT_TRUE(write_atomically(folder + "/state.json", "{\n\"torn"));
  EXPECT_THAT(load_state(folder)->damage, HasSubstr("state.json: line 2"));
  EXPECT_EQ(*read_file(folder + "/state.json.unreadable"), "{\n\"torn");
  EXPECT_NE(load_state(folder)->damage, "");

  ASSERT_TRUE(save_state(folder, {{.incident_count = 7}, Time{1h}}));
  EXPECT_EQ(load_state(folder)->snapshot->state.incident_count, 7U);
}

class OldState : public testing::Test {
 protected:
  Snapshot open(const std::string& file) const {
    const Result<Snapshot> snapshot = decode_state(file, boot);
    EXPECT_TRUE(snapshot) << snapshot.error().message;
    return snapshot.value_or({});
  }

  std::string text = written_by_743ff70("state.json");
  std::string boot = Json::parse(text).value_or({})["boot_id"].text();
};

TEST_F(OldState, OpensWhole) {
  const Snapshot snapshot = open(text);
  EXPECT_EQ(encode_state(snapshot, boot), text);
  EXPECT_EQ(snapshot.state.unknown, "");
  EXPECT_EQ(incidents_json(snapshot.state.incidents).dump(2) + "\n", written_by_743ff70("incidents.json"));
  EXPECT_GT(snapshot.state.paused_until, snapshot.taken + 119min);
  EXPECT_TRUE(use_of(snapshot.state, {"restart/containerd.service", {1, 1h}}, snapshot.taken).refills_in);
}

TEST_F(OldState, TheUsageHistoryOpensWhole) {
  const Result<resources::History> history = resources::parse_history(written_by_743ff70("usage-history"));
  ASSERT_TRUE(history) << history.error().message;
  ASSERT_EQ(history->size(), 3U);
  EXPECT_EQ(resources::length_of(*history), 33'057'863us);
  EXPECT_EQ(history->back().pods, 1);
  EXPECT_EQ(history->back().peak.kube.memory, 102'273'024);
}

TEST_F(OldState, WhatIsUnknownCostsOnlyItsOwnRecordAndIsWrittenBack) {
  struct Change {
    const char* old;
    const char* with;
    std::size_t incidents;
    std::size_t actions;
  };
  for (const Change& change : std::vector<Change>{
           {"RuntimeUnresponsive", "NewReason", 1, 3},
           {R"("critical")", R"("fatal")", 1, 3},
           {R"("recovered")", R"("drilled")", 1, 3},
           {R"("pid":127)", R"("pid":[127])", 1, 3},
           {R"("result":"done")", R"("result":"skipped")", 2, 4},
           {R"("attempt":null)", R"("attempt":{"action":"new"})", 2, 5},
           {R"("pid":127)", R"("pid":127,"goal":"new-goal")", 2, 5},
           {R"("pid":127)", R"("pid":127,"new":{"a":1})", 2, 5},
           {"}]}\n", "}],\"new\":[1]}\n", 2, 5},
       }) {
    SCOPED_TRACE(change.with);
    const std::string newer = replaced(text, change.old, change.with);
    const Snapshot snapshot = open(newer);
    std::size_t actions = 0;
    for (const Incident& incident : snapshot.state.incidents) actions += incident.actions.size();
    EXPECT_EQ(snapshot.state.incidents.size(), change.incidents);
    EXPECT_EQ(actions, change.actions);
    EXPECT_EQ(snapshot.state.paused_until, open(text).state.paused_until);
    EXPECT_EQ(snapshot.state.spent, open(text).state.spent);
    EXPECT_FALSE(snapshot.state.lost_at);
    EXPECT_EQ(encode_state(snapshot, boot), newer);
  }
}

TEST_F(OldState, AnIncidentThatWeChangeKeepsItsUnknownField) {
  Snapshot snapshot = open(replaced(text, R"("id":"2")", R"("id":"2","drill":true)"));
  snapshot.state.incidents.at(1).proof = "changed";
  const Json incident = Json::parse(encode_state(snapshot, boot)).value_or({})["incidents"].items().at(1);
  EXPECT_EQ(incident["proof"].text(), "changed");
  EXPECT_TRUE(incident["drill"].boolean());
}

TEST_F(OldState, ABudgetThatCannotBeReadCountsAsLost) {
  const State state = open(replaced(text, R"("spent":{)", R"("spent":{"reboot":[{"at":1}],)")).state;
  EXPECT_TRUE(state.lost_at && state.paused_until);
  EXPECT_EQ(state.spent.at("restart/containerd.service").size(), 1U);
}

TEST_F(OldState, EveryReasonReadsBack) {
  for (const Reason& reason : all_reasons()) {
    const State state = open(replaced(text, "RuntimeUnresponsive", reason.name)).state;
    EXPECT_EQ(state.incidents.at(0).diagnosis.reason, reason);
  }
}

TEST_F(Store, OnlyTheNewestDumpsAreKept) {
  for (int incident = 1; incident <= 12; ++incident) {
    ASSERT_TRUE(save_attachment(folder, {cat(incident, "-1"), std::string(2 * mebibyte, 'x')}));
  }
  EXPECT_EQ(list_folder(folder + "/dumps")->size(), 10U);
  EXPECT_FALSE(exists(folder + "/dumps/2-1.txt"));
  EXPECT_TRUE(exists(folder + "/dumps/12-1.txt"));
}

}  // namespace
}  // namespace watchdog
