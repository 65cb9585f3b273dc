#include "host/handlers.h"

#include <unistd.h>

#include <mutex>

#include "outputs/metrics/listener.h"
#include "outputs/metrics/own_cost.h"
#include "outputs/metrics/publish.h"
#include "outputs/metrics/textfile.h"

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

  Result<Done> write(const TextfileRequest& request) {
    const std::lock_guard lock(mutex_);
    return request.text.empty() ? remove_textfile(request.path)
                                : write_textfile(request.path, request.text + cost());
  }

 private:
  const std::string& cost() {
    if (!cost_expiry_.passed()) return cost_;
    if (const Result<Cost> measured = measure_cost(getppid())) {
      cost_ = render_cost(*measured);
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
