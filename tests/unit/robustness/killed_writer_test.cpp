#include <gmock/gmock.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <set>

#include "../resources/scratch.h"
#include "remediation/state_keeper.h"
#include "store/state_file.h"

namespace watchdog {
namespace {

using testing::ElementsAre;

constexpr const char* budget = "restart/containerd.service";

Snapshot having_spent(const std::vector<Time>& times) {
  return {{.spent = {{budget, times}}}, times.back()};
}

// The allocator makes these at other moments in each run, so counting them would shift the stops.
bool is_managing_memory(pid_t child) {
  long number = -1;
  std::ifstream("/proc/" + std::to_string(child) + "/syscall") >> number;
  return std::set<long>{SYS_brk, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_munmap}.contains(number);
}

// Runs `work` in a child, and kills it at the given entry to or exit from a system call. False if it ends
// before that.
bool kill_at_stop(int stop, const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0 && raise(SIGSTOP) == 0) work();
    _exit(0);
  }
  int status = 0;
  while (child > 1 && waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
    if (is_managing_memory(child) || stop-- > 0) {
      ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
    } else {
      kill(child, SIGKILL);
    }
  }
  return WIFSIGNALED(status);
}

TEST(KilledWriter, LeavesTheOldBudgetOrTheNewAtEverySystemCall) {
  const Snapshot before = having_spent({Time{1min}});
  const Snapshot after = having_spent({Time{1min}, Time{2min}});
  std::vector<std::size_t> seen;
  bool killed = true;
  for (int stop = 0; killed; ++stop) {
    SCOPED_TRACE(stop);
    const Scratch folder;
    ASSERT_TRUE(save_state(folder.path(), before));
    killed = kill_at_stop(stop, [&] { static_cast<void>(save_state(folder.path(), after)); });

    const LoadReply loaded = load_state(folder.path()).value_or({});
    ASSERT_EQ(loaded.damage, "");
    const std::size_t spent = loaded.snapshot.value_or(Snapshot{}).state.spent[budget].size();
    if (killed && (seen.empty() || seen.back() != spent)) seen.push_back(spent);
    EXPECT_TRUE(save_state(folder.path(), after)) << "what it left behind is in the way";
  }
  EXPECT_THAT(seen, ElementsAre(1, 2));
}

TEST(SpareState, WrittenWithoutSightOfTheFolderItAddsToWhatIsThere) {
  const LoadReply main{having_spent({Time{1min}})};
  Snapshot spare = having_spent({Time{3min}});
  EXPECT_THAT(newest_state(main, LoadReply{spare}, Time{4min}, {}).spent[budget], ElementsAre(Time{3min}));
  spare.state.lost_at = Time{2min};
  EXPECT_THAT(newest_state(main, LoadReply{spare}, Time{4min}, {}).spent[budget],
              ElementsAre(Time{1min}, Time{3min}));
}

}  // namespace
}  // namespace watchdog
