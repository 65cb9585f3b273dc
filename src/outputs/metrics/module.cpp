#include <utility>

#include "base/text.h"
#include "engine/modules.h"
#include "outputs/metrics/keys.h"
#include "outputs/metrics/publish.h"
#include "outputs/metrics/render.h"

namespace watchdog {
namespace metrics {
namespace {

constexpr Duration job_timeout = 30s;
constexpr Duration shortest_gap = 1s;

// Changes when something happens that an alert may wait for.
std::string news_in(const Overview& overview) {
  std::string news = cat(overview.paused ? "paused " : "", overview.state.incident_count,
                         name_of(overall_verdict(overview.report)));
  for (const Finding& finding : overview.report.findings)
    news += cat(name_of(finding.reason), name_of(finding.severity));
  for (const Gap& gap : overview.report.gaps) news += gap.kind;
  for (const auto& [name, count] : overview.state.counters) news += cat(count, " ");
  return news;
}

// One place where the figures go. It has at most one job under way.
template <class Request>
class Outlet : public Reporter {
 public:
  explicit Outlet(const Key& key) : key_(key) {}

  void advance(Context& context, const Overview& overview) override {
    if (!started_) started_ = context.wall;
    if (busy_ || context.once) return;
    const std::string wanted = context.policy.text(key_);
    if (!wanted.empty()) context.keep_pace(context.policy.duration(period_key));
    if (!destination_.empty() && destination_ != wanted) {
      send(context, {std::exchange(destination_, ""), ""});
    } else if (!wanted.empty() && is_due(context, overview)) {
      destination_ = wanted;
      sent_at_ = context.now;
      news_ = news_in(overview);
      send(context, {wanted, render(overview, {context.wall, *started_, context.policy.observing()})});
    }
  }

 private:
  bool is_due(const Context& context, const Overview& overview) const {
    const Duration age = context.now - sent_at_;
    return destination_.empty() || age >= context.policy.duration(period_key) ||
           (age >= shortest_gap && news_in(overview) != news_);
  }

  void send(Context& context, const Request& request) {
    busy_ = true;
    context.ask(request, "", job_timeout, [this](Context& later, const Result<Done>& result) {
      busy_ = false;
      const std::string failure = result ? "" : result.error().message;
      if (failure == std::exchange(failure_, failure)) return;
      if (result) {
        later.log(LogLevel::info, cat("[Metrics] ", key_.name, "= works again"));
      } else {
        later.log(LogLevel::warning,
                  cat("[Metrics] ", key_.name, "= does not work, and is tried again: ", failure));
      }
    });
  }

  Key key_;
  std::optional<WallTime> started_;
  std::string destination_;  // Empty while it is off.
  Time sent_at_;
  std::string news_;
  std::string failure_;
  bool busy_ = false;
};

}  // namespace
}  // namespace metrics

void add_metrics_module(Modules& modules) {
  using namespace metrics;
  modules.reporters.push_back(std::make_unique<Outlet<ServeRequest>>(listen_key));
  modules.reporters.push_back(std::make_unique<Outlet<TextfileRequest>>(textfile_key));
  modules.keys.insert(modules.keys.end(), {listen_key, textfile_key, period_key});
}

}  // namespace watchdog
