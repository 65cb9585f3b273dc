#include <utility>

#include "base/text.h"
#include "engine/modules.h"
#include "engine/probe.h"
#include "outputs/metrics/publish.h"
#include "outputs/metrics/render.h"

namespace watchdog {
namespace metrics {
namespace {

constexpr Duration job_timeout = 30s;
constexpr Duration min_period = 1s;

constexpr Key listen_key =
    text_key("Metrics", "Listen", KeyKind::text, "",
             "Where to serve /metrics: an IP address or localhost, and a port, as in 127.0.0.1:9781. With no "
             "address, as in :9781, every interface. Empty is off.");
constexpr Key textfile_key = text_key("Metrics", "Textfile", KeyKind::path, "",
                                      "A file to keep up to date for node_exporter's textfile "
                                      "collector. Its name ends in .prom. Empty is off.");
constexpr Key period_key{
    .section = "Metrics",
    .name = "PeriodSec",
    .kind = KeyKind::duration,
    .number = Duration(10s).count(),
    .min = Duration(1s).count(),
    .max = Duration(1min).count(),
    .help = "How often the figures are renewed. A new finding or action renews them at once."};

// Changes when something happens that an alert may wait for.
std::string fingerprint_of(const Overview& overview) {
  std::string text = cat(overview.paused ? "paused " : "", overview.state.incident_count,
                         name_of(overall_verdict(overview.report)));
  for (const Finding& finding : overview.report.findings)
    text += cat(name_of(finding.reason), name_of(finding.severity));
  for (const Gap& gap : overview.report.gaps) text += gap.kind;
  for (const auto& [name, count] : overview.state.counters) text += cat(count, " ");
  return text;
}

// Keeps the listener or the text file up to date.
template <class Request>
class Exporter : public Reporter {
 public:
  explicit Exporter(const Key& key) : key_(key) {}

  void advance(Context& context, const Overview& overview) override {
    if (!started_) started_ = context.wall;
    if (job_.running()) return;
    const std::string wanted = context.policy.text(key_);
    if (!destination_.empty() && destination_ != wanted) {
      send(context, {std::exchange(destination_, ""), ""});
    } else if (!wanted.empty() && (destination_.empty() || is_stale(context, overview))) {
      destination_ = wanted;
      fingerprint_ = fingerprint_of(overview);
      send(context, {wanted, render(overview, {context.wall, *started_, context.policy.observing()})});
    }
  }

 private:
  bool is_stale(Context& context, const Overview& overview) const {
    const bool changed = fingerprint_of(overview) != fingerprint_;
    const Duration period = changed ? min_period : context.policy.duration(period_key);
    const Time due = job_.started_at().value_or(Time{}) + period;
    // A little late, so that a step which comes anyway can do it.
    if (context.now < due) context.wake_at(due + period / 10);
    return context.now >= due;
  }

  void send(Context& context, const Request& request) {
    const std::string last_error = job_.error() ? job_.error()->message : "";
    job_.start(
        context, request, job_timeout,
        [name = key_.name, last_error](Context& later, const Result<Done>& result) {
          if (result && !last_error.empty())
            later.log(LogLevel::info, cat("[Metrics] ", name, "= works again"));
          if (result || result.error().message == last_error) return;
          later.log(LogLevel::warning,
                    cat("[Metrics] ", name, "= does not work, and is tried again: ", result.error().message));
        });
  }

  Key key_;
  Probe<Request> job_;
  std::optional<WallTime> started_;
  std::string destination_;  // Empty while it is off.
  std::string fingerprint_;
};

}  // namespace
}  // namespace metrics

void add_metrics_module(Modules& modules) {
  using namespace metrics;
  modules.reporters.push_back(std::make_unique<Exporter<ServeRequest>>(listen_key));
  modules.reporters.push_back(std::make_unique<Exporter<TextfileRequest>>(textfile_key));
  modules.add({listen_key, textfile_key, period_key});
}

}  // namespace watchdog
