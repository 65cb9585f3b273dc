#include <sys/utsname.h>

#include <algorithm>

#include "base/text.h"
#include "bundle/requests.h"
#include "host/file.h"
#include "host/process.h"

namespace watchdog::bundle {
namespace {

constexpr std::size_t max_processes = 10000;
constexpr std::size_t max_stacks = 50;

std::string content_or_error(const std::string& path) {
  const Result<std::string> text = read_file(path, 2 * mebibyte);
  return text ? *text : text.error().message + "\n";
}

std::string describe_system() {
  utsname system{};
  uname(&system);
  std::string text = cat(system.sysname, " ", system.release, " ", system.version, " ", system.machine, "\n");
  for (const char* path :
       {"/etc/os-release", "/proc/uptime", "/proc/loadavg", "/proc/pressure/cpu", "/proc/pressure/memory",
        "/proc/pressure/io", "/proc/meminfo", "/proc/cgroups", "/proc/sys/fs/file-nr",
        "/proc/sys/kernel/pid_max", "/proc/sys/fs/inotify/max_user_instances",
        "/proc/sys/fs/inotify/max_user_watches"}) {
    text += cat("\n== ", path, "\n", content_or_error(path));
  }
  return text;
}

std::string describe_processes() {
  std::string table = "PID\tPARENT\tSTATE\tTHREADS\tAGE\tCPU\tNAME\tWAITS IN\tCGROUP\n";
  std::vector<std::string> stacks;
  std::vector<int> pids = list_pids();
  std::ranges::sort(pids);
  pids.resize(std::min(pids.size(), max_processes));
  for (const int pid : pids) {
    const Result<ProcessStat> process = read_process_stat(pid);
    if (!process) continue;
    table += cat(pid, "\t", process->parent, "\t", process->state, "\t", process->threads, "\t",
                 age_of(*process), "\t", process->cpu, "\t", printable(process->name), "\t",
                 read_wait_point(pid), "\t", printable(read_systemd_cgroup(pid)), "\n");
    if (process->state == 'D' && stacks.size() < max_stacks) {
      stacks.push_back(
          cat("\n== kernel stack of pid ", pid, "\n", content_or_error(proc_path(pid, "stack"))));
    }
  }
  return table + join(stacks, "");
}

}  // namespace

std::vector<Part> survey_host() {
  return {{"system.txt", describe_system()},
          {"processes.txt", describe_processes()},
          {"mountinfo.txt", content_or_error("/proc/self/mountinfo")}};
}

}  // namespace watchdog::bundle
