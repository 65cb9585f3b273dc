#include "host/process.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/text.h"
#include "host/cgroup.h"
#include "host/fd.h"
#include "host/proc.h"

namespace watchdog {
namespace {

Duration from_ticks(std::int64_t ticks) {
  static const std::int64_t per_second = sysconf(_SC_CLK_TCK);
  constexpr std::int64_t max_ticks = std::int64_t{1} << 42;
  return Duration(std::clamp<std::int64_t>(ticks, 0, max_ticks) * 1'000'000 / per_second);
}

}  // namespace

Result<ProcessStat> parse_process_stat(std::string_view text) {
  // The name may hold spaces and brackets, so the fields start at the last ')'.
  const std::size_t open = text.find('(');
  const std::size_t close = text.rfind(')');
  const Error malformed{ErrorKind::invalid, "a process's stat file is malformed"};
  if (close == std::string_view::npos || open > close) return malformed;
  const std::vector<std::string_view> fields = split(text.substr(close + 1), " ");
  const auto pid = parse_integer(trim(text.substr(0, open)));
  if (!pid || fields.size() < 20) return malformed;
  // Numbered as in proc(5).
  const auto field = [&fields](std::size_t number) {
    return number - 3 < fields.size() ? parse_integer(trim(fields[number - 3])).value_or(0) : 0;
  };
  return ProcessStat{.id = {static_cast<int>(*pid), static_cast<std::uint64_t>(field(22))},
                     .name = std::string(text.substr(open + 1, close - open - 1)),
                     .state = fields[0][0],
                     .parent = static_cast<int>(field(4)),
                     .session = static_cast<int>(field(6)),
                     .threads = static_cast<int>(field(20)),
                     .cpu = from_ticks(field(14)) + from_ticks(field(15)),
                     .started = from_ticks(field(22)),
                     .reaped_cpu = from_ticks(field(16)) + from_ticks(field(17)),
                     .major_faults = field(12),
                     .wait_status = static_cast<int>(field(52))};
}

Result<ProcessStat> read_process_stat(int pid) {
  const Result<std::string> text = read_file(proc_path(pid, "stat"));
  if (!text) return text.error();
  return parse_process_stat(*text);
}

Duration age_of(const ProcessStat& process) {
  return boot_time_now().time_since_epoch() - process.started;
}

std::string proc_path(int pid, std::string_view entry) {
  return cat("/proc/", pid, "/", entry);
}

Result<std::vector<std::string>> read_arguments(int pid) {
  const Result<std::string> text = read_file(proc_path(pid, "cmdline"));
  if (!text) return text.error();
  return split_at_nul(*text);
}

std::optional<std::string> read_environment_variable(int pid, std::string_view name) {
  const std::string prefix = cat(name, '=');
  for (const std::string& entry : split_at_nul(read_proc(pid, "environ"))) {
    if (entry.starts_with(prefix)) return entry.substr(prefix.size());
  }
  return std::nullopt;
}

std::string read_proc_link(int pid, std::string_view entry) {
  constexpr std::string_view replaced = " (deleted)";
  std::string path = read_link(proc_path(pid, entry)).value_or("");
  if (path.ends_with(replaced)) path.resize(path.size() - replaced.size());
  return path;
}

std::string read_wait_point(int pid) {
  const std::string function = read_proc(pid, "wchan");
  return function == "0" ? "" : function;
}

std::string read_status_field(int pid, std::string_view field) {
  const std::string status = read_proc(pid, "status");
  for (const std::string_view line : split(status, "\n")) {
    if (line.starts_with(field) && line.substr(field.size()).starts_with(':')) {
      return std::string(trim(line.substr(field.size() + 1)));
    }
  }
  return "";
}

bool has_signal(int pid, std::string_view mask, int signal) {
  const std::string digits = read_status_field(pid, mask);
  const auto low_signals =
      parse_integer(digits.substr(digits.size() - std::min<std::size_t>(digits.size(), 8)), 16);
  return (low_signals.value_or(0) >> (signal - 1) & 1) != 0;
}

bool is_traced(int pid) {
  return parse_integer(read_status_field(pid, "TracerPid")).value_or(0) != 0;
}

bool is_alive(ProcessId process) {
  const Result<ProcessStat> stat = read_process_stat(process.pid);
  if (!stat) return could_not_probe(stat.error());
  return stat->id == process && stat->state != 'X' && (stat->state != 'Z' || stat->threads > 1);
}

std::string read_systemd_cgroup(int pid) {
  return read_cgroup_paths(pid).unit;
}

std::string service_of_cgroup(std::string_view cgroup) {
  for (const std::string_view part : split(cgroup, "/")) {
    if (part == "user.slice" || part.starts_with("kubepods")) break;
    if (!part.ends_with(".slice")) return part.ends_with(".service") ? std::string(part) : "";
  }
  return "";
}

bool is_host_process(int pid) {
  if (read_namespace_pids(pid).size() != 1) return false;
  const std::string cgroup = read_systemd_cgroup(pid);
  for (const std::string_view part : split(cgroup, "/")) {
    // Every runtime names a container's cgroup after its id, which is 64 hexadecimal digits.
    std::size_t run = 0;
    for (const char letter : part) {
      run = std::isxdigit(static_cast<unsigned char>(letter)) != 0 ? run + 1 : 0;
      if (run == 64) return false;
    }
    if (part.starts_with("kubepods") || part == "docker" || part == "k8s.io" || part == "moby") return false;
  }
  return true;
}

std::string describe_process(int pid) {
  const Result<ProcessStat> stat = read_process_stat(pid);
  if (!stat) return cat("pid ", pid, " is gone");
  const std::string wait_point = read_wait_point(pid);
  return cat("pid ", pid, " (", stat->name, ") is in state ", stat->state,
             wait_point.empty() ? "" : ", waiting in ", wait_point);
}

Result<Done> send_signal(ProcessId process, int signal) {
  const std::string what = cat("pid ", process.pid);
  if (process.pid <= 1) return Error{ErrorKind::invalid, cat("refusing to signal ", what)};
  // The start time is read after the pidfd is open, so both are of one process.
  const Fd pidfd(static_cast<int>(syscall(SYS_pidfd_open, process.pid, 0)));
  const Result<ProcessStat> stat = read_process_stat(process.pid);
  if (!stat && !stat.failed_with(ErrorKind::not_found)) return stat.error();
  if (!stat || stat->id != process) return Error{ErrorKind::not_found, cat(what, " is gone")};
  const long sent =
      pidfd ? syscall(SYS_pidfd_send_signal, pidfd.get(), signal, nullptr, 0) : kill(process.pid, signal);
  if (sent < 0) return errno_error(what);
  return Done{};
}

bool wait_for_exit(ProcessId process, Deadline deadline) {
  while (is_alive(process)) {
    if (deadline.passed()) return false;
    std::this_thread::sleep_for(deadline.at_most(5ms).left());
  }
  return true;
}

}  // namespace watchdog
