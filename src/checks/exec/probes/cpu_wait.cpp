#include "checks/exec/probes/cpu_wait.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "base/text.h"
#include "checks/exec/probes/processes.h"
#include "host/proc.h"

namespace watchdog::exec {
namespace {

constexpr Duration sample_period = 50ms;
constexpr int min_runnable_percent = 75;
// Whatever gets a quarter of a core and still does not finish is spinning.
constexpr int max_cpu_percent = 25;
constexpr std::size_t max_processes = 64;

// False if it was stopped.
bool sleep_for(Duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

bool has_runnable_thread(const ProcessStat& process) {
  return std::ranges::any_of(list_threads(process.id.pid), [&](int thread) {
    return parse_process_stat(read_proc(process.id.pid, thread, "stat")).value_or({}).state == 'R';
  });
}

// The OCI runtime is the shim's child, and the command becomes one when the OCI runtime exits.
void add_descendants(int parent, Duration max_age, std::vector<ProcessStat>& found) {
  for (const int pid : list_children(parent)) {
    const Result<ProcessStat> process = read_process_stat(pid);
    if (!process || age_of(*process) > max_age || found.size() >= max_processes) continue;
    found.push_back(*process);
    add_descendants(pid, max_age, found);
  }
}

}  // namespace

CpuWait::CpuWait(const RunRequest& request)
    : start_(boot_time_now()),
      sampler_([this, &request](const std::stop_token& stop) { sample_until_timeout(stop, request); }) {}

void CpuWait::sample_until_timeout(const std::stop_token& stop, const RunRequest& request) {
  if (!sleep_for(request.timeout / 2, stop)) return;
  const std::vector<ProcessStat> in_container = ContainerProcesses(request.container).list_new();
  const int shim = in_container.empty() ? 0 : in_container.back().parent;
  std::vector<int> carriers = request.daemons;
  carriers.push_back(shim);

  const Time first = boot_time_now();
  do {
    std::vector<ProcessStat> processes;
    // A process's start is known only to a clock tick.
    if (shim > 1) add_descendants(shim, boot_time_now() - start_ + 20ms, processes);
    if (processes.empty()) {
      for (const int pid : carriers) {
        if (const Result<ProcessStat> process = read_process_stat(pid)) processes.push_back(*process);
      }
    }
    sample(processes);
    sampled_for_ = boot_time_now() - first;
  } while (sleep_for(std::max(sample_period, request.timeout / 100), stop) &&
           boot_time_now() - start_ < request.timeout);
}

void CpuWait::sample(const std::vector<ProcessStat>& processes) {
  ++samples_;
  if (std::ranges::any_of(processes, has_runnable_thread)) ++runnable_;
  for (const ProcessStat& process : processes) {
    Duration& last = last_cpu_.try_emplace(process.id.pid, process.cpu).first->second;
    cpu_used_ += process.cpu - last;
    last = process.cpu;
  }
}

bool CpuWait::explains_delay() {
  sampler_.request_stop();
  sampler_.join();
  return samples_ > 0 && runnable_ * 100 >= samples_ * min_runnable_percent &&
         cpu_used_ * 100 <= sampled_for_ * max_cpu_percent;
}

}  // namespace watchdog::exec
