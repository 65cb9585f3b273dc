#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "base/text.h"
#include "core/budgets.h"
#include "host/file.h"
#include "store/state_codec.h"
#include "store/state_file.h"

namespace watchdog {
namespace {

using testing::HasSubstr;

// Written by the first release. It has to open, whole, in every later one.
constexpr const char* format_1_sample = "tests/unit/service/state-format-1.json";

class Store : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::string folder = testing::TempDir() + "store-XXXXXX";
  std::string sample = read_file(format_1_sample).value_or("");
};

TEST_F(Store, Format1OpensWhole) {
  const Result<Snapshot> snapshot = decode_state(sample, "first-boot");
  ASSERT_TRUE(snapshot) << snapshot.error().message;
  const Incident& incident = snapshot->state.incidents.at(0);
  EXPECT_EQ(incident.outcome, Outcome::escalated);
  EXPECT_EQ(incident.diagnosis.reason, Reason::RuntimeUnresponsive);
  EXPECT_EQ(incident.actions.at(0).result, ActionResult::held);
  EXPECT_EQ(encode_state(*snapshot, "first-boot"), sample);
}

TEST_F(Store, TimeSpentDownDoesNotRefillABudget) {
  const Result<Snapshot> snapshot = decode_state(sample, "second-boot");
  ASSERT_TRUE(snapshot);
  // The reboot was spent 10 s before the save.
  EXPECT_EQ(use_of(snapshot->state, "reboot", {1, 24h}, Time{1min}).refills_in, 24h - 70s);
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

  ASSERT_TRUE(save_state(folder, {{.incident_count = 7}, Time{1h}}, false));
  EXPECT_EQ(load_state(folder)->snapshot->state.incident_count, 7U);
}

TEST_F(Store, AFileThatWasNeverReadIsNotOverwritten) {
  ASSERT_TRUE(write_atomically(folder + "/state.json", sample));
  ASSERT_TRUE(save_state(folder, {}, true));
  EXPECT_EQ(*read_file(folder + "/state.json.unreadable"), sample);
}

TEST_F(Store, AFileThatWasNeverReadStaysInPlaceWhileWritesFail) {
  ASSERT_TRUE(write_atomically(folder + "/state.json", sample));
  ASSERT_TRUE(make_folder(folder + "/state.json.new", 0700));
  for (int attempt = 0; attempt < 5; ++attempt) EXPECT_FALSE(save_state(folder, {}, true));
  EXPECT_EQ(read_file(folder + "/state.json").value_or(""), sample);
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
