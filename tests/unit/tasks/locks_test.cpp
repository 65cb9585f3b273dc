#include "host/locks.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <thread>
#include <utility>

#include "../resources/scratch.h"
#include "busy_node.h"
#include "checks/tasks/reasons.h"
#include "host/abandon.h"
#include "host/fd.h"

namespace watchdog::tasks {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

enum class LockKind { flock, posix, ofd };

void take(int fd, LockKind kind) {
  struct flock whole {};
  whole.l_type = F_WRLCK;
  kind == LockKind::flock ? flock(fd, LOCK_EX)
                          : fcntl(fd, kind == LockKind::posix ? F_SETLKW : F_OFD_SETLKW, &whole);
}

// Real processes on real locks.
class Locks : public testing::Test {
 protected:
  Locks() {
    scratch.write("a", "");
    scratch.write("b", "");
  }
  ~Locks() override {
    for (const int child : children) {
      kill(child, SIGKILL);
      waitpid(child, nullptr, 0);
    }
  }

  // Returns once the child has done `first`. It then does `second`, which may block.
  int start(
      const std::function<void()>& first, const std::function<void()>& second = [] {}) {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    const Fd ready(ends[0]);
    const int child = fork();
    if (child == 0) {
      first();
      close(ends[1]);
      second();
      for (;;) pause();
    }
    close(ends[1]);
    char byte = 0;
    EXPECT_EQ(read(ready.get(), &byte, 1), 0);
    if (child > 0) children.push_back(child);
    return child;
  }
  int hold(const std::string& path, LockKind kind) {
    return start([&] { take(open(path.c_str(), O_RDWR), kind); });
  }
  int wait_for(const std::string& path, LockKind kind) {
    return start([] {}, [&] { take(open(path.c_str(), O_RDWR), kind); });
  }
  // The child needs a moment to get into its system call.
  static std::vector<HeldLock> once_blocked(int pid, std::size_t length = 1) {
    for (const Deadline deadline(1min); !deadline.passed(); std::this_thread::sleep_for(10ms)) {
      std::vector<HeldLock> locks = find_lock_waits({pid}, Deadline(1min))[pid].locks;
      if (locks.size() == length && !locks.front().polled) return locks;
    }
    return {};
  }

  Scratch scratch;
  std::string a = scratch.path() + "/a";
  std::string b = scratch.path() + "/b";
  std::vector<int> children;
};

TEST_F(Locks, TheHolderOfEachKindIsFound) {
  for (const LockKind kind : {LockKind::flock, LockKind::posix, LockKind::ofd}) {
    const std::string name = cat(static_cast<int>(kind));
    const std::string path = cat(scratch.path(), '/', name);
    scratch.write(name, "");
    const int holder = hold(path, kind);
    const HeldLock lock = once_blocked(wait_for(path, kind)).at(0);
    EXPECT_EQ(lock.holder.pid, holder);
    EXPECT_EQ(lock.path, path);
    EXPECT_FALSE(lock.inherited);
  }
}

TEST_F(Locks, AProcessThatHasALockedFileOpenSeemsToPollUnlessItIsStopped) {
  const int poller = start([&] { open(a.c_str(), O_RDONLY); });
  EXPECT_THAT(find_lock_waits({poller}, Deadline(1min)), IsEmpty());
  const int holder = hold(a, LockKind::flock);
  const auto waits = find_lock_waits({poller, holder}, Deadline(1min));
  ASSERT_THAT(waits, ElementsAre(testing::Key(poller)));
  EXPECT_TRUE(waits.at(poller).locks.at(0).polled);
  EXPECT_EQ(waits.at(poller).locks.at(0).holder.pid, holder);

  kill(poller, SIGSTOP);
  waitpid(poller, nullptr, WUNTRACED);
  EXPECT_THAT(find_lock_waits({poller}, Deadline(1min)), IsEmpty());
}

TEST_F(Locks, AGuessCountsWhileThatFileIsLockedAndNothingElseIsWaitedFor) {
  const int idle = start([] {});
  EXPECT_THAT(find_lock_waits({idle}, Deadline(1min), {{idle, a}}), IsEmpty());
  const int holder = hold(a, LockKind::flock);
  const HeldLock lock = find_lock_waits({idle}, Deadline(1min), {{idle, a}})[idle].locks.at(0);
  EXPECT_TRUE(lock.guessed);
  EXPECT_EQ(lock.holder.pid, holder);

  hold(b, LockKind::flock);
  const int poller = start([&] { open(b.c_str(), O_RDONLY); });
  EXPECT_EQ(find_lock_waits({poller}, Deadline(1min), {{poller, a}})[poller].locks.at(0).path, b);
}

TEST_F(Locks, ALockOutlivesTheProcessThatTookIt) {
  int heir = 0;
  {
    const Fd file(open(a.c_str(), O_RDWR));
    const int taker = start([&] { take(file.get(), LockKind::flock); });
    heir = start([] {});
    kill(taker, SIGKILL);
    waitpid(taker, nullptr, 0);
    std::erase(children, taker);
  }
  const HeldLock lock = once_blocked(wait_for(a, LockKind::flock)).at(0);
  EXPECT_EQ(lock.holder.pid, heir);
  EXPECT_TRUE(lock.inherited);
}

TEST_F(Locks, AHolderThatWaitsItselfIsFollowedAndOnesOwnLockIsNoWait) {
  const int last = hold(b, LockKind::ofd);
  const int middle = start([&] { take(open(a.c_str(), O_RDWR), LockKind::flock); },
                           [&] { take(open(b.c_str(), O_RDWR), LockKind::ofd); });
  const std::vector<HeldLock> locks = once_blocked(wait_for(a, LockKind::flock), 2);
  EXPECT_EQ(locks.at(0).holder.pid, middle);
  EXPECT_EQ(locks.at(1).holder.pid, last);
  EXPECT_THAT(find_lock_waits({getpid()}, Deadline(1min)), IsEmpty());
}

TEST(Abandon, WorkThatBlocksIsLeftBehindAndNotRepeatedUntilItReturns) {
  std::promise<void> release;
  const auto blocks = [released = release.get_future().share()] { released.wait(); };
  EXPECT_TRUE(run_or_abandon("dead", 1ms, blocks).failed_with(ErrorKind::stuck));
  EXPECT_TRUE(run_or_abandon("dead", 1min, [] {}).failed_with(ErrorKind::stuck));
  EXPECT_EQ(read_or_abandon("other", 1min, [] { return 7; }).value_or(0), 7);
  release.set_value();
  const Deadline deadline(1min);
  while (!run_or_abandon("dead", 1min, [] {}) && !deadline.passed()) std::this_thread::sleep_for(1ms);
  EXPECT_FALSE(deadline.passed());
}

// Every stuck process waits for a lock of this unit, for as long as the name is not empty.
void lock_all(BusyNode& node, const std::string& unit) {
  node.on<LockProbe>([&node, &unit](const LockProbe& probe) -> Result<LockProbe::Reply> {
    node.reply_after(1s);
    LockProbe::Reply waits;
    for (const int pid : probe.pids) {
      if (!unit.empty())
        waits[pid] = {{pid, "flock", "containerd.service"}, {{"/run/x.lock", {42, "sleep", unit}}}};
    }
    return waits;
  });
}

TEST(LockWaiter, IsNotKilledUntilItHasHadTimeToFinishWithTheLock) {
  for (const auto since : {&FakePod::plugin_since, &FakePod::runc_since}) {
    BusyNode node(5);
    std::string holder = "firewall.service";
    lock_all(node, holder);
    node.run_for(5min);
    EXPECT_EQ(node.count(LockProbe::kind), 0U);
    // It is already overdue when it is first seen, so the kill has to wait for the search.
    node.pods[1].*since = node.now() - 10min;
    node.run_for(10min);
    EXPECT_THAT(node.finding().cause, HasSubstr("/run/x.lock, held by pid 42 (sleep) of firewall.service"));
    EXPECT_THAT(node.records(), testing::Contains("kill:held"));
    EXPECT_THAT(node.killed, IsEmpty());
    holder.clear();
    node.run_for(29s);
    EXPECT_THAT(node.killed, IsEmpty());
    node.run_for(21s);
    EXPECT_THAT(node.killed, testing::SizeIs(1));
  }
}

TEST(LockWaiter, IsCriticalAfterTwoMinutesUnlessTheRuntimesOwnHelpersPassTheLockOn) {
  for (const std::string holder : {"firewall.service", "containerd.service"}) {
    BusyNode node(5);
    lock_all(node, holder);
    for (FakePod& pod : node.pods) pod.plugin_since = node.now();
    node.run_for(110s);
    ASSERT_THAT(node.reasons(), ElementsAre(reasons::CniHung));
    EXPECT_EQ(node.finding().severity, Severity::warning);
    EXPECT_THAT(node.finding().remedy, HasSubstr(holder));
    node.run_for(20s);
    EXPECT_EQ(node.finding().severity, holder == "firewall.service" ? Severity::critical : Severity::warning);
  }
}

TEST(LockWaiter, IsNotCriticalWhileTheHolderChangesOrIsUnknown) {
  for (const int step : {0, 1}) {
    BusyNode node(5);
    int holder = 0;
    node.on<LockProbe>([&](const LockProbe& probe) -> Result<LockProbe::Reply> {
      const int pid = probe.pids.at(0);
      const HeldLock lock{"/run/xtables.lock", {holder += step, "iptables"}};
      return LockProbe::Reply{{pid, {{pid, "iptables", "containerd.service"}, {lock}}}};
    });
    node.pods[1].plugin_since = node.now();
    node.run_for(150s);
    EXPECT_THAT(node.finding().cause, HasSubstr("/run/xtables.lock"));
    EXPECT_EQ(node.finding().severity, Severity::warning);
  }
}

TEST(LockWaiter, ThatReopensTheFileIsNamedOnlyWhileOneProcessKeepsTheLock) {
  for (const std::string path : {"/run/xtables.lock", "/run/seen-once.lock"}) {
    BusyNode node(5);
    int holder = 42;
    int step = 0;
    bool open = path != "/run/xtables.lock";
    node.on<LockProbe>([&](const LockProbe& probe) -> Result<LockProbe::Reply> {
      const int pid = probe.pids.at(0);
      const bool guessed = !std::exchange(open, false);
      if (guessed && probe.guesses.at(pid) != path) return LockProbe::Reply{};
      const HeldLock lock{
          .path = path, .holder = {holder += step, "sleep"}, .polled = true, .guessed = guessed};
      return LockProbe::Reply{{pid, {{pid, "bridge"}, {lock}}}};
    });
    node.pods[1].plugin_since = node.now();
    node.run_for(10min);
    EXPECT_THAT(node.finding().cause, HasSubstr(path + ", held by pid 42"));
    EXPECT_THAT(node.killed, IsEmpty());
    step = 1;
    node.run_for(29s);
    EXPECT_THAT(node.killed, IsEmpty());
    node.run_for(21s);
    EXPECT_THAT(node.killed, testing::SizeIs(1));
  }
}

TEST(LockWaiter, TheShimOfADeletedPodIsStillKilled) {
  BusyNode node(5);
  const std::string holder = "backup.service";
  lock_all(node, holder);
  node.pods[1].shim_frozen = true;
  node.delete_pod(node.pods[1], 0s);
  node.run_for(2min);
  EXPECT_THAT(node.killed, ElementsAre(node.pods[1].shim().pid));
}

}  // namespace
}  // namespace watchdog::tasks
