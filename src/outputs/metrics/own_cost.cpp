#include "outputs/metrics/own_cost.h"

#include <unistd.h>

#include "base/text.h"
#include "host/file.h"
#include "host/process.h"
#include "outputs/metrics/exposition.h"

namespace watchdog::metrics {
namespace {

// utime, stime, cutime and cstime, counted from the field after the name.
constexpr std::size_t first_cpu_field = 11;
constexpr std::size_t cpu_fields = 4;

Duration cpu_with_ended_children(int pid) {
  const std::string stat = read_file(proc_path(pid, "stat")).value_or("");
  const std::vector<std::string_view> fields = split(std::string_view(stat).substr(stat.rfind(')') + 1));
  std::int64_t ticks = 0;
  for (std::size_t i = first_cpu_field; i < first_cpu_field + cpu_fields && i < fields.size(); ++i) {
    ticks += parse_integer(fields[i]).value_or(0);
  }
  return Duration(1s) * ticks / sysconf(_SC_CLK_TCK);
}

// The processes share one binary, which the sum of their RSS would count several times.
std::int64_t proportional_bytes(int pid) {
  const std::string rollup = read_file(proc_path(pid, "smaps_rollup")).value_or("");
  const std::vector<std::string_view> words = split(rollup);
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i] == "Pss:") return parse_integer(words[i + 1]).value_or(0) * 1024;
  }
  return 0;
}

}  // namespace

Result<Cost> measure_cost(int supervisor) {
  const std::vector<int> workers = list_children(supervisor);
  std::vector<int> pids = workers;
  pids.push_back(supervisor);

  Cost cost{.processes = pids.size()};
  for (const int pid : pids) {
    cost.cpu += cpu_with_ended_children(pid);
    cost.open_fds += list_folder(proc_path(pid, "fd")).value_or({}).size();
    // Reading the memory map of a process that is stuck in the kernel may block.
    const Result<ProcessStat> stat = read_process_stat(pid);
    if (stat && stat->state != 'D') cost.memory_bytes += proportional_bytes(pid);
  }
  // A worker that ended meanwhile is counted twice or not at all, which would look like a counter reset.
  if (list_children(supervisor) != workers) return Error{ErrorKind::unavailable, "the workers have changed"};
  return cost;
}

std::string render_cost(const Cost& cost) {
  Exposition out;
  out.counter("cpu_seconds_total", "CPU time of the service and its workers.").sample(to_seconds(cost.cpu));
  out.gauge("memory_bytes", "Proportional set size of the service and its workers.")
      .sample(cost.memory_bytes);
  out.gauge("processes", "The service and its workers, stuck ones included.").sample(cost.processes);
  out.gauge("open_fds", "File descriptors of the service and its workers.").sample(cost.open_fds);
  return out.text();
}

}  // namespace watchdog::metrics
