#include "checks/tasks/probes/culprits.h"

#include <sys/stat.h>

#include <csignal>
#include <future>
#include <mutex>
#include <set>
#include <system_error>
#include <thread>

#include "base/text.h"
#include "checks/tasks/probes/bundles.h"
#include "host/file.h"

namespace watchdog::tasks {
namespace {

constexpr std::size_t family_limit = 1024;
constexpr Duration exit_wait = 2s;

// A reader that blocks is left behind on its thread, and that file is not tried again until it returns.
std::string read_or_abandon(const std::string& path) {
  static std::mutex& mutex = *new std::mutex;
  static std::set<std::string>& pending = *new std::set<std::string>;
  if (const std::lock_guard lock(mutex); !pending.insert(path).second) return "";
  const auto release = [path] {
    const std::lock_guard lock(mutex);
    pending.erase(path);
  };
  std::packaged_task<std::string()> task([path, release] {
    std::string text = read_file(path).value_or("");
    release();
    return text;
  });
  std::future<std::string> text = task.get_future();
  try {
    std::thread(std::move(task)).detach();
  } catch (const std::system_error&) {
    release();
    return "";
  }
  return text.wait_for(250ms) == std::future_status::ready ? text.get() : "";
}

// CRI-O moves conmon to a cgroup of its own among the pod's, which is named like a container's.
bool is_in_conmon_cgroup(int pid) {
  return base_name(read_systemd_cgroup(pid)).starts_with("crio-conmon-") &&
         split(read_status_field(pid, "NSpid")).size() == 1;
}

bool is_on_host(int pid) {
  return is_host_process(pid) || is_in_conmon_cgroup(pid);
}

// What runc and crun start is a copy of themselves or a hook. What a wrapper script starts is no hook.
// `runtime` is the program of the OCI runtime above this process, if there is one.
std::string find_hook(const ProcessStat& process, const std::string& runtime = "", int depth = 0) {
  constexpr int max_depth = 6;
  const Words words = read_words(process, "cmdline");
  const std::optional<OciCall> call = parse_oci_call(words);
  const bool is_runtime =
      call ? call->program == words[0] : process.name.starts_with("runc:[") || is_oci_init(words, runtime);
  if (!runtime.empty() && !is_runtime) return describe_process(process.id.pid);
  const std::string program = is_runtime && call ? call->program : runtime;
  if (depth == max_depth) return "";
  for (const ProcessStat& child : living_children(process.id.pid)) {
    if (std::string hook = find_hook(child, program, depth + 1); !hook.empty()) return hook;
  }
  return "";
}

// The process and those below it that are helpers too, parents first.
std::vector<ProcessId> family_of(ProcessId process) {
  std::vector<ProcessId> family{process};
  for (std::size_t index = 0; index < family.size() && family.size() < family_limit; ++index) {
    for (const ProcessStat& child : living_children(family[index].pid)) {
      if (is_helper_of(child.id.pid, process.pid)) family.push_back(child.id);
    }
  }
  return family;
}

Result<ActionReply> kill_all(const std::vector<ProcessId>& processes, Deadline deadline) {
  std::vector<std::string> pids;
  for (const ProcessId process : processes) {
    if (is_traced(process.pid))
      return Error{ErrorKind::failed, cat("pid ", process.pid, " is under a debugger")};
  }
  for (const ProcessId process : processes) {
    const Result<Done> sent = send_signal(process, SIGKILL);
    if (!sent && !sent.failed_with(ErrorKind::not_found)) return sent.error();
    if (sent) pids.push_back(cat(process.pid));
  }
  const Deadline wait = deadline.at_most(exit_wait);
  for (const ProcessId process : processes) {
    if (wait_for_exit(process, wait)) continue;
    return Error{ErrorKind::failed, cat(describe_process(process.pid), ", and cannot be killed")};
  }
  return ActionReply{pids.empty() ? "it had already ended" : cat("killed pid ", join(pids, ", "))};
}

}  // namespace

bool is_trusted(int pid) {
  struct stat owner {};
  struct stat its_root {};
  struct stat host_root {};
  // Its root comes last: a container's may be a dead mount.
  return is_on_host(pid) && stat(proc_path(pid, "").c_str(), &owner) == 0 && owner.st_uid == 0 &&
         stat(proc_path(pid, "root").c_str(), &its_root) == 0 && stat("/proc/1/root", &host_root) == 0 &&
         its_root.st_dev == host_root.st_dev && its_root.st_ino == host_root.st_ino;
}

bool is_conmon_of(const ProcessStat& process, int crio) {
  const int pid = process.id.pid;
  return crio > 0 && process.name == "conmon" && (is_in_conmon_cgroup(pid) || is_helper_of(pid, crio)) &&
         is_trusted(pid);
}

bool is_helper_of(int pid, int owner) {
  const std::string cgroup = read_systemd_cgroup(pid);
  return !cgroup.empty() && cgroup == read_systemd_cgroup(owner) && is_on_host(pid);
}

Words read_words(const ProcessStat& process, std::string_view entry) {
  const std::string path = proc_path(process.id.pid, entry);
  const std::string text = process.state == 'D' ? read_or_abandon(path) : read_file(path).value_or("");
  const std::vector<std::string_view> words = split(text, std::string_view("\0", 1));
  return {words.begin(), words.end()};
}

Culprit examine(const ProcessStat& process) {
  const int pid = process.id.pid;
  return {.id = process.id,
          .age = age_of(process),
          .state = process.state,
          .traced = is_traced(pid),
          .kill_pending = process.state == 'D' && has_signal(pid, "ShdPnd", SIGKILL),
          .description = describe_process(pid)};
}

std::optional<OciCall> as_oci_call(const ProcessStat& process, int caller) {
  std::optional<OciCall> call = parse_oci_call(read_words(process, "cmdline"));
  if (!call) return call;
  call->process = examine(process);
  call->caller = caller;
  if (call->starts() || call->verb == "delete") call->hook = find_hook(process);
  if (call->verb != "start" || !call->hook.empty()) return call;
  // A startContainer hook runs under the container's first process, which `create` has left to the shim.
  const Result<ProcessStat> init = read_process_stat(read_bundle(call->bundle).init_pid);
  if (init && init->parent == process.parent && init->name.starts_with("runc:[")) {
    const std::vector<ProcessStat> hooks = living_children(init->id.pid);
    if (!hooks.empty()) call->hook = describe_process(hooks[0].id.pid);
  }
  return call;
}

std::vector<ProcessStat> living_children(int pid) {
  std::vector<ProcessStat> children;
  for (const int child : list_children(pid)) {
    const Result<ProcessStat> stat = read_process_stat(child);
    if (stat && stat->parent == pid && (stat->state != 'Z' || stat->threads > 1)) children.push_back(*stat);
  }
  return children;
}

Result<ActionReply> kill_helpers(const KillHelpersRequest& request, Deadline deadline) {
  std::vector<ProcessId> victims;
  for (const ProcessId process : request.processes) {
    if (!is_alive(process)) continue;
    if (!is_on_host(process.pid)) {
      return Error{ErrorKind::failed, cat("pid ", process.pid, " is not a process of the host")};
    }
    for (const ProcessId member : family_of(process)) victims.push_back(member);
  }
  return kill_all(victims, deadline);
}

Result<ActionReply> kill_leaked_shim(const KillLeakedShimRequest& request, Deadline deadline) {
  if (is_alive(request.process) && !living_children(request.process.pid).empty()) {
    return Error{ErrorKind::failed, cat("pid ", request.process.pid, " has a living child")};
  }
  return kill_all({request.process}, deadline);
}

}  // namespace watchdog::tasks
