#include "outputs/metrics/render.h"

#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <utility>

#include "base/text.h"
#include "version.h"

namespace watchdog::metrics {
namespace {

constexpr std::size_t max_label_size = 128;
constexpr std::array verdicts{Verdict::healthy, Verdict::unhealthy, Verdict::unknown};
constexpr std::array results{ActionResult::done, ActionResult::failed, ActionResult::held,
                             ActionResult::observed};

std::string escape(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string format_sample(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  if (std::abs(value) < 1e15 && value == std::floor(value)) return cat(static_cast<std::int64_t>(value));
  std::array<char, 32> buffer{};
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr};
}

// Counters start at zero, or increase() would miss the first event.
std::uint64_t counter(const Overview& overview, const std::string& name) {
  const auto found = overview.state.counters.find(name);
  return found == overview.state.counters.end() ? 0 : found->second;
}

void render_service(Exposition& out, const Overview& overview, const Moment& moment) {
  out.gauge("build_info", "Always 1, with the version as a label.")
      .sample(1, {{"version", WATCHDOG_VERSION}});
  out.gauge("last_update_timestamp_seconds", "When the service last renewed these figures.")
      .sample(moment.now.time_since_epoch() / 1s);
  out.gauge("start_time_seconds", "When the service started.").sample(moment.started.time_since_epoch() / 1s);
  out.gauge("observing", "1 with Mode=observe.").sample(moment.observing);
  out.gauge("paused", "1 while repairs are paused.").sample(overview.paused);
  out.gauge("verdict", "1 for the verdict on the whole node.");
  for (const Verdict verdict : verdicts) {
    out.sample(verdict == overall_verdict(overview.report), {{"verdict", name_of(verdict)}});
  }
}

void render_checks(Exposition& out, const Report& report) {
  out.gauge("check_verdict", "1 for the verdict of each check that has something to probe.");
  for (const CheckStatus& check : report.checks) {
    if (check.idle) continue;
    for (const Verdict verdict : verdicts) {
      out.sample(
          verdict == check.verdict,
          {{"check", name_of(check.check)}, {"runtime", check.runtime}, {"verdict", name_of(verdict)}});
    }
  }
  out.gauge("check_streak", "Probes missed in a row.");
  for (const CheckStatus& check : report.checks) {
    if (!check.idle) out.sample(check.streak, {{"check", name_of(check.check)}, {"runtime", check.runtime}});
  }
}

void render_latencies(Exposition& out, const Latencies& latencies) {
  out.family("check_duration_seconds", "histogram", "How long probes took to be answered.");
  for (const auto& [probe, histogram] : latencies) {
    const Labels labels{{"check", name_of(probe.first)}, {"runtime", probe.second}};
    std::uint64_t count = 0;
    for (std::size_t i = 0; i < histogram.counts.size(); ++i) {
      count += histogram.counts[i];
      const std::string bound =
          i < Histogram::bounds.size() ? format_sample(to_seconds(Histogram::bounds[i])) : "+Inf";
      out.sample(count, {labels[0], labels[1], {"le", bound}}, "_bucket");
    }
    out.sample(to_seconds(histogram.sum), labels, "_sum");
    out.sample(count, labels, "_count");
  }
}

void render_findings(Exposition& out, const Report& report) {
  std::map<std::pair<Reason, Severity>, int> counts;
  for (const Reason& reason : all_reasons()) counts[{reason, reason.severity}] = 0;
  for (const Finding& finding : report.findings) ++counts[{finding.reason, finding.severity}];
  out.gauge("findings", "Findings that stand now.");
  for (const auto& [kind, count] : counts) {
    out.sample(count, {{"reason", name_of(kind.first)}, {"severity", name_of(kind.second)}});
  }

  // These have a series while all is well, so that "none" can be told from "not reported".
  std::map<std::string_view, int> gaps{{"alert-failing", 0},
                                       {"cannot-restart", 0},
                                       {"check-off", 0},
                                       {"policy-refused", 0},
                                       {"state-lost", 0}};
  for (const Gap& gap : report.gaps) ++gaps[gap.kind];
  out.gauge("gaps", "Faults that the watchdog would not see, or repairs that it could not make.");
  for (const auto& [kind, count] : gaps) out.sample(count, {{"kind", kind}});
}

void render_incidents(Exposition& out, const Overview& overview) {
  out.counter("incidents_total", "Incidents opened.");
  for (const Reason& reason : all_reasons()) {
    out.sample(counter(overview, cat("incidents/", reason.name)), {{"reason", reason.name}});
  }
  out.counter("escalations_total", "Incidents escalated.");
  for (const Reason& reason : all_reasons()) {
    out.sample(counter(overview, cat("escalations/", reason.name)), {{"reason", reason.name}});
  }

  std::map<Reason, int> escalated;
  for (const Incident& incident : overview.state.incidents) {
    if (incident.escalated && !incident.ended) ++escalated[incident.diagnosis.reason];
  }
  out.gauge("escalated_incidents", "Incidents that have escalated and still last.");
  for (const auto& [reason, count] : escalated) out.sample(count, {{"reason", name_of(reason)}});
}

void render_actions(Exposition& out, const Overview& overview) {
  out.counter("actions_total", "Actions, by what came of them.");
  for (const ActionInfo& action : all_actions()) {
    for (const ActionResult result : results) {
      out.sample(counter(overview, cat("actions/", action.name, "/", name_of(result))),
                 {{"action", action.name}, {"result", name_of(result)}});
    }
  }
  out.gauge("budget_used", "Uses of a budget within its window.");
  for (const BudgetUse& budget : overview.budgets) out.sample(budget.used, {{"budget", budget.name}});
  out.gauge("budget_limit", "Uses that a budget allows within its window.");
  for (const BudgetUse& budget : overview.budgets) out.sample(budget.limit, {{"budget", budget.name}});
}

void render_gauges(Exposition& out, const Report& report) {
  std::map<std::string_view, std::vector<const Gauge*>> families;
  for (const Gauge& gauge : report.gauges) families[gauge.name].push_back(&gauge);
  for (const auto& [name, gauges] : families) {
    // A figure that only grows, such as CPU time, says so by its name.
    out.family(name, name.ends_with("_total") ? "counter" : "gauge", gauges[0]->help);
    for (const Gauge* gauge : gauges) out.sample(gauge->value, {gauge->labels.begin(), gauge->labels.end()});
  }
}

}  // namespace

Exposition& Exposition::family(std::string_view name, std::string_view type, std::string_view help) {
  family_ = cat("runtime_watchdog_", name);
  series_.clear();
  text_ += cat("# HELP ", family_, " ", escape(help, "\\"), "\n# TYPE ", family_, " ", type, "\n");
  return *this;
}

void Exposition::write_sample(double value, const Labels& labels, std::string_view suffix) {
  std::string series(suffix);
  char separator = '{';
  for (const auto& [name, text] : labels) {
    if (text.empty()) continue;
    series +=
        cat(std::exchange(separator, ','), name, "=\"", escape(shorten(text, max_label_size), "\\\""), '"');
  }
  if (separator != '{') series += '}';
  if (series_.size() < max_series_in_family && series_.insert(series).second) {
    text_ += cat(family_, series, " ", format_sample(value), "\n");
  }
}

std::string render(const Overview& overview, const Moment& moment) {
  Exposition out;
  render_service(out, overview, moment);
  render_checks(out, overview.report);
  render_latencies(out, overview.latencies);
  render_findings(out, overview.report);
  render_incidents(out, overview);
  render_actions(out, overview);
  render_gauges(out, overview.report);
  return out.text();
}

}  // namespace watchdog::metrics
