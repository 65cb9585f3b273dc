#include "checks/kubelet/unit_watch.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "checks/kubelet/keys.h"
#include "checks/kubelet/outage.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/pods/causes.h"

namespace watchdog::kubelet {
namespace {

bool has_sandboxes(const NodeView& node) {
  return std::ranges::any_of(node.runtimes,
                             [](const Runtime& it) { return !it.inventory.sandboxes.empty(); });
}

}  // namespace

void UnitWatch::advance(Context& context, bool suspect) {
  const NodeView& node = context.node;
  if (!node.discovered) return;
  // Discovery leaves out a kubelet that was stopped before we started.
  const std::string name = node.kubelet ? node.kubelet->unit : "kubelet.service";
  const ProcessId process = node.kubelet ? node.kubelet->process : ProcessId{};
  if (std::exchange(name_, name) != name) state_.reset();
  if (name.empty()) return;

  const Duration window = context.policy.duration(exit_window_key);
  if (!find_runtime_trouble(context).empty()) {
    runtime_trouble_at_ = context.now;
  } else {
    std::erase_if(past_.exits, [this](Time exit) { return exit <= runtime_trouble_at_; });
  }
  std::erase_if(past_.exits, [&](Time exit) { return exit < context.now - window; });
  const bool failing = has_failed() || is_looping(context);
  last_words_.advance(context, name, failing, has_failed() ? forever : window);
  words_read_ = failing && (words_read_ || !last_words_.running());

  const bool runs = state_ && phase_of(*state_) == UnitPhase::running;
  const bool unsure =
      node.kubelet ? suspect || !runs || process.pid == 0 || is_looping(context) : past_.has_run;
  if (std::exchange(process_, process) != process) {
    unit_.hurry();
    changed_ = true;
  }
  if (!(changed_ || unsure) || history_.running() ||
      !unit_.due(context, context.settings(checks::kubelet).period))
    return;
  changed_ = false;
  unit_.start(context, {name}, 3s, [this](Context& later, const Result<UnitState>& unit) {
    if (!unit) return state_.reset();
    on_unit(later, later.node.kubelet.value_or(Kubelet{.unit = name_}), *unit);
  });
}

void UnitWatch::on_unit(Context& context, const Kubelet& kubelet, const UnitState& unit) {
  const UnitPhase phase = phase_of(unit);
  const auto accept = [this, unit, phase](UnitHistory past) {
    // NRestarts= starts anew with each start that someone asked for, and so leaves out a stop that timed out.
    const bool down = phase == UnitPhase::crashed || unit.sub_state.starts_with("auto-restart");
    const std::size_t unasked = phase == UnitPhase::stopped ? 0 : std::size_t{unit.restarts} + (down ? 1 : 0);
    past.exits.resize(std::min(past.exits.size(), unasked));
    past_ = std::move(past);
    state_ = unit;
  };
  const Duration window = context.policy.duration(exit_window_key);
  const bool steady = phase == UnitPhase::running && (unit.restarts == 0 || unit.since_start > window);
  const bool known_stop = phase == UnitPhase::stopped && (context.node.kubelet || past_.has_run);
  if (steady || known_stop || phase == UnitPhase::absent)
    return accept({.has_run = phase != UnitPhase::absent});
  const Runtime* runtime = kubelet_runtime(context.node);
  history_.start(context, {kubelet, runtime == nullptr ? ProcessId{} : runtime->process, window},
                 context.timeout(10s),
                 [accept](Context&, const Result<UnitHistory>& past) { accept(past.value_or({})); });
}

bool UnitWatch::settled(const Context& context) const {
  if (unit_.running() || history_.running() || last_words_.running()) return false;
  return !(has_failed() || is_looping(context)) || context.has_settled(checks::list);
}

std::string UnitWatch::awaited_file(const NodeView& node) const {
  return has_sandboxes(node) ? "" : past_.missing_file;
}

bool UnitWatch::is_looping(const Context& context) const {
  const std::vector<Time>& exits = past_.exits;
  if (!state_ || std::ssize(exits) < context.policy.number(exit_count_key)) return false;
  if (phase_of(*state_) != UnitPhase::running) return true;
  // The loop is over once a process has far outlived those before it.
  const Duration window = context.policy.duration(exit_window_key);
  const Duration usual_run =
      (exits.front() - exits.back()) / std::max<std::int64_t>(std::ssize(exits) - 1, 1);
  return state_->since_start < std::max(3 * usual_run, window / 5);
}

// The kubelet exits when it cannot reach its runtime, sooner than that is a finding.
bool UnitWatch::may_be_victim(const Context& context) const {
  const Runtime* runtime = kubelet_runtime(context.node);
  if (runtime == nullptr) return false;
  if (runtime->health == Health::unknown) return !context.has_settled(checks::list);
  const bool listed_before =
      runtime->listed_at && !past_.exits.empty() && *runtime->listed_at < past_.exits.front();
  return runtime->health != Health::answering || (has_failed() && listed_before);
}

std::vector<Finding> UnitWatch::findings(const Context& context) const {
  const NodeView& node = context.node;
  if (!state_ || state_->system_stopping || node.shutting_down) return {};
  std::vector<Finding> found;
  if (phase_of(*state_) == UnitPhase::stopped) {
    if (!past_.has_run) return {};
    Finding& finding =
        found.emplace_back(make_finding(reasons::KubeletDown, "daemon/kubelet",
                                        cat(name_, " is stopped on purpose, so no pod starts or ends"),
                                        cat("run `systemctl start ", name_, "` when you are done")));
    finding.severity = Severity::warning;
    finding.unit = name_;
    return found;
  }
  const Finding* outage = pods::find_runtime_outage(context);
  if (!node.kubelet || !words_read_ || (outage == nullptr && may_be_victim(context))) return {};

  if (has_failed()) found.push_back(down_finding(context, *node.kubelet, *state_));
  if (is_looping(context)) found.push_back(loop_finding());
  const std::string awaited = awaited_file(node);
  const Finding* certificate = pods::find_critical(context, {reasons::KubeletCertificateExpired});
  for (Finding& finding : found) {
    finding.unit = name_;
    if (outage != nullptr) {
      pods::attach(*outage, finding);
      // A critical finding with a repair would get an incident of its own, beside that of the runtime.
      if (finding.reason == reasons::KubeletDown) finding.severity = Severity::warning;
    } else if (certificate != nullptr && finding.reason == reasons::KubeletCrashLooping) {
      pods::attach(*certificate, finding);
    } else if (!awaited.empty()) {
      finding.severity = Severity::warning;
      finding.cause = cat("the node has not joined a cluster: ", awaited, " does not exist yet");
      finding.remedy = "join the node, or stop " + name_;
    }
    if (finding.severity == Severity::warning) finding.proposals.clear();
    last_words_.explain(finding);
  }
  return found;
}

Finding UnitWatch::down_finding(const Context& context, const Kubelet& kubelet, const UnitState& unit) const {
  Finding finding = make_finding(
      reasons::KubeletDown, "daemon/kubelet",
      cat(name_, " has failed with result ", unit.result, ", and systemd does not start it again"),
      cat("read `journalctl -u ", name_, "`, then restart it"));
  if (!past_.exits.empty()) finding.since = past_.exits.front();
  ProposedAction& restart = propose_repairs(context, kubelet, unit, finding);
  // systemd has tried that several times already.
  restart.once = unit.restarts > 0;
  return finding;
}

Finding UnitWatch::loop_finding() const {
  Finding finding = make_finding(
      reasons::KubeletCrashLooping, "daemon/kubelet",
      cat("the kubelet has exited ", count_of(past_.exits.size(), "time"), ", and nobody asked it to"),
      cat("mend what `journalctl -u ", name_, "` complains of; a restart cannot help"));
  finding.since = past_.exits.back();
  return finding;
}

}  // namespace watchdog::kubelet
