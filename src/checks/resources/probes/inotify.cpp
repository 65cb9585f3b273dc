#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "checks/resources/probes/holders.h"
#include "checks/resources/probes/probes.h"
#include "host/fd.h"
#include "host/proc.h"

// The kernel limits inotify for each user and publishes no count. Asking for one more shows cheaply that a
// limit is reached; how near it is shows only in the open files of every process.
namespace watchdog::resources {
namespace {

std::optional<LimitUsage::Kind> find_refused() {
  const Fd instance(inotify_init1(IN_CLOEXEC));
  if (!instance) {
    // EMFILE also means that we ourselves have no descriptor left.
    const bool at_limit = errno == EMFILE && Fd(open("/dev/null", O_RDONLY | O_CLOEXEC));
    return at_limit ? std::optional(LimitUsage::Kind::inotify_instances) : std::nullopt;
  }
  if (inotify_add_watch(instance.get(), "/dev/null", IN_DELETE_SELF) < 0 && errno == ENOSPC) {
    return LimitUsage::Kind::inotify_watches;
  }
  return std::nullopt;
}

// Read in pieces, since the list of a process with a million watches is larger than all our memory.
std::int64_t count_watches(const std::string& fdinfo) {
  constexpr std::int64_t header_lines = 4;
  const Fd file(open(fdinfo.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 16384> piece{};
  std::int64_t lines = 0;
  for (ssize_t size = 0; (size = read(file.get(), piece.data(), piece.size())) > 0;) {
    lines += std::count(piece.begin(), piece.begin() + size, '\n');
  }
  return std::max<std::int64_t>(lines - header_lines, 0);
}

void count_process(int pid, HolderCounts& instances, HolderCounts& watches) {
  struct stat status {};
  if (stat(proc_path(pid, "fd").c_str(), &status) != 0 || status.st_uid != geteuid()) return;
  for (const int fd : list_fds(pid)) {
    if (read_fd_link(pid, fd) != "anon_inode:inotify") continue;
    instances.add_process(pid, 1);
    watches.add_process(pid, count_watches(proc_path(pid, cat("fdinfo/", fd))));
  }
}

LimitUsage make_limit(LimitUsage::Kind kind, const std::string& what, const HolderCounts& counts,
                      bool refused) {
  LimitUsage usage{kind, "fs.inotify.max_user_" + what};
  usage.limit = read_number("/proc/sys/fs/inotify/max_user_" + what).value_or(0);
  // A user namespace has a limit of its own.
  if (const auto own = read_number("/proc/sys/user/max_inotify_" + what); own && *own < usage.limit) {
    usage.place = "user.max_inotify_" + what;
    usage.limit = *own;
  }
  usage.holders = counts.largest();
  // An instance that a child has inherited is counted twice, so only the kernel's refusal means "used up".
  usage.used = refused ? usage.limit : std::min(counts.total(), usage.limit * 97 / 100 - 1);
  return usage;
}

}  // namespace

bool is_inotify_refused() {
  return find_refused().has_value();
}

Result<std::vector<LimitUsage>> count_inotify(const InotifyRequest& /*request*/, Deadline deadline) {
  HolderCounts instances;
  HolderCounts watches;
  const Deadline enough = deadline.at_most(deadline.left() / 2);
  for (const int pid : list_pids()) {
    if (!enough.passed()) count_process(pid, instances, watches);
  }
  const std::optional<LimitUsage::Kind> refused = find_refused();
  using enum LimitUsage::Kind;
  return std::vector{make_limit(inotify_instances, "instances", instances, refused == inotify_instances),
                     make_limit(inotify_watches, "watches", watches, refused == inotify_watches)};
}

}  // namespace watchdog::resources
