#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "bundle/bundle.h"
#include "bundle/redact.h"
#include "clients/journal.h"
#include "host/file.h"
#include "host/handlers.h"
#include "host/process.h"
#include "host/subprocess.h"

namespace watchdog {
namespace bundle {
namespace {

constexpr std::size_t max_processes = 10000;
constexpr std::size_t max_stacks = 50;
constexpr std::size_t max_lines = 2000;
constexpr std::size_t max_line_size = 2000;
constexpr std::size_t max_size_of_dumps = 8 * mebibyte;

constexpr std::array<std::string_view, 10> kernel_complaints{
    "blocked for more than", "Out of memory", "out of memory", "oom-kill",  "soft lockup",
    "not responding",        "I/O error",     "-fs error",     "read-only", "waiting for lo to become free"};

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

Result<std::vector<Part>> describe_host(const HostRequest&, Deadline) {
  return std::vector<Part>{{"system.txt", describe_system()},
                           {"processes.txt", describe_processes()},
                           {"mountinfo.txt", content_or_error("/proc/self/mountinfo")}};
}

// These three return the text to keep of an entry, or nothing.
std::string own_message(const JournalEntry& entry) {
  const std::string reason = entry.field("REASON");
  return quotes_commands(reason) ? cat(reason, ": ", withheld) : without_quotes(entry.field("MESSAGE"));
}

// Starts, stops and exits have an id. Complaints about a unit file, which quote its lines, have none.
std::string unit_event(const JournalEntry& entry) {
  return entry.field("MESSAGE_ID").empty() ? "" : entry.field("MESSAGE");
}

std::string kernel_complaint(const JournalEntry& entry) {
  const std::string message = entry.field("MESSAGE");
  const auto is_in_message = [&](std::string_view complaint) { return contains(message, complaint); };
  return std::ranges::any_of(kernel_complaints, is_in_message) ? message : "";
}

Result<std::vector<Part>> read_journals(const JournalRequest& request, Deadline) {
  std::vector<Part> parts;
  const auto add = [&parts](const char* name, const std::vector<std::string>& matches, auto text_of) {
    std::vector<std::string> lines;
    Result<Done> read = read_journal(matches, [&](const JournalEntry& entry) {
      if (const std::string text = text_of(entry); !text.empty())
        lines.push_back(
            cat(format_utc(entry.time), " ", shorten(printable(redact(text)), max_line_size), "\n"));
      return lines.size() < max_lines;
    });
    parts.push_back({name, join({lines.rbegin(), lines.rend()}, "")});
    return read;
  };
  std::vector<std::string> about_units{"_PID=1", "UNIT=runtime-watchdog.service"};
  for (const std::string& unit : request.units) about_units.push_back("UNIT=" + unit);
  Result<Done> read =
      add("journal/runtime-watchdog.txt", {"_SYSTEMD_UNIT=runtime-watchdog.service"}, own_message);
  if (read) read = add("journal/units.txt", about_units, unit_event);
  if (read) read = add("journal/kernel.txt", {"_TRANSPORT=kernel"}, kernel_complaint);
  if (!read) return read.error();
  return parts;
}

// A running kubelet is asked through /proc, since an upgrade may have replaced its file.
Result<std::string> read_kubelet_version(const KubeletVersionRequest& request, Deadline deadline) {
  std::string program =
      request.process.pid > 0 && is_alive(request.process) ? proc_path(request.process.pid, "exe") : "";
  for (const char* name : {"kubelet", "k3s", "rke2"}) {
    if (program.empty()) program = find_program(name);
  }
  if (program.empty()) return Error{ErrorKind::not_found, "its program was not found"};
  return run_program({.command = {program, "--version"}}, deadline).output;
}

Result<std::vector<Part>> read_dumps(const DumpsRequest& request, Deadline) {
  std::vector<Part> parts;
  std::size_t room = max_size_of_dumps;
  for (const std::string& path : request.paths) {
    if (!path.starts_with(cat(state_folder, "/")) || contains(path, "/../")) continue;
    const Result<std::string> text = read_file(path, room);
    if (text) room -= text->size();
    parts.push_back(
        {cat("dumps/", base_name(path)), text ? *text : cat("left out: ", text.error().message, "\n")});
  }
  return parts;
}

Result<Done> write_bundle(const WriteRequest& request, Deadline) {
  // The rename would replace a device or a link such as /dev/stdout.
  struct stat status {};
  if (lstat(request.path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    return Error{ErrorKind::invalid,
                 cat(request.path, " is not a regular file; name a file, or - for standard output")};
  }
  return write_atomically(request.path, request.bytes, 0600);
}

}  // namespace
}  // namespace bundle

void add_bundle_handlers(Handlers& handlers) {
  using namespace bundle;
  handlers.add<HostRequest>(describe_host);
  handlers.add<JournalRequest>(read_journals);
  handlers.add<KubeletVersionRequest>(read_kubelet_version);
  handlers.add<DumpsRequest>(read_dumps);
  handlers.add<WriteRequest>(write_bundle);
}

}  // namespace watchdog
