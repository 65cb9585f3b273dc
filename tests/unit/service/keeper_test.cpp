#include <gmock/gmock.h>

#include "engine/engine.h"
#include "fake_node.h"

namespace watchdog {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

class SavedState : public testing::Test {
 protected:
  void recover_once() {
    node.freeze(node.containerd);
    node.run_for(2min);
  }
  void disk_answers_at(Time time) {
    node.on<LoadState>([this, time](const LoadState&) {
      node.reply_after(std::max<Duration>(time - node.now(), 2ms));
      return LoadReply{Snapshot{node.disk, node.now()}};
    });
  }
  void damage_the_file() {
    node.on<LoadState>([this, damaged = std::make_shared<bool>(true)](const LoadState&) {
      if (!std::exchange(*damaged, false)) return LoadReply{Snapshot{node.disk, node.now()}};
      node.disk = {};
      return LoadReply{.damage = "torn"};
    });
  }
  std::vector<std::string> gaps() const {
    std::vector<std::string> result;
    for (const Gap& gap : node.report().gaps) {
      if (gap.kind.starts_with("state-")) result.push_back(gap.kind + ": " + gap.message);
    }
    return result;
  }
  BudgetUse reboots() { return node.engine().budgets().at(0); }

  FakeNode node;
};

TEST_F(SavedState, ASlowDiskDropsNoHistoryAndReusesNoId) {
  recover_once();
  node.restart_watchdog();
  disk_answers_at(node.now() + 5min);
  recover_once();
  ASSERT_THAT(node.incidents(), SizeIs(1));
  const std::string id = node.incidents()[0].id;
  EXPECT_NE(id, "1");
  EXPECT_THAT(gaps(), Not(IsEmpty()));
  EXPECT_THAT(node.disk.incidents, SizeIs(1)) << "the unread file is left alone";

  node.run_for(5min);
  ASSERT_THAT(node.disk.incidents, SizeIs(2));
  EXPECT_EQ(node.disk.incidents[0].id, "1");
  EXPECT_EQ(node.disk.incidents[1].id, id);
  EXPECT_THAT(node.disk.spent["restart/containerd.service"], SizeIs(2));
  EXPECT_THAT(gaps(), IsEmpty());
  EXPECT_EQ(reboots().used, 0);
}

TEST_F(SavedState, IdsGoOnInOrderIfNothingHappenedWhileTheDiskWasSlow) {
  recover_once();
  node.restart_watchdog();
  disk_answers_at(node.now() + 1min);
  node.run_for(2min);
  recover_once();
  EXPECT_EQ(node.incidents().back().id, "2");
}

TEST_F(SavedState, AResumeIsNotUndoneByALateRead) {
  node.disk.paused_until = node.now() + 1h;
  disk_answers_at(node.now() + 1min);
  node.run_for(40s);
  node.engine().pause(node.now());
  node.run_for(1min);
  EXPECT_EQ(node.engine().pause_reason(), "");
}

TEST_F(SavedState, ALossIsShownWithTheBudgetAsTheGateCountsIt) {
  damage_the_file();
  node.run_for(1min);
  node.restart_watchdog();
  node.run_for(1min);
  EXPECT_THAT(gaps(), ElementsAre(HasSubstr("and so is the pause")));
  EXPECT_EQ(reboots().used, 1);
  EXPECT_GT(reboots().refills_in, 23h);
  node.set_policy("[Watchdog]\nRebootBudget=1/1h");
  node.run_for(1h);
  EXPECT_THAT(gaps(), IsEmpty());
  EXPECT_EQ(reboots().used, 0);
}

TEST_F(SavedState, APauseComesBackFromTheBackupOfADamagedFileOnly) {
  const LoadReply spare{.backup = Snapshot{{.paused_until = Time{2h}}, Time{1h}}};
  EXPECT_EQ(newest_state(LoadReply{.damage = "torn"}, spare, Time{1h}, {}).paused_until, Time{2h});
  EXPECT_FALSE(newest_state(LoadReply{}, spare, Time{1h}, {}).paused_until);
  EXPECT_FALSE(newest_state(LoadReply{Snapshot{}}, spare, Time{1h}, {}).paused_until);
}

TEST_F(SavedState, AFileDamagedDuringAPauseIsWrittenAgain) {
  node.run_for(1min);
  node.engine().pause(node.now() + 1h);
  node.run_for(1min);
  damage_the_file();
  node.run_for(10s);
  EXPECT_GT(node.disk.paused_until, node.now());
  EXPECT_THAT(gaps(), ElementsAre(HasSubstr("nothing is lost")));
  EXPECT_EQ(reboots().used, 0);
}

TEST(Reload, ShortensAWaitForProofThatHasBegun) {
  FakeNode node("[Watchdog]\nProofSec=1h\n[Rule RuntimeUnresponsive]\nActions=start:fix.service restart\n");
  node.freeze(node.containerd);
  node.run_for(5min);
  EXPECT_THAT(node.repairs(), ElementsAre("start"));
  node.set_policy(
      "[Watchdog]\nProofSec=10s\n[Rule RuntimeUnresponsive]\nActions=start:fix.service restart\n");
  node.run_for(20s);
  EXPECT_THAT(node.repairs(), ElementsAre("start", "restart"));
}

class Notify : public testing::Test {
 protected:
  void SetUp() override {
    node.on<NotifyRequest>([this](const NotifyRequest& request) -> Result<ActionReply> {
      if (pager_busy) return Error{ErrorKind::unavailable, "pager.service is still running"};
      summaries.insert(summaries.end(), request.summaries.begin(), request.summaries.end());
      return ActionReply{};
    });
    node.run_for(1min);
  }

  FakeNode node{"[Rule RuntimeUnresponsive]\nActions=notify\n"};
  bool pager_busy = false;
  std::vector<std::string> summaries;
};

TEST_F(Notify, AStoryWaitsForTheUnitAlsoAcrossARestartAndTheEndOfItsIncident) {
  pager_busy = true;
  node.freeze(node.containerd, 1min);
  node.run_for(3min);
  node.freeze(node.docker, 1min);
  node.run_for(3min);
  node.restart_watchdog();
  node.run_for(1min);
  EXPECT_THAT(node.records(), ElementsAre("notify:held", "notify:held"));

  pager_busy = false;
  node.run_for(1min);
  EXPECT_THAT(summaries, ElementsAre(HasSubstr("containerd has not"), HasSubstr("docker has not")));
  EXPECT_EQ(node.disk.counters["actions/notify/done"], 2U);
  EXPECT_EQ(node.disk.counters["incidents/RuntimeUnresponsive"], 2U);
}

TEST_F(Notify, StoriesBeyondTheBudgetComeLateAndTogether) {
  for (int round = 0; round < 7; ++round) {
    node.freeze(node.containerd, 1min);
    node.run_for(3min);
  }
  EXPECT_THAT(summaries, SizeIs(5));
  node.run_for(1h);
  EXPECT_THAT(summaries, SizeIs(7));
  EXPECT_EQ(node.count("notify"), 6U);
}

TEST_F(Notify, IsNotDoneUnlessSystemdAnswers) {
  node.systemd_obeys_trigger = false;
  node.freeze(node.containerd);
  node.run_for(5min);
  EXPECT_THAT(node.records(), ElementsAre("notify:failed"));
}

TEST_F(Notify, IsRepeatedIfWeDieBeforeSystemdAnswers) {
  node.systemd_obeys_trigger = false;
  node.freeze(node.containerd);
  for (int second = 0; second < 60 && summaries.empty(); ++second) node.run_for(1s);
  node.restart_watchdog();
  node.systemd_obeys_trigger = true;
  node.run_for(5min);
  EXPECT_THAT(summaries, SizeIs(2));
  EXPECT_THAT(node.records(), ElementsAre("notify:done"));
}

}  // namespace
}  // namespace watchdog
