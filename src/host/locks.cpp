// /proc/locks alone cannot name a holder. It has no pid for an OFD lock, keeps the pid of a process that has
// gone (or hides the lock, in a PID namespace), and knows no waiter that polls. So the waiters are found by
// their system calls and open files, and the holders by the "lock:" lines in /proc/PID/fdinfo.
#include "host/locks.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "host/attribution.h"
#include "host/open_files.h"
#include "host/proc.h"

namespace watchdog {
namespace {

constexpr std::size_t max_family = 64;
constexpr std::size_t max_chain = 3;

// A file whose lock a process may be waiting for.
struct Wanted {
  int pid = 0;
  int fd = 0;
  FileId file;
  bool blocked = false;
  std::string guess;  // Its path, if the process does not have it open.
};

struct Holder {
  int pid = 0;
  int taken_by = 0;  // -1 for an OFD lock, and 0 if that process has gone and we are in a PID namespace.
};

std::vector<int> family_in_cgroup(int pid) {
  const std::string cgroup = read_systemd_cgroup(pid);
  std::vector<int> family{pid};
  for (std::size_t index = 0; index < family.size(); ++index) {
    for (const int child : list_children(family[index])) {
      if (family.size() < max_family && read_systemd_cgroup(child) == cgroup) family.push_back(child);
    }
  }
  return family;
}

// The descriptors on which its threads are blocked in a call that takes a lock.
std::set<std::int64_t> find_blocked_fds(int pid) {
  std::set<std::int64_t> fds;
  for (const int thread : list_threads(pid)) {
    if (const auto fd = fd_of_lock_call(read_proc(pid, thread, "syscall"))) fds.insert(*fd);
  }
  return fds;
}

// Certain waits come first.
std::vector<Wanted> find_wanted(const std::vector<int>& family, const std::string& guess, Deadline deadline) {
  std::vector<Wanted> wanted;
  for (const int member : family) {
    const Result<ProcessStat> process = read_process_stat(member);
    if (!process || process->state == 'T' || process->state == 't') continue;
    const std::set<std::int64_t> blocked = find_blocked_fds(member);
    for_each_open_file({member}, deadline, [&](int pid, int fd, const FileStatus& file) {
      if (blocked.contains(fd) || fd > STDERR_FILENO)
        wanted.push_back({pid, fd, file.id, blocked.contains(fd)});
    });
    if (member != family.front() || guess.empty()) continue;
    if (const std::optional<FileStatus> file = read_cached_status(proc_path(member, "root" + guess)))
      wanted.push_back({.pid = member, .file = file->id, .guess = guess});
  }
  std::ranges::stable_sort(wanted, {},
                           [](const Wanted& each) { return std::pair(!each.blocked, !each.guess.empty()); });
  return wanted;
}

void find_holders(std::map<FileId, std::vector<Holder>>& holders, Deadline deadline) {
  // Those that took a lock go first: before their children, and before the search reaches its bounds.
  const std::string table = read_or_empty("/proc/locks");
  std::set<int> takers;
  for (const std::string_view line : split(table, "\n")) takers.insert(pid_of_lock(line));
  std::vector<int> pids = list_pids();
  std::stable_partition(pids.begin(), pids.end(), [&takers](int pid) { return takers.contains(pid); });

  for_each_open_file(pids, deadline, [&holders](int pid, int fd, const FileStatus& file) {
    const auto found = holders.find(file.id);
    if (found == holders.end()) return;
    constexpr std::string_view marker = "\nlock:";
    const std::string info = read_proc(pid, cat("fdinfo/", fd));
    if (const std::size_t at = info.find(marker); at != std::string::npos)
      found->second.push_back({pid, pid_of_lock(info.substr(at + marker.size(), 100))});
  });
}

std::optional<HeldLock> find_held(const Wanted& wanted, const std::vector<Holder>& holders,
                                  const std::vector<int>& family) {
  const auto is_own = [&family](const Holder& holder) { return std::ranges::count(family, holder.pid) > 0; };
  const auto foreign = std::ranges::find_if_not(holders, is_own);
  const bool shares_it = std::ranges::any_of(holders, is_own);
  if (wanted.blocked ? shares_it && foreign == holders.end() : shares_it || holders.empty())
    return std::nullopt;
  const bool guessed = !wanted.guess.empty();
  HeldLock lock{.path = guessed ? wanted.guess : read_fd_link(wanted.pid, wanted.fd),
                .polled = !wanted.blocked,
                .guessed = guessed};
  if (foreign == holders.end()) return lock;
  lock.holder = attribute_process(foreign->pid);
  lock.inherited = foreign->taken_by >= 0 && !exists(proc_path(foreign->taken_by, ""));
  return lock;
}

std::map<int, LockWait> find_direct_waits(const std::vector<int>& pids, Deadline deadline,
                                          const std::map<int, std::string>& guesses = {}) {
  std::map<int, std::vector<int>> families;
  std::map<int, std::vector<Wanted>> wanted;
  std::map<FileId, std::vector<Holder>> holders;
  for (const int pid : pids) {
    if (deadline.passed()) break;
    families[pid] = family_in_cgroup(pid);
    wanted[pid] = find_wanted(families[pid], guesses.contains(pid) ? guesses.at(pid) : "", deadline);
    for (const Wanted& each : wanted[pid]) holders.try_emplace(each.file);
  }
  if (!holders.empty()) find_holders(holders, deadline);

  std::map<int, LockWait> waits;
  for (const auto& [pid, files] : wanted) {
    for (const Wanted& each : files) {
      const std::optional<HeldLock> lock = find_held(each, holders[each.file], families[pid]);
      if (!lock) continue;
      waits[pid] = {attribute_process(each.pid), {*lock}};
      break;
    }
  }
  return waits;
}

}  // namespace

int pid_of_lock(std::string_view line) {
  const std::vector<std::string_view> words = split(line);
  return words.size() < 5 ? 0 : static_cast<int>(parse_integer(words[4]).value_or(0));
}

std::optional<std::int64_t> fd_of_lock_call(std::string_view call) {
  const std::vector<std::string_view> words = split(call, " x");
  if (words.size() < 5) return std::nullopt;
  const auto number = parse_integer(words[0]);
  const auto command = parse_integer(words[4], 16);
  const bool waits =
      number == SYS_flock || (number == SYS_fcntl && (command == F_SETLKW || command == F_OFD_SETLKW));
  return waits ? parse_integer(words[2], 16) : std::nullopt;
}

std::map<int, LockWait> find_lock_waits(const std::vector<int>& pids, Deadline deadline,
                                        const std::map<int, std::string>& guesses) {
  std::map<int, LockWait> waits = find_direct_waits(pids, deadline, guesses);
  std::map<int, std::optional<HeldLock>> next_of;  // By holder: many waiters share one.
  for (auto& [pid, wait] : waits) {
    while (wait.locks.size() < max_chain && wait.locks.back().holder.pid != 0) {
      const int holder = wait.locks.back().holder.pid;
      if (!next_of.contains(holder)) {
        const std::map<int, LockWait> found = find_direct_waits({holder}, deadline);
        next_of[holder] = found.empty() ? std::nullopt : std::optional(found.at(holder).locks.front());
      }
      const std::optional<HeldLock>& next = next_of[holder];
      if (!next || std::ranges::count(wait.locks, next->path, &HeldLock::path) > 0) break;
      wait.locks.push_back(*next);
    }
  }
  return waits;
}

}  // namespace watchdog
