#include <algorithm>
#include <deque>

#include "base/text.h"
#include "checks/exec/canary.h"
#include "checks/exec/checks.h"
#include "checks/exec/keys.h"
#include "checks/exec/reasons.h"
#include "checks/exec/requests.h"
#include "checks/list/reasons.h"

namespace watchdog::exec {
namespace {

constexpr std::size_t max_sources_named = 5;

struct Sighting {
  Time time;
  bool from_kubelet = false;
  std::string source;  // The pod, or else the container.
  std::string container;
  std::string pod;
  std::string runtime;
};

struct Source {
  const Sighting* latest = nullptr;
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
void find_names(Sighting& sighting, const NodeView& node) {
  const std::string& id = sighting.container;
  sighting.source = id.empty() ? "unnamed containers" : cat("container ", id.substr(0, 12));
  for (const Runtime& runtime : node.runtimes) {
    for (const Container& container : runtime.inventory.containers) {
      if (container.id != id) continue;
      sighting.source = container.pod.empty() ? container.name : container.pod;
      sighting.pod = container.pod;
      sighting.runtime = runtime.name;
      return;
    }
  }
}

class ErrorRateCheck final : public Check {
 public:
  CheckInfo info() const override { return checks::exec; }

  void advance(Context& context) override {
    if (!is_ready(context) || !cadence_.begin(context, context.policy.duration(keys::journal_period))) return;
    const JournalRequest request{.units = units_of(context.node),
                                 .position = position_,
                                 .window = context.policy.duration(keys::error_window)};
    if (request.units.empty()) return cadence_.finish();
    context.ask(request, "journal", 5s, [this](Context& later, const Result<JournalErrors>& reply) {
      cadence_.finish();
      // Logs only corroborate, so a journal that cannot be read leaves the node's verdict alone.
      status_ = {.check = info(), .verdict = reply ? Verdict::healthy : Verdict::unknown, .idle = !reply};
      status_->detail = reply ? "the journal is read for exec errors" : reply.error().message;
      if (reply) take(later, *reply);
    });
  }

  void report(const Context& context, Report& report) const override {
    // Where exec checks run, the verdict is theirs.
    if (status_ && (status_->idle || context.policy.instances("Exec").empty()))
      report.checks.push_back(*status_);
    if (finding_) report.findings.push_back(*finding_);
  }

  bool settled(const Context& context) const override { return cadence_.has_finished() && is_ready(context); }

 private:
  // The first list supplies the pods' names.
  static bool is_ready(const Context& context) {
    if (context.once) return context.has_settled(checks::list);
    const std::vector<Runtime>& runtimes = context.node.runtimes;
    return std::any_of(runtimes.begin(), runtimes.end(),
                       [](const Runtime& runtime) { return runtime.listed_at.has_value(); });
  }

  void take(const Context& context, const JournalErrors& reply) {
    position_ = reply.position;
    // A runtime's log does not say whose exec failed, and ours have findings of their own.
    std::set<std::string> ours;
    if (!reply.errors.empty()) {
      for (const Canary& canary : read_canaries(context)) {
        for (const Selected& one : select_containers(canary, context.node)) ours.insert(one.container->id);
      }
    }
    for (auto logged = reply.errors.rbegin(); logged != reply.errors.rend(); ++logged) {
      if (!logged->error.from_kubelet && ours.contains(logged->error.container)) continue;
      sightings_.push_back({.time = context.now - logged->age,
                            .from_kubelet = logged->error.from_kubelet,
                            .container = logged->error.container});
      // A runtime's line may be about one of our commands, even if it names no container.
      latest_text_ =
          logged->error.from_kubelet ? logged->error.text : cause_without_command(logged->error.text);
    }
    const Duration window = context.policy.duration(keys::error_window);
    while (!sightings_.empty() &&
           (context.now - sightings_.front().time > window || sightings_.size() > max_logged_errors)) {
      sightings_.pop_front();
    }
    for (Sighting& sighting : sightings_) {
      if (sighting.runtime.empty()) find_names(sighting, context.node);
    }
    judge(window, static_cast<std::size_t>(context.policy.number(keys::error_count)));
  }

  std::vector<Source> worst_first() const {
    std::map<std::string_view, Source> by_name;
    for (const Sighting& sighting : sightings_) {
      Source& source = by_name[sighting.source];
      source.latest = &sighting;
      ++(sighting.from_kubelet ? source.from_kubelet : source.from_runtime);
    }
    std::vector<Source> sources;
    sources.reserve(by_name.size());
    for (const auto& [name, source] : by_name) sources.push_back(source);
    std::stable_sort(sources.begin(), sources.end(),
                     [](const Source& a, const Source& b) { return a.errors() > b.errors(); });
    return sources;
  }

  void judge(Duration window, std::size_t threshold) {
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
        cat(sightings_.size() == max_logged_errors ? "at least " : "", count_of(total, "exec error"),
            " in the last ", window, ", from ", join(named, ", ")),
        sources.size() < 3 ? "mend those exec probes, or give them a longer timeout"
                           : "so many sources point at the node: look at its load and at the OCI runtime");
    finding_->runtime = sources[0].latest->runtime;
    finding_->pod = sources[0].latest->pod;
    finding_->container = sources[0].latest->container;
    finding_->since = sightings_.front().time;
    finding_->evidence.push_back(cat("the latest: ", latest_text_));
  }

  Cadence cadence_;
  std::uint64_t position_ = 0;
  std::deque<Sighting> sightings_;  // Oldest first.
  std::string latest_text_;
  std::optional<CheckStatus> status_;
  std::optional<Finding> finding_;
};

}  // namespace

std::unique_ptr<Check> make_error_rate_check() {
  return std::make_unique<ErrorRateCheck>();
}

}  // namespace watchdog::exec
