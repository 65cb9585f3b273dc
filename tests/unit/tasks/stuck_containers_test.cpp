#include <gmock/gmock.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "busy_node.h"
#include "checks/list/unit.h"
#include "checks/stop_errors.h"
#include "checks/tasks/probes/processes.h"
#include "checks/tasks/reasons.h"
#include "clients/docker_stacks.h"

namespace watchdog::tasks {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct DockerHost : BusyNode {
  explicit DockerHost(int containers) : BusyNode(containers, "", false, RuntimeKind::docker) {
    runtime().unit = "docker.service";
    runtime().inventory.sandboxes.clear();
    for (Container& container : runtime().inventory.containers) container.pod_uid.clear();
  }
};

TEST(StuckContainer, ThatIsDeadIsAWarningAndCostsNoMoreProbes) {
  DockerHost node(3);
  node.pods[1].record = RecordState::dead;
  node.run_for(1h);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::ContainerStuckTerminating));
  EXPECT_THAT(node.incidents(), IsEmpty());
  EXPECT_LT(node.count(StatusProbe::kind), 70U);
  EXPECT_EQ(node.count(UnitProbe::kind) + node.count(StopErrorsProbe::kind), 0U);
  node.runtime().inventory.containers.clear();
  node.run_for(5s);
  EXPECT_THAT(node.reasons(), IsEmpty());
}

TEST(StuckContainer, ManyDeadOnesAreOneFinding) {
  DockerHost node(30);
  for (FakePod& pod : node.pods) pod.record = RecordState::dead;
  node.run_for(1min);
  EXPECT_THAT(node.reasons(), ElementsAre(reasons::ContainerStuckTerminating));
  EXPECT_THAT(node.finding().message, HasSubstr("30 containers"));
}

TEST(StuckContainer, IsCriticalOnlyIfItOutlivesItsKill) {
  for (const RecordState state : {RecordState::removing, RecordState::unkillable}) {
    DockerHost node(3);
    node.pods[1].record = state;
    node.run_for(25s);
    EXPECT_THAT(node.reasons(), IsEmpty());
    node.run_for(10min);
    EXPECT_THAT(node.reasons(), ElementsAre(reasons::ContainerStuckTerminating));
    EXPECT_EQ(node.finding().severity,
              state == RecordState::removing ? Severity::warning : Severity::critical);
    EXPECT_THAT(node.repairs(), IsEmpty());
  }
}

TEST(StuckContainer, CostsADumpOfDockersGoroutinesOnlyWhenItsRemovalIsLate) {
  DockerHost node(1);
  int dumps = 0;
  node.on<StatusProbe>([&dumps](const StatusProbe& probe) -> Result<StatusProbe::Reply> {
    const bool dump = probe.records.at(0).explain_removal;
    dumps += dump ? 1 : 0;
    return StatusProbe::Reply{{.state = RecordState::removing, .detail = dump ? "a removal waits" : ""}};
  });
  node.run_for(25s);
  EXPECT_EQ(dumps, 0);
  node.run_for(15s);
  EXPECT_EQ(node.finding().cause, "a removal waits");
  node.run_for(10min);
  EXPECT_EQ(node.finding().cause, "a removal waits");
  EXPECT_LE(dumps, 12);
}

TEST(StuckContainer, WhoseMainThreadAloneHasEndedIsNotExiting) {
  const int child = fork();
  if (child == 0) {
    std::thread(pause).detach();
    syscall(SYS_exit, 0);
  }
  ASSERT_GT(child, 0);
  for (const Deadline deadline(1min); !deadline.passed(); std::this_thread::sleep_for(1ms)) {
    if (read_status_field(child, "State").starts_with('Z')) break;
  }
  EXPECT_THAT(read_status_field(child, "VmSize"), IsEmpty());
  EXPECT_FALSE(is_exiting(child));
  kill(child, SIGKILL);
  EXPECT_TRUE(is_exiting(child));
  waitpid(child, nullptr, 0);
}

TEST(Ghost, QuotesTheRuntimesErrorAlsoAfterTheJournalHasMovedOn) {
  BusyNode node(3);
  StopErrorsProbe::Reply logged{{node.pods[1].container(), {"containerd", "failed to delete task", true}}};
  node.on<StopErrorsProbe>(
      [&](const auto&) -> Result<StopErrorsProbe::Reply> { return std::exchange(logged, {}); });
  node.pods[1].record = RecordState::no_process;
  node.pods[1].process_alive = false;
  node.run_for(3min);
  EXPECT_THAT(node.finding().cause, HasSubstr("containerd's last error: failed to delete task"));
  logged = {{node.pods[1].container(), {"containerd", "context deadline exceeded", false}}};
  node.run_for(1min);
  EXPECT_THAT(node.finding().cause, HasSubstr("containerd's last error: failed to delete task"));
}

std::string goroutine(std::string_view state, std::string_view functions) {
  std::string text = cat("goroutine 7 [", state, "]:\n");
  for (const std::string_view function : split(functions))
    text += cat(function, "(0x1?, {0x2})\n\t/a.go:1 +0x1\n");
  return text + "created by net/http.(*Server).Serve\n\t/a.go:2\n\n";
}

TEST(DockerStacks, TellTheHolderOfALockFromThoseWhoWaitForIt) {
  const std::string waiters =
      goroutine("semacquire, 9 minutes", "sync.(*Mutex).Lock moby/daemon.(*Daemon).killWithSignal") +
      goroutine("sync.Mutex.Lock, 9 minutes",
                "sync.(*Mutex).Lock moby/container.(*State).IsRunning "
                "moby/daemon.(*Daemon).containerStart") +
      goroutine("select, 90 minutes", "moby/daemon.(*Daemon).ContainerLogs");
  EXPECT_EQ(describe_lock_holders(waiters), "");

  const std::string holders =
      goroutine("syscall", "syscall.Mount moby/daemon.(*Daemon).containerStart") +
      goroutine(
          "semacquire, 8 minutes, locked to thread",
          "sync.(*Mutex).Lock moby/daemon/logger/fluentd.(*fluentd).Close moby/container.(*Container).Reset "
          "moby/daemon.(*Daemon).handleContainerExit moby/daemon.(*Daemon).ProcessEvent");
  EXPECT_EQ(
      describe_lock_holders(waiters + holders),
      "the holder of a container's lock has waited 8 min for the log driver in daemon.handleContainerExit > "
      "container.Reset > fluentd.Close [semacquire]; another waits in daemon.containerStart > syscall.Mount "
      "[syscall]");
}

TEST(DockerStacks, SayWhatARemovalWaitsFor) {
  const std::string stacks =
      goroutine("syscall, 2 minutes",
                "os.RemoveAll moby/daemon.(*Daemon).cleanupContainer "
                "moby/daemon.(*Daemon).autoRemove moby/daemon.(*Daemon).handleContainerExit");
  EXPECT_THAT(describe_removals(stacks), HasSubstr("a removal has waited 2 min for the file system"));
  EXPECT_EQ(describe_lock_holders(stacks), describe_removals(stacks));
  EXPECT_EQ(describe_lock_holders("goroutine \n)\n()\n"), "");
}

}  // namespace
}  // namespace watchdog::tasks
