#include <algorithm>
#include <map>
#include <thread>

#include "base/text.h"
#include "checks/resources/probes/cgroup_limits.h"
#include "checks/resources/probes/probes.h"
#include "checks/resources/usage.h"
#include "host/cgroup.h"
#include "host/file.h"
#include "host/process.h"

// The kernel adds to a thread's run-queue delay only once the thread runs, so one that never does shows
// none. Instead, a probe is a series of samples of each thread's state and run time.
namespace watchdog::resources {
namespace {

constexpr int sample_count = 6;
constexpr Duration sample_interval = 100ms;
constexpr std::size_t max_threads = 1024;
constexpr std::int64_t thrashing_faults = 5;

// Parts of the names of kernel functions.
constexpr std::string_view memory_waits =
    "mem_cgroup over_high reclaim shrink_ congestion_wait swap_ alloc_pages";
constexpr std::string_view io_waits =
    "io_schedule folio_wait wait_on_page lock_page folio_lock wait_on_buffer lock_buffer bio_wait blk_ "
    "rq_qos wbt_ "
    "balance_dirty_pages jbd2 wait_transaction xlog_ xfs_log_ xfs_buf btrfs_commit wb_wait";

struct ThreadSample {
  Time time;
  std::map<std::string, std::int64_t> runnable;  // The run time so far, by thread.
  std::map<std::string, std::int64_t> on_io;     // Likewise.
  bool stopped = false;
  bool blocked = false;
  bool blocked_on_memory = false;
  bool blocked_on_io = false;
};

bool names_one_of(std::string_view function, std::string_view parts) {
  return std::ranges::any_of(split(parts),
                             [function](std::string_view part) { return contains(function, part); });
}

ThreadSample sample_threads(int pid) {
  ThreadSample sample{.time = boot_time_now()};
  std::vector<std::string> threads = list_folder(proc_path(pid, "task")).value_or({});
  threads.resize(std::min(threads.size(), max_threads));
  for (const std::string& thread : threads) {
    const auto read = [&](std::string_view file) {
      return read_or_empty(proc_path(pid, cat("task/", thread, "/", file)));
    };
    const Result<ProcessStat> stat = parse_process_stat(read("stat"));
    const char state = stat ? stat->state : '?';
    const auto run_time = [&] { return number_at(read("schedstat"), 0).value_or(stat->cpu.count()); };
    if (state == 'R') {
      sample.runnable[thread] = run_time();
    } else if (state == 'D') {
      const std::string function = read("wchan");
      sample.blocked = true;
      sample.blocked_on_memory |= names_one_of(function, memory_waits);
      if (names_one_of(function, io_waits)) sample.on_io[thread] = run_time();
      sample.blocked_on_io = !sample.on_io.empty();
    }
    sample.stopped |= state == 'T' || state == 't';
  }
  return sample;
}

int percent(Duration part, Duration whole) {
  return whole <= 0s ? 0
                     : static_cast<int>(std::clamp<std::int64_t>((part * 100 + whole / 2) / whole, 0, 100));
}

// The share of the time between samples for which `holds(before, after)`.
template <class Predicate>
int share(const std::vector<ThreadSample>& samples, Predicate holds) {
  Duration sum{};
  for (std::size_t i = 1; i < samples.size(); ++i) {
    if (holds(samples[i - 1], samples[i])) sum += samples[i].time - samples[i - 1].time;
  }
  return percent(sum, samples.back().time - samples.front().time);
}

Waits sum_up(const std::vector<ThreadSample>& samples) {
  const auto share_of = [&samples](bool ThreadSample::*flag) {
    return share(samples, [flag](const ThreadSample&, const ThreadSample& after) { return after.*flag; });
  };
  const auto one_never_ran = [](const ThreadSample& before, const ThreadSample& after) {
    return std::ranges::any_of(after.runnable, [&before](const auto& thread) {
      const auto earlier = before.runnable.find(thread.first);
      return earlier != before.runnable.end() && earlier->second == thread.second;
    });
  };
  return {.runnable = share(samples, [](const ThreadSample&,
                                        const ThreadSample& after) { return !after.runnable.empty(); }),
          .denied_cpu = share(samples, one_never_ran),
          .blocked = share_of(&ThreadSample::blocked),
          .blocked_on_memory = share_of(&ThreadSample::blocked_on_memory),
          .blocked_on_io = share_of(&ThreadSample::blocked_on_io),
          .io_stands_still = samples.front().blocked_on_io &&
                             std::ranges::all_of(samples, [&samples](const ThreadSample& sample) {
                               return sample.on_io == samples.front().on_io;
                             })};
}

// The counters that are read before and after the probe.
struct Totals {
  Time time;
  Duration cpu{};
  std::int64_t major_faults = 0;
  std::int64_t throttling = 0;
  std::optional<Pressure> cpu_pressure, memory_pressure, io_pressure, node_io_pressure;
};

Result<Totals> read_totals(ProcessId process, const Cgroups& cgroups, const CgroupPaths& membership) {
  constexpr std::size_t major_faults_after_name = 9;
  const Result<std::string> text = read_file(proc_path(process.pid, "stat"));
  const Result<ProcessStat> stat = text ? parse_process_stat(*text) : text.error();
  if (!stat) return stat.error();
  if (stat->id != process) return Error{ErrorKind::not_found, cat("pid ", process.pid, " has ended")};
  return Totals{
      .time = boot_time_now(),
      .cpu = stat->cpu,
      .major_faults = number_at(text->substr(text->rfind(')') + 1), major_faults_after_name).value_or(0),
      .throttling = count_throttling(cgroups, membership.cpu),
      .cpu_pressure = cgroups.pressure(membership.unit, "cpu"),
      .memory_pressure = cgroups.pressure(membership.unit, "memory"),
      .io_pressure = cgroups.pressure(membership.unit, "io"),
      .node_io_pressure = parse_pressure(read_or_empty("/proc/pressure/io"))};
}

}  // namespace

bool has_waiting_thread(int pid) {
  const ThreadSample sample = sample_threads(pid);
  return sample.blocked || !sample.runnable.empty();
}

Result<Waits> watch_waits(const WaitsRequest& request, Deadline deadline) {
  const Cgroups cgroups;
  const CgroupPaths membership = read_cgroup_paths(request.process.pid);
  const Result<Totals> before = read_totals(request.process, cgroups, membership);
  if (!before) return before.error();
  std::vector<ThreadSample> samples{sample_threads(request.process.pid)};
  while (!samples.back().stopped && samples.size() < sample_count &&
         (samples.size() < 2 || deadline.left() > 2s)) {
    std::this_thread::sleep_for(sample_interval);
    samples.push_back(sample_threads(request.process.pid));
  }
  if (samples.back().stopped) return Waits{.stopped = true};
  const Result<Totals> after = read_totals(request.process, cgroups, membership);
  if (!after) return after.error();

  const Duration elapsed = after->time - before->time;
  const auto pressure = [&](std::optional<Pressure> Totals::*resource) -> std::optional<int> {
    const std::optional<Pressure>& first = (*before).*resource;
    const std::optional<Pressure>& last = (*after).*resource;
    if (!first || !last) return std::nullopt;
    return percent(Duration(last->total_microseconds - first->total_microseconds), elapsed);
  };
  const Limit cpu = find_cpu_limit(cgroups, membership.cpu);
  const Limit memory = find_memory_limit(cgroups, membership.memory, read_or_empty("/proc/meminfo"));

  Waits waits = sum_up(samples);
  waits.millicores = static_cast<int>(millicores(before->cpu, after->cpu, elapsed));
  waits.throttled = cpu.reached || after->throttling > before->throttling;
  waits.cpu_pressure = pressure(&Totals::cpu_pressure);
  waits.memory_pressure = pressure(&Totals::memory_pressure);
  waits.io_pressure = pressure(&Totals::io_pressure);
  waits.node_io_pressure = pressure(&Totals::node_io_pressure);
  waits.thrashing = memory.reached && after->major_faults - before->major_faults >= thrashing_faults;
  waits.cpu_limit = cpu.description;
  waits.memory_limit = memory.description;
  waits.io_limit = describe_io_limit(cgroups, membership.io);
  return waits;
}

}  // namespace watchdog::resources
