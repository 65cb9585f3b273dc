#include "outputs/metrics/render.h"

#include <algorithm>

#include "base/text.h"
#include "outputs/metrics/exposition.h"

namespace watchdog::metrics {
namespace {

constexpr std::array verdicts{Verdict::healthy, Verdict::unhealthy, Verdict::unknown};
constexpr std::array results{ActionResult::done, ActionResult::failed, ActionResult::held,
                             ActionResult::observed};

// Counters start at zero, or increase() would miss the first event.
std::uint64_t counter(const Overview& overview, const std::string& name) {
  const auto found = overview.state.counters.find(name);
  return found == overview.state.counters.end() ? 0 : found->second;
}

std::int64_t unix_seconds(WallTime time) {
  return time.time_since_epoch() / 1s;
}

void render_service(Exposition& out, const Overview& overview, const Moment& moment) {
  out.gauge("last_update_timestamp_seconds", "When the service last renewed these figures.")
      .sample(unix_seconds(moment.now));
  out.gauge("start_time_seconds", "When the service started.").sample(unix_seconds(moment.started));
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

void render_latencies(Exposition& out, const Counters& counters) {
  out.histogram("check_duration_seconds", "How long probes took to be answered.");
  for (const auto& [probe, histogram] : counters.latencies) {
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
}

void render_gaps(Exposition& out, const Report& report) {
  std::map<std::string_view, int> counts;
  for (const Gap& gap : report.gaps) ++counts[gap.kind];
  out.gauge("gaps", "Faults that the watchdog would not see, or repairs that it could not make.");
  for (const auto& [kind, count] : counts) out.sample(count, {{"kind", kind}});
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
    name.ends_with("_total") ? out.counter(name, gauges[0]->help) : out.gauge(name, gauges[0]->help);
    for (const Gauge* gauge : gauges) out.sample(gauge->value, {gauge->labels.begin(), gauge->labels.end()});
  }
}

}  // namespace

std::string render(const Overview& overview, const Moment& moment) {
  Exposition out;
  render_service(out, overview, moment);
  render_checks(out, overview.report);
  render_latencies(out, overview.counters);
  render_findings(out, overview.report);
  render_gaps(out, overview.report);
  render_incidents(out, overview);
  render_actions(out, overview);
  render_gauges(out, overview.report);
  return out.text();
}

}  // namespace watchdog::metrics
