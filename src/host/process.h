#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "engine/process_id.h"
#include "host/deadline.h"

namespace watchdog {

// For a program that we start, where no PATH is given.
inline constexpr std::string_view usual_path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

struct ProcessStat {
  ProcessId id;
  std::string name;  // Chosen by the process itself, so it proves nothing.
  char state = '?';
  int parent = 0;
  int session = 0;
  int threads = 0;
  Duration cpu{};
  Duration started{};     // Since boot.
  Duration reaped_cpu{};  // Of the children that it has waited for.
  std::int64_t major_faults = 0;
  int wait_status = 0;  // Of a zombie.
};

Result<ProcessStat> parse_process_stat(std::string_view text);
Result<ProcessStat> read_process_stat(int pid);
Duration age_of(const ProcessStat& process);

std::string proc_path(int pid, std::string_view entry);
std::vector<int> list_pids();
std::vector<int> list_children(int pid);  // Of all its threads.
Result<std::vector<std::string>> read_arguments(int pid);
std::optional<std::string> read_environment_variable(int pid, std::string_view name);
// "exe" or "cwd", without " (deleted)"; empty if it cannot be read.
std::string read_proc_link(int pid, std::string_view entry);
std::string read_wait_point(int pid);  // The kernel function that it sleeps in; empty if it runs.

// One value of /proc/PID/status, such as "TracerPid".
std::string read_status_field(int pid, std::string_view field);
// Whether a mask of that file, such as "SigCgt", has this signal, which is one of the first 32.
bool has_signal(int pid, std::string_view mask, int signal);
bool is_traced(int pid);
bool is_alive(ProcessId process);  // A zombie whose threads have all ended is not.

// Its path in systemd's hierarchy, on any cgroup layout.
std::string read_systemd_cgroup(int pid);
// The system service that owns a cgroup; empty for containers, user sessions and scopes.
std::string service_of_cgroup(std::string_view cgroup);
// Whether it is in our own PID namespace and in no container's cgroup.
bool is_host_process(int pid);

// "pid 42 (runc) is in state D, waiting in fuse_get_req"
std::string describe_process(int pid);

// Goes through a pidfd, never to pid 1 or below, and fails with not_found if the pid has been reused.
Result<Done> send_signal(ProcessId process, int signal);
bool wait_for_exit(ProcessId process, Deadline deadline);

}  // namespace watchdog
