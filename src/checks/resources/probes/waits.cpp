#include <algorithm>
#include <map>
#include <thread>

#include "base/text.h"
#include "checks/resources/probes/cgroups.h"
#include "checks/resources/probes/probes.h"
#include "checks/resources/usage.h"
#include "host/cgroup.h"
#include "host/proc.h"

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

// The kernel adds to a thread's run-queue delay only once the thread runs, so one that never does shows
// none. Instead, a probe is a series of samples of each thread's state and run time.
struct ThreadSample {
  Time time;
  std::map<int, std::int64_t> runnable;  // The run time so far, by thread.
  std::map<int, std::int64_t> on_io;     // Likewise.
  bool stopped = false;
  bool blocked = false;
  bool blocked_on_memory = false;
};

bool names_one_of(std::string_view function, std::string_view parts) {
  return std::ranges::any_of(split(parts),
                             [function](std::string_view part) { return contains(function, part); });
}

ThreadSample sample_threads(int pid) {
  ThreadSample sample{.time = boot_time_now()};
  std::vector<int> threads = list_threads(pid);
  threads.resize(std::min(threads.size(), max_threads));
  for (const int thread : threads) {
    const Result<ProcessStat> stat = parse_process_stat(read_proc(pid, thread, "stat"));
    const char state = stat ? stat->state : '?';
    const auto run_time = [&] {
      return number_at(read_proc(pid, thread, "schedstat"), 0).value_or(stat->cpu.count());
    };
    if (state == 'R') {
      sample.runnable[thread] = run_time();
    } else if (state == 'D') {
      const std::string function = read_proc(pid, thread, "wchan");
      sample.blocked = true;
      sample.blocked_on_memory |= names_one_of(function, memory_waits);
      if (names_one_of(function, io_waits)) sample.on_io[thread] = run_time();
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
int share(const std::vector<ThreadSample>& samples, bool (*holds)(const ThreadSample&, const ThreadSample&)) {
  Duration sum{};
  for (std::size_t i = 1; i < samples.size(); ++i) {
    if (holds(samples[i - 1], samples[i])) sum += samples[i].time - samples[i - 1].time;
  }
  return percent(sum, samples.back().time - samples.front().time);
}

bool one_never_ran(const ThreadSample& before, const ThreadSample& after) {
  return std::ranges::any_of(after.runnable, [&before](const auto& thread) {
    const auto earlier = before.runnable.find(thread.first);
    return earlier != before.runnable.end() && earlier->second == thread.second;
  });
}

Waits sum_up(const std::vector<ThreadSample>& samples) {
  const auto& on_io = samples.front().on_io;
  return {
      .runnable = share(samples, [](const auto&, const auto& after) { return !after.runnable.empty(); }),
      .denied_cpu = share(samples, &one_never_ran),
      .blocked = share(samples, [](const auto&, const auto& after) { return after.blocked; }),
      .blocked_on_memory =
          share(samples, [](const auto&, const auto& after) { return after.blocked_on_memory; }),
      .blocked_on_io = share(samples, [](const auto&, const auto& after) { return !after.on_io.empty(); }),
      .io_stands_still =
          !on_io.empty() && std::ranges::count(samples, on_io, &ThreadSample::on_io) == std::ssize(samples)};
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
  const Result<ProcessStat> stat = read_process_stat(process.pid);
  if (!stat) return stat.error();
  if (stat->id != process) return Error{ErrorKind::not_found, cat("pid ", process.pid, " has ended")};
  return Totals{.time = boot_time_now(),
                .cpu = stat->cpu,
                .major_faults = stat->major_faults,
                .throttling = count_throttling(cgroups, membership.cpu),
                .cpu_pressure = cgroups.pressure(membership.unit, "cpu"),
                .memory_pressure = cgroups.pressure(membership.unit, "memory"),
                .io_pressure = cgroups.pressure(membership.unit, "io"),
                .node_io_pressure = parse_pressure(read_or_empty("/proc/pressure/io"))};
}

constexpr Duration rate_window = 500ms;
constexpr std::size_t top_count = 3;

// Goes down to where a cgroup has a name that an operator knows: a pod, a container or a unit.
void list_consumer_cgroups(const Cgroups& cgroups, const std::string& parent,
                           std::vector<std::string>& found) {
  for (const std::string& cgroup : cgroups.children(parent)) {
    const bool named = !pod_of_cgroup(cgroup).empty() || !container_of_cgroup(cgroup).empty() ||
                       cgroup.ends_with(".service") || cgroup.ends_with(".scope");
    const std::size_t before = found.size();
    if (!named) list_consumer_cgroups(cgroups, cgroup, found);
    if (found.size() == before) found.push_back(cgroup);
  }
}

std::int64_t read_counter(const Cgroups& cgroups, const std::string& cgroup, Bottleneck bottleneck) {
  if (bottleneck == Bottleneck::cpu) return cgroups.cpu_time(cgroup).value_or(0s).count();
  return (bottleneck == Bottleneck::memory ? cgroups.working_set(cgroup) : cgroups.io_bytes(cgroup))
      .value_or(0);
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

Result<std::vector<Holder>> find_consumers(const ConsumersRequest& request, Deadline deadline) {
  const Cgroups cgroups;
  std::vector<std::string> found;
  list_consumer_cgroups(cgroups, "", found);

  const Time start = boot_time_now();
  std::vector<Holder> consumers;
  consumers.reserve(found.size());
  for (const std::string& cgroup : found) {
    consumers.push_back({{.name = std::string(base_name(cgroup)),
                          .container = container_of_cgroup(cgroup),
                          .pod_uid = pod_of_cgroup(cgroup)},
                         read_counter(cgroups, cgroup, request.bottleneck)});
  }
  if (request.bottleneck != Bottleneck::memory) {
    std::this_thread::sleep_for(std::min(rate_window, deadline.left() / 2));
    const double seconds = to_seconds(boot_time_now() - start);
    for (std::size_t i = 0; i < found.size(); ++i) {
      const auto growth =
          static_cast<double>(read_counter(cgroups, found[i], request.bottleneck) - consumers[i].amount);
      consumers[i].amount =
          static_cast<std::int64_t>(growth / seconds / (request.bottleneck == Bottleneck::cpu ? 1000 : 1));
    }
  }
  std::erase_if(consumers, [](const Holder& consumer) { return consumer.amount <= 0; });
  std::ranges::sort(consumers, std::greater{}, &Holder::amount);
  consumers.resize(std::min(consumers.size(), top_count));
  return consumers;
}

}  // namespace watchdog::resources
