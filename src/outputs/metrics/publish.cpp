#include "outputs/metrics/publish.h"

#include <unistd.h>

#include <mutex>

#include "base/text.h"
#include "host/fd.h"
#include "host/handlers.h"
#include "host/proc.h"
#include "outputs/metrics/render.h"

namespace watchdog {
namespace metrics {
namespace {

constexpr Duration cost_period = 30s;

// What one worker keeps between jobs.
class Publisher {
 public:
  Result<Done> serve(const ServeRequest& request) {
    const std::lock_guard lock(mutex_);
    if (request.text.empty() || request.address != address_) listener_.reset();
    if (request.text.empty()) return Done{};
    if (listener_) {
      listener_->publish(request.text + cost());
      return Done{};
    }
    const Result<Address> address = parse_address(request.address);
    if (!address) return address.error();
    const Result<std::shared_ptr<Listener>> opened = Listener::open(*address, request.text + cost());
    if (!opened) return opened.error();
    listener_ = *opened;
    address_ = request.address;
    return Done{};
  }

  Result<Done> write(TextfileRequest request) {
    const std::lock_guard lock(mutex_);
    if (!request.text.empty()) request.text += cost();
    return update_textfile(request);
  }

 private:
  const std::string& cost() {
    if (!cost_expiry_.passed()) return cost_;
    if (const Result<std::string> measured = measure_cost(getppid())) {
      cost_ = *measured;
      cost_expiry_ = Deadline(cost_period);
    }
    return cost_;
  }

  std::mutex mutex_;
  std::string address_;
  std::shared_ptr<Listener> listener_;
  std::string cost_;
  Deadline cost_expiry_{0s};
};

}  // namespace

// The collector reads only *.prom, and so never the temporary file. There is no sync: the next write is
// seconds away.
Result<Done> update_textfile(const TextfileRequest& request) {
  if (!request.text.empty()) return write_atomically(request.path, request.text, 0644, Durability::cached);
  if (unlink(request.path.c_str()) != 0 && errno != ENOENT) return errno_error(request.path);
  return Done{};
}

Result<std::string> measure_cost(int supervisor) {
  const std::vector<int> workers = list_children(supervisor);
  std::vector<int> pids = workers;
  pids.push_back(supervisor);

  Duration cpu{};
  std::int64_t kibibytes = 0;
  std::size_t fds = 0;
  for (const int pid : pids) {
    const Result<ProcessStat> stat = read_process_stat(pid);
    if (!stat) continue;
    cpu += stat->cpu + stat->reaped_cpu;
    fds += list_fds(pid).size();
    // PSS, since the sum of RSS would count the shared binary several times. Reading it may block if the
    // process is stuck in the kernel.
    if (stat->state != 'D') kibibytes += number_after(read_proc(pid, "smaps_rollup"), "Pss:").value_or(0);
  }
  // A worker that ended meanwhile is counted twice or not at all, which would look like a counter reset.
  if (list_children(supervisor) != workers) return Error{ErrorKind::unavailable, "the workers have changed"};

  Exposition out;
  out.counter("cpu_seconds_total", "CPU time of the service and its workers.").sample(to_seconds(cpu));
  out.gauge("memory_bytes", "Proportional set size of the service and its workers.").sample(kibibytes * 1024);
  out.gauge("processes", "The service and its workers, stuck ones included.").sample(pids.size());
  out.gauge("open_fds", "File descriptors of the service and its workers.").sample(fds);
  return out.text();
}

}  // namespace metrics

void add_metrics_handlers(Handlers& handlers) {
  using namespace metrics;
  const auto publisher = std::make_shared<Publisher>();
  handlers.add<ServeRequest>(
      [publisher](const ServeRequest& request, Deadline) { return publisher->serve(request); });
  handlers.add<TextfileRequest>(
      [publisher](const TextfileRequest& request, Deadline) { return publisher->write(request); });
}

}  // namespace watchdog
