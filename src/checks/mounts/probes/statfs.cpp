#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <limits>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/text.h"
#include "checks/mounts/probes/handlers.h"
#include "checks/mounts/probes/namespaces.h"
#include "host/fd.h"
#include "host/proc.h"

// Asks file systems for their size, from child processes. Unlike a thread a child can be killed, which frees
// the mount again, and if the kernel will not let it die it holds nothing else of ours.
//
// While a child asks a file system, it locks the byte of a shared file that the device numbers. So only one
// process at a time can be stuck there, whichever worker or command started it.
namespace watchdog::mounts {
namespace {

constexpr std::size_t max_children = 16;

// Without it the probes still work, so a full or read-only /run is no error.
Fd open_locks() {
  const std::string folder(run_folder);
  if (!make_folder(folder, 0755)) return {};
  return Fd(open((folder + "/mount-probes.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
}

struct flock lock_on(Device device, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(device), .l_len = 1};
}

// What an earlier probe that is still stuck on this file system tells; empty if there is none.
std::string standing_fault(Device device, const Fd& locks, Duration timeout) {
  struct flock lock = lock_on(device, F_WRLCK);
  if (fcntl(locks.get(), F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return {};
  const Result<ProcessStat> stat = read_process_stat(lock.l_pid);
  return stat && age_of(*stat) >= timeout ? cat("has not answered for ", age_of(*stat)) : "";
}

void close_between(int first, int last) {
  if (first > last || syscall(SYS_close_range, first, last, 0) == 0) return;
  constexpr int plenty = 4096;  // Linux before 5.9 has no close_range.
  for (int fd = first; fd <= std::min(last, plenty); ++fd) close(fd);
}

// A statfs of the path would keep the mount busy while a slow server thinks, and the kubelet's unmount would
// fail and back off. A detached clone, which needs Linux 5.2, is in nobody's way.
int statfs_error(const char* path) {
  constexpr int open_tree_clone = 1;  // OPEN_TREE_CLONE, whose header clashes with the C library's.
  const Fd clone(static_cast<int>(syscall(SYS_open_tree, AT_FDCWD, path, open_tree_clone | AT_NO_AUTOMOUNT)));
  struct statfs ignored {};
  return (clone ? fstatfs(clone.get(), &ignored) : statfs(path, &ignored)) == 0 ? 0 : errno;
}

// The child of a process with threads may only make system calls.
[[noreturn]] void run_child(const std::vector<ProbeTarget>& targets, int answers, int locks,
                            int mount_namespace) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "mount-probe");
  if (mount_namespace >= 0 && setns(mount_namespace, CLONE_NEWNS) != 0) _exit(1);
  const auto [low, high] = std::minmax(answers, locks);
  close_between(0, low - 1);
  close_between(low + 1, high - 1);
  close_between(high + 1, std::numeric_limits<int>::max());
  for (const ProbeTarget& target : targets) {
    struct flock lock = lock_on(target.device, F_WRLCK);
    fcntl(locks, F_SETLKW, &lock);
    const int error = statfs_error(target.path.c_str());
    lock.l_type = F_UNLCK;
    fcntl(locks, F_SETLK, &lock);
    if (write(answers, &error, sizeof error) < 0) break;
  }
  _exit(0);
}

// Any other error is an answer, or says that the mount has gone.
std::string fault_of(int error) {
  constexpr std::array dead{ENOTCONN, ECONNABORTED, ESTALE, EIO, ETIMEDOUT, EHOSTDOWN, EHOSTUNREACH};
  if (std::ranges::find(dead, error) == dead.end()) return {};
  return cat("is dead: ", std::generic_category().message(error));
}

// Waits briefly for this child, and collects those that took longer to die.
void reap(int pid) {
  static std::mutex mutex;
  static std::vector<int> dying;
  const auto is_gone = [](int child) { return waitpid(child, nullptr, WNOHANG) != 0; };
  const Deadline deadline(20ms);
  bool gone = is_gone(pid);
  for (; !gone && !deadline.passed(); gone = is_gone(pid)) std::this_thread::sleep_for(1ms);
  const std::lock_guard lock(mutex);
  std::erase_if(dying, is_gone);
  if (!gone) dying.push_back(pid);
}

struct Child {
  int pid = 0;
  Fd answers;
  std::vector<ProbeTarget> unanswered;  // The first is being asked.
  Time last_heard = boot_time_now();

  Duration silence() const { return boot_time_now() - last_heard; }

  ~Child() {
    // It has not been waited for, so the pid is still its own.
    if (!unanswered.empty()) kill(pid, SIGKILL);
    reap(pid);
  }
};

Result<Done> start_child(std::list<Child>& children, const std::vector<ProbeTarget>& targets, const Fd& locks,
                         int namespace_pid) {
  const std::string namespace_file = proc_path(namespace_pid, "ns/mnt");
  const Fd mount_namespace(namespace_pid == 0 ? -1 : open(namespace_file.c_str(), O_RDONLY | O_CLOEXEC));
  if (namespace_pid != 0 && !mount_namespace) return errno_error(namespace_file);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return errno_error("pipe");
  Fd reading(ends[0]);
  const Fd writing(ends[1]);
  const int pid = fork();
  if (pid < 0) return Error{ErrorKind::local, errno_error("cannot start a process to probe mounts").message};
  if (pid == 0) run_child(targets, writing.get(), locks.get(), mount_namespace.get());
  Child& child = children.emplace_back();
  child.pid = pid;
  child.answers = std::move(reading);
  child.unanswered = targets;
  return Done{};
}

// Takes in what has arrived, without waiting.
void collect(Child& child, MountProbe::Reply& results) {
  while (!child.unanswered.empty()) {
    int error = 0;
    const ssize_t size = read(child.answers.get(), &error, sizeof error);
    if (size == 0) child.unanswered.clear();
    if (size <= 0) return;
    results[child.unanswered.front().device] = {fault_of(error), child.silence()};
    child.unanswered.erase(child.unanswered.begin());
    child.last_heard = boot_time_now();
  }
}

void collect_until(std::list<Child>& children, Deadline deadline, MountProbe::Reply& results) {
  while (true) {
    std::vector<pollfd> waiting;
    for (Child& child : children) {
      collect(child, results);
      if (!child.unanswered.empty()) waiting.push_back({.fd = child.answers.get(), .events = POLLIN});
    }
    if (waiting.empty() || deadline.passed()) return;
    poll(waiting.data(), waiting.size(), deadline.left_ms());
  }
}

Result<MountProbe::Reply> ask_mounts(const MountProbe& request) {
  const Fd locks = open_locks();
  MountProbe::Reply results;
  std::vector<ProbeTarget> targets;
  for (const ProbeTarget& target : request.targets) {
    if (std::string fault = standing_fault(target.device, locks, request.timeout); !fault.empty()) {
      results[target.device] = {std::move(fault)};
    } else {
      targets.push_back(target);
    }
  }
  if (targets.empty()) return results;

  // One process serves a healthy node, however many mounts it has.
  const Deadline deadline(request.timeout);
  std::list<Child> children;
  if (const auto started = start_child(children, targets, locks, request.namespace_pid); !started)
    return started.error();
  collect_until(children, deadline.at_most(std::min<Duration>(request.timeout / 10, 500ms)), results);

  // More of them share what is queued behind the mount that the first is waiting for.
  const std::vector<ProbeTarget>& rest = children.front().unanswered;
  const std::size_t count = std::min(rest.size(), max_children);
  for (std::size_t first = 1; first < count; ++first) {
    std::vector<ProbeTarget> share;
    for (std::size_t i = first; i < rest.size(); i += count - 1) share.push_back(rest[i]);
    (void)start_child(children, share, locks, request.namespace_pid);
  }
  collect_until(children, deadline, results);

  for (const Child& child : children) {
    // A mount whose turn came late has not had its time.
    if (child.unanswered.empty() || child.silence() < request.timeout * 3 / 4) continue;
    // Once a FUSE server has started, a caller sleeps in request_wait_answer instead.
    const bool awaits_server = read_wait_point(child.pid).starts_with("fuse_get_req");
    results.emplace(child.unanswered.front().device,
                    ProbeResult{cat("does not answer within ", request.timeout), {}, awaits_server});
  }
  return results;
}

}  // namespace

Result<MountProbe::Reply> probe_mounts(const MountProbe& request, Deadline /*deadline*/) {
  Result<MountProbe::Reply> results = ask_mounts(request);
  if (!results) return results;
  std::optional<std::string> cgroups;
  for (const ProbeTarget& target : request.targets) {
    const auto result = results->find(target.device);
    if (result == results->end() || result->second.fault.empty()) continue;
    for (const std::string& uid : target.pods) {
      // The unmount looks again, so a failure here allows nothing.
      if (!cgroups) cgroups = read_populated_cgroups().value_or("");
      if (has_process(*cgroups, {.kind = MountKind::volume, .pod_uid = uid}, {}))
        result->second.pods_with_process.insert(uid);
    }
  }
  return results;
}

}  // namespace watchdog::mounts
