#include "checks/list/probes/last_words.h"

#include <gmock/gmock.h>

#include "../service/fake_node.h"
#include "checks/list/reasons.h"
#include "checks/lock_waits.h"

namespace watchdog {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

std::string last_words_of(const std::string& log, bool killed = false) {
  LastWordsFinder finder;
  std::vector<std::string_view> lines = split(log, "\n");
  while (!lines.empty() && finder.add_earlier(lines.back())) lines.pop_back();
  return finder.result(killed);
}

const std::string survived = "time=\"t\" level=error msg=\"failed to load cni during init\"\n";
const std::string progress = "time=\"t\" level=info msg=\"loading plugin\"\n";
const std::string stacks =
    "\ngoroutine 1 [running]:\nruntime.throw({0x1, 0x2})\n\t/go/panic.go:1047 +0x5d\n"
    "go.etcd.io/bbolt.(*freelist).read(0x0?, 0x7f)\n\t/bbolt/freelist.go:267 +0x20e\n"
    "main.main()\n\t/main.go:33 +0x1d\n\ngoroutine 2 [select]:\nos/signal.loop()\n\t/signal.go:23 +0x19\n";

TEST(LastWords, AreThePanicAndNotItsStacks) {
  EXPECT_EQ(last_words_of(survived + "panic: invalid freelist page: 4\n" + stacks),
            "panic: invalid freelist page: 4 (in go.etcd.io/bbolt.(*freelist).read)");
  EXPECT_THAT(
      last_words_of(progress + "runtime: failed to create new OS thread\nfatal error: newosproc\n" + stacks),
      HasSubstr("new OS thread; fatal error: newosproc"));
  EXPECT_THAT(last_words_of("runtime/cgo: pthread_create failed\nSIGABRT: abort\nPC=0x7f m=0\n" + stacks),
              HasSubstr("pthread_create failed; SIGABRT: abort"));
  EXPECT_EQ(last_words_of(stacks), "");
}

TEST(LastWords, AreFoundInEveryFormat) {
  const std::string late = "E0131 12:00:01.000000      42 reflector.go:1] Failed to watch *v1.Node\n";
  EXPECT_EQ(last_words_of("F0131 12:00:00.000000      42 server.go:1] no checkpoint\n" + stacks),
            "no checkpoint");
  EXPECT_EQ(last_words_of("E0131 12:00:00.000000 42 run.go:74] \"command failed\" err=<\n\tswap is on\n >\n" +
                          late),
            "\"command failed\" err=< swap is on >");
  EXPECT_EQ(last_words_of(survived + "time=\"t\" level=fatal msg=\"no CRI\" error=\"EMFILE\"\n" + progress),
            "\"no CRI\" error=\"EMFILE\"");
  EXPECT_EQ(last_words_of(R"({"ts":1,"msg":"command failed","err":"bad cgroup"})"
                          "\n"
                          R"({"ts":2,"msg":"bye","v":0})"),
            "command failed: bad cgroup");
  EXPECT_EQ(last_words_of(R"({"level":"fatal","msg":"no root","error":"EROFS"})"), "no root: EROFS");
  EXPECT_EQ(last_words_of(survived + "containerd: failed to load TOML\n"), "containerd: failed to load TOML");
  EXPECT_EQ(last_words_of("Error: unknown flag: --old\nUsage:\n  kubelet [flags]\nFlags:\n  --address ip\n"),
            "Error: unknown flag: --old");
}

TEST(LastWords, AreNoErrorThatTheDaemonSurvived) {
  std::string log = survived;
  EXPECT_EQ(last_words_of(log, /*killed=*/true), "");
  for (int line = 0; line < 30; ++line) log += progress;
  EXPECT_EQ(last_words_of(log), "");
}

TEST(LastWords, AreRedactedAndBounded) {
  const std::string words =
      last_words_of("panic: https://me:hunter2@proxy token=hunter2 " + std::string(8000, 'x'));
  EXPECT_THAT(words, Not(HasSubstr("hunter2")));
  EXPECT_LE(words.size(), 600U);
}

TEST(FailureCauses, AreNotSoughtOnAHealthyNodeAndACrashLoopQuotesThem) {
  FakeNode node;
  node.on<LastWordsProbe>([](const auto&) { return Result(LastWords{"panic: oops", "status=2"}); });
  node.run_for(1h);
  EXPECT_EQ(node.count(LastWordsProbe::kind) + node.count(LockProbe::kind), 0U);
  for (int crash = 0; crash < 3; ++crash) {
    node.crash(node.containerd);
    node.run_for(1min);
  }
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::RuntimeCrashLooping));
  EXPECT_EQ(node.incidents().at(0).diagnosis.cause, "its last words: panic: oops");
}

TEST(FailureCauses, ADaemonWhoseStartsTimeOutOnALockNamesItsHolder) {
  FakeNode node;
  node.on<LockProbe>([](const LockProbe& probe) -> Result<LockProbe::Reply> {
    return LockProbe::Reply{
        {probe.pids.at(0), {{probe.pids.at(0), "containerd"}, {{"/meta.db", {8, "backup"}}}}}};
  });
  node.run_for(1min);
  for (int start = 0; start < 3; ++start) {
    node.crash(node.containerd);
    node.freeze(node.containerd);
    node.containerd.unit.active_state = "activating";
    node.run_for(90s);
  }
  ASSERT_THAT(node.reasons(), ElementsAre(reasons::RuntimeCrashLooping));
  EXPECT_THAT(node.report().findings.at(0).cause, EndsWith("/meta.db, held by pid 8 (backup)"));
}

TEST(FailureCauses, ALockThatAPluginWaitsForHoldsNoRestartOfAFrozenDaemon) {
  FakeNode node;
  node.on<LockProbe>([](const LockProbe& probe) -> Result<LockProbe::Reply> {
    return LockProbe::Reply{{probe.pids.at(0), {{7, "iptables"}, {{"/run/xtables.lock", {8, "sleep"}}}}}};
  });
  node.run_for(1min);
  node.freeze(node.containerd);
  node.run_for(1min);
  EXPECT_EQ(node.containerd.restarts, 1);
  EXPECT_THAT(node.incidents().at(0).diagnosis.evidence,
              testing::Contains(EndsWith("held by pid 8 (sleep)")));
}

}  // namespace
}  // namespace watchdog
