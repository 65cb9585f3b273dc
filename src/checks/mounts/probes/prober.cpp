#include "checks/mounts/probes/prober.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/text.h"
#include "host/deadline.h"
#include "host/file.h"
#include "host/process.h"

namespace watchdog::mounts {
namespace {

struct flock lock_on(Device device, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(device), .l_len = 1};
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

}  // namespace

Prober::Prober(int pid, Fd answers, std::vector<ProbeTarget> targets)
    : pid_(pid), answers_(std::move(answers)), targets_(std::move(targets)), last_heard_(boot_time_now()) {}

Result<Prober> Prober::start(std::vector<ProbeTarget> targets, const Fd& locks, int namespace_pid) {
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
  return Prober(pid, std::move(reading), std::move(targets));
}

Prober::~Prober() {
  if (!answers_) return;
  // It has not been waited for, so the pid is still its own.
  if (!finished()) kill(pid_, SIGKILL);
  reap(pid_);
}

int Prober::asking(Device device, const Fd& locks) {
  struct flock lock = lock_on(device, F_WRLCK);
  return fcntl(locks.get(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

void Prober::collect(MountProbe::Reply& results) {
  while (!finished()) {
    int error = 0;
    const ssize_t size = read(answers_.get(), &error, sizeof error);
    ended_ = size == 0;
    if (size <= 0) return;
    results[targets_[answered_++].device] = {fault_of(error), silence()};
    last_heard_ = boot_time_now();
  }
}

std::vector<ProbeTarget> Prober::unanswered() const {
  return {targets_.begin() + static_cast<std::ptrdiff_t>(answered_), targets_.end()};
}

bool Prober::awaits_fuse_init() const {
  // Once the server has started, a caller sleeps in request_wait_answer instead.
  return read_file(proc_path(pid_, "wchan")).value_or("").starts_with("fuse_get_req");
}

Duration Prober::silence() const {
  return boot_time_now() - last_heard_;
}

}  // namespace watchdog::mounts
