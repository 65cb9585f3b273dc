// ExecErrorRate: counts the failed execs that the kubelet and the runtimes log. Those that timed out
// also tell ExecLeftovers where to look.
#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "checks/exec/canary.h"
#include "checks/exec/keys.h"
#include "checks/exec/leftovers.h"
#include "checks/exec/reasons.h"
#include "checks/exec/requests.h"
#include "checks/list/reasons.h"
#include "checks/stop_errors.h"
#include "engine/probe.h"

namespace watchdog::exec {
namespace {

constexpr std::size_t max_sources_named = 5;

struct CountedError {
  Time time;
  bool from_kubelet = false;
  bool timed_out = false;
  std::string source;  // The pod, or else the container.
  std::string container;
  std::string pod;
  std::string runtime;
};

struct Source {
  const CountedError* latest = nullptr;
  std::size_t from_kubelet = 0;
  std::size_t from_runtime = 0;

  // Both log the same error, unless one of them logs somewhere else.
  std::size_t errors() const { return std::max(from_kubelet, from_runtime); }
};

std::vector<std::string> units_of(const NodeView& node) {
  std::set<std::string> units;
  for (const Runtime& runtime : node.runtimes) units.insert(runtime.unit);
  if (node.kubelet) units.insert(node.kubelet->unit);
  units.erase("");
  return {units.begin(), units.end()};
}

// Names are kept once they are found, because a container that fails its probes is soon replaced.
void find_names(CountedError& error, const NodeView& node) {
  const std::string& id = error.container;
  error.source = id.empty() ? "unnamed containers" : cat("container ", id.substr(0, 12));
  for (const Runtime& runtime : node.runtimes) {
    for (const Container& container : runtime.inventory.containers) {
      if (container.id != id) continue;
      error.source = container.pod.empty() ? container.name : container.pod;
      error.pod = container.pod;
      error.runtime = runtime.name;
      return;
    }
  }
}

class ErrorRateCheck final : public Check {
 public:
  CheckInfo info() const override { return checks::exec; }

  void advance(Context& context) override {
    if (journal_.reply() || journal_.error()) leftovers_.advance(context, timing_out_);
    if (!journal_.started_at() && !has_names(context)) return;
    if (!journal_.due(context, context.policy.duration(keys::journal_period))) return;
    const JournalRequest request{.units = units_of(context.node),
                                 .position = journal_.reply() ? journal_.reply()->position : 0,
                                 .window = context.policy.duration(keys::error_window)};
    if (request.units.empty()) return;
    journal_.start(context, request, 5s, [this](Context& later, Result<JournalErrors>& reply) {
      if (reply) record(later, std::exchange(reply->errors, {}));
    });
  }

  void report(const Context& context, Report& report) const override {
    // Logs only corroborate, so a journal that cannot be read leaves the node's verdict alone. Where exec
    // checks run, the verdict is theirs.
    if (journal_.error()) {
      report.checks.push_back({.check = info(), .detail = journal_.error()->message, .idle = true});
    } else if (journal_.reply() && context.policy.instances("Exec").empty()) {
      report.checks.push_back(
          {.check = info(), .verdict = Verdict::healthy, .detail = "the journal is read for exec errors"});
    }
    if (finding_) report.findings.push_back(*finding_);
    leftovers_.report(context, report);
  }

  bool settled(const Context& context) const override {
    return leftovers_.settled() || (has_names(context) && units_of(context.node).empty());
  }

 private:
  // The first lists supply the pods' names.
  static bool has_names(const Context& context) {
    const auto was_probed = [](const Runtime& runtime) {
      return runtime.listed_at || runtime.health == Health::failing;
    };
    return context.has_settled(checks::list) ||
           (context.node.discovered && std::ranges::all_of(context.node.runtimes, was_probed));
  }

  void record(const Context& context, const std::vector<LoggedError>& errors) {
    // A runtime's log does not say whose exec failed, and ours have findings of their own.
    std::set<std::string> ours;
    if (!errors.empty()) {
      for (const Canary& canary : read_canaries(context)) {
        for (const Selected& one : select_containers(canary, context.node)) ours.insert(one.container->id);
      }
    }
    for (auto logged = errors.rbegin(); logged != errors.rend(); ++logged) {
      if (!logged->error.from_kubelet && ours.contains(logged->error.container)) continue;
      counted_.push_back({.time = context.now - logged->age,
                          .from_kubelet = logged->error.from_kubelet,
                          .timed_out = says_timeout(logged->error.text),
                          .container = logged->error.container});
      // A runtime's line may be about one of our commands, even if it names no container.
      latest_text_ =
          logged->error.from_kubelet ? logged->error.text : cause_without_command(logged->error.text);
    }
    const Duration window = context.policy.duration(keys::error_window);
    while (!counted_.empty() &&
           (context.now - counted_.front().time > window || counted_.size() > max_logged_errors)) {
      counted_.pop_front();
    }
    timing_out_.clear();
    for (CountedError& error : counted_) {
      if (error.timed_out && !error.container.empty()) timing_out_.insert(error.container);
      if (error.runtime.empty()) find_names(error, context.node);
    }
    update_finding(window, static_cast<std::size_t>(context.policy.number(keys::error_count)));
  }

  std::vector<Source> worst_first() const {
    std::map<std::string_view, Source> by_name;
    for (const CountedError& error : counted_) {
      Source& source = by_name[error.source];
      source.latest = &error;
      ++(error.from_kubelet ? source.from_kubelet : source.from_runtime);
    }
    std::vector<Source> sources;
    sources.reserve(by_name.size());
    for (const auto& [name, source] : by_name) sources.push_back(source);
    std::ranges::stable_sort(sources, std::greater(), &Source::errors);
    return sources;
  }

  void update_finding(Duration window, std::size_t threshold) {
    const std::vector<Source> sources = worst_first();
    std::size_t total = 0;
    std::vector<std::string> named;
    for (const Source& source : sources) {
      total += source.errors();
      if (named.size() < max_sources_named)
        named.push_back(cat(source.latest->source, " (", source.errors(), ')'));
    }
    if (sources.size() > max_sources_named) named.push_back(cat(sources.size() - max_sources_named, " more"));

    // Once raised, it stays down to half the threshold, so that a rate near it does not flap.
    if (total < (finding_ ? (threshold + 1) / 2 : threshold)) return finding_.reset();
    finding_ = make_finding(
        reasons::ExecErrorRate, "exec-errors",
        cat(counted_.size() == max_logged_errors ? "at least " : "", count_of(total, "exec error"),
            " in the last ", window, ", from ", join(named, ", ")),
        sources.size() < 3 ? "mend those exec probes, or give them a longer timeout"
                           : "so many sources point at the node: look at its load and at the OCI runtime");
    finding_->runtime = sources[0].latest->runtime;
    finding_->pod = sources[0].latest->pod;
    finding_->container = sources[0].latest->container;
    finding_->since = counted_.front().time;
    finding_->evidence.push_back(cat("the latest: ", latest_text_));
  }

  Probe<JournalRequest> journal_{"journal"};
  std::deque<CountedError> counted_;  // Oldest first.
  std::string latest_text_;
  std::optional<Finding> finding_;
  std::set<std::string> timing_out_;  // Containers.
  LeftoverWatch leftovers_;
};

}  // namespace

void add_error_rate_check(Modules& modules) {
  modules.checks.push_back(std::make_unique<ErrorRateCheck>());
  modules.add({keys::error_count, keys::error_window, keys::journal_period, keys::leftover_count,
               keys::leftover_span, keys::leftover_period});
}

}  // namespace watchdog::exec
