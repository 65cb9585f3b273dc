#include "checks/exec/probes/shim_watch.h"

#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "host/file.h"

namespace watchdog::exec {
namespace {

// A shim that is told to drop an exec waits for its output to close, for 2 s or more. We may
// notice its exit late.
constexpr Duration shortest_drain = 1s;
// How long containerd may take to act on our hang-up while other execs confuse the picture.
constexpr Duration hang_up_grace = 3s;

bool is_pid_file(std::string_view name) {
  return name.ends_with(".pid") && !name.starts_with('.');
}

}  // namespace

std::optional<ShimWatch> ShimWatch::open(const Census& census, const RunRequest& request) {
  if (!census.can_see()) return std::nullopt;
  if (!base_name(read_proc_link(census.shim_pid(), "exe")).starts_with("containerd-shim-runc"))
    return std::nullopt;
  // A shim works in its sandbox's bundle, and those of the pod's containers lie beside that.
  const std::string sandbox = read_link(proc_path(census.shim_pid(), "cwd")).value_or("");
  std::string bundle = cat(folder_of(sandbox), '/', request.container);
  if (!exists(bundle + "/init.pid")) return std::nullopt;
  return ShimWatch(census, request, std::move(bundle));
}

ShimWatch::ShimWatch(const Census& census, const RunRequest& request, std::string bundle)
    : census_(&census),
      request_(&request),
      bundle_(std::move(bundle)),
      events_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  saw_all_ =
      events_ && inotify_add_watch(events_.get(), bundle_.c_str(), IN_CREATE | IN_MOVED_TO | IN_DELETE) >= 0;
  for (std::string& name : list_folder(bundle_).value_or({})) earlier_.insert(std::move(name));
}

void ShimWatch::note(const std::string& file) {
  if (!is_pid_file(file) || earlier_.contains(file)) return;
  Exec& exec = execs_[file];
  if (exec.pid != 0 || exec.removed) return;
  exec.pid =
      static_cast<int>(parse_integer(trim(read_file(cat(bundle_, '/', file)).value_or(""))).value_or(0));
}

void ShimWatch::read_events() {
  std::array<char, 4096> buffer;
  for (ssize_t size = 0; (size = read(events_.get(), buffer.data(), buffer.size())) > 0;) {
    for (std::size_t at = 0; at < static_cast<std::size_t>(size);) {
      inotify_event event;
      std::memcpy(&event, &buffer[at], sizeof event);
      if ((event.mask & IN_Q_OVERFLOW) != 0) saw_all_ = false;
      if (event.len > 0) note(&buffer[at + sizeof event]);
      at += sizeof event + event.len;
    }
  }
}

// While `runc exec` runs, its arguments name the exec's pid file and a file that holds the command.
void ShimWatch::note_other_commands() {
  for (const int runc : oci_runtimes()) {
    // One that is blocked in the kernel may hold the lock that reading its arguments needs.
    if (read_process_stat(runc).value_or({}).state == 'D') continue;
    const std::vector<std::string> arguments = read_arguments(runc).value_or({});
    const auto value_of = [&arguments](std::string_view flag) {
      const auto found = std::ranges::find(arguments, flag);
      return arguments.end() - found > 1 ? found[1] : "";
    };
    const std::string file = value_of("--process");
    if (file.empty()) continue;
    const Result<Json> process = Json::parse(read_file(proc_path(runc, "root") + file).value_or(""));
    if (process && (*process)["args"].dump() != Json::array_of(request_->command).dump()) {
      others_.emplace(base_name(value_of("--pid-file")));
    }
  }
}

void ShimWatch::observe(Duration wait) {
  pollfd waiting{.fd = events_.get(), .events = POLLIN};
  if (poll(&waiting, 1, Deadline(wait).left_ms()) > 0) read_events();
  note_other_commands();
  if (!saw_all_) {
    for (const std::string& name : list_folder(bundle_).value_or({})) note(name);
  }
  for (auto& [file, exec] : execs_) {
    if (exec.removed) continue;
    note(file);
    if (!exec.exited && exec.pid > 0 && !exists(proc_path(exec.pid, "stat"))) exec.exited = boot_time_now();
    if (!exists(cat(bundle_, '/', file))) exec.removed = boot_time_now();
  }
}

std::optional<int> ShimWatch::ours_while_overdue() {
  if (!overdue_) {
    if (is_starting_one()) return std::nullopt;
    observe(0s);
    std::vector<const Exec*> open;
    for (const auto& [file, exec] : execs_) {
      if (!exec.removed && !others_.contains(file)) open.push_back(&exec);
    }
    if (open.empty()) return std::nullopt;
    overdue_ = std::move(open);
  }
  // One that has only just ended may be ours, with its reply on the way.
  std::erase_if(*overdue_,
                [](const Exec* exec) { return exec->removed && boot_time_now() - *exec->removed > 1s; });
  if (overdue_->size() != 1 || overdue_->front()->removed || !overdue_->front()->exited) return std::nullopt;
  return overdue_->front()->pid;
}

std::optional<int> ShimWatch::ours_after_reply(Time earliest) {
  observe(0s);
  std::vector<int> ended;
  for (const auto& [file, exec] : execs_) {
    if (exec.removed && *exec.removed >= earliest && !others_.contains(file)) ended.push_back(exec.pid);
  }
  if (!saw_all_ || ended.size() != 1) return std::nullopt;
  return ended[0];
}

// The shim's runc stays in the shim's session, and no process of a container does.
std::vector<int> ShimWatch::oci_runtimes() const {
  const int session = getsid(census_->shim_pid());
  std::vector<int> children = list_children(census_->shim_pid());
  std::erase_if(children, [session](int pid) { return getsid(pid) != session; });
  return children;
}

bool ShimWatch::is_starting_one() const {
  return !oci_runtimes().empty();
}

// containerd drops an exec whose output is still open only when its caller has left.
bool ShimWatch::was_abandoned(const Exec& exec) const {
  if (!exec.exited || !exec.removed || *exec.removed - *exec.exited < shortest_drain) return false;
  const std::vector<ProcessStat> members = census_->members_of(exec.pid);
  return std::any_of(members.begin(), members.end(),
                     [](const ProcessStat& member) { return writes_to_pipe(member.id.pid); });
}

std::optional<int> ShimWatch::ours_after_hang_up(Time hang_up, Deadline deadline) {
  // If one is still being started, that may be ours, and whatever has begun already may be another's.
  bool starting = is_starting_one();
  const bool all_had_begun = !starting;
  std::set<const Exec*> candidates;
  for (bool admitting = true;; admitting = std::exchange(starting, starting && is_starting_one())) {
    observe(candidates.empty() && !starting ? 0ms : 20ms);
    for (const auto& [file, exec] : execs_) {
      if (others_.contains(file)) continue;
      if (admitting && (!exec.removed || *exec.removed >= hang_up)) candidates.insert(&exec);
    }

    std::vector<int> removed;
    std::vector<int> abandoned;
    bool draining = false;
    for (const Exec* exec : candidates) {
      if (all_had_begun && candidates.size() == 1 && exec->exited) return exec->pid;
      if (exec->removed) removed.push_back(exec->pid);
      if (was_abandoned(*exec)) abandoned.push_back(exec->pid);
      draining = draining || (exec->exited && !exec->removed);
    }
    if (abandoned.size() == 1) return abandoned[0];
    const bool all_ended = !starting && !admitting && removed.size() == candidates.size();
    const bool rest_live_on = !draining && !removed.empty() && boot_time_now() - hang_up > hang_up_grace;
    if (all_ended || rest_live_on || deadline.passed()) {
      if (all_had_begun && removed.size() == 1 && !draining) return removed[0];
      return std::nullopt;
    }
  }
}

std::set<int> ShimWatch::other_sessions() const {
  std::set<int> sessions;
  for (const auto& [file, exec] : execs_) {
    if ((!exec.removed && !exec.exited) || others_.contains(file)) sessions.insert(exec.pid);
  }
  return sessions;
}

}  // namespace watchdog::exec
