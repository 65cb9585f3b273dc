#include <algorithm>

#include "base/text.h"
#include "checks/kubelet/healthz.h"
#include "checks/kubelet/keys.h"
#include "checks/kubelet/outage.h"
#include "checks/kubelet/reasons.h"
#include "checks/kubelet/unit_watch.h"
#include "checks/list/liveness.h"
#include "checks/list/reasons.h"
#include "engine/keys.h"

namespace watchdog::kubelet {
namespace {

// What the misses amount to.
enum class State { healthy, stopped, unknown, starting, port_blocked, unresponsive, never_answered };

struct Assessment {
  State state = State::healthy;
  std::string detail;
};

class KubeletCheck : public Check {
 public:
  CheckInfo info() const override { return checks::kubelet; }

  void advance(Context& context) override {
    const std::optional<Kubelet>& kubelet = context.node.kubelet;
    unit_watch_.advance(context, daemon_.misses.count > 0);
    if (unit_watch_.has_failed()) has_answered_ = false;
    if (!kubelet || kubelet->settings.healthz_port == 0) return;
    healthz_.advance(context);
    // Misses that the runtime explains do not count, so the kubelet gets a whole streak to recover after it.
    if (daemon_.misses.count > 1 && !find_runtime_trouble(context).empty()) {
      daemon_.misses = {.count = 1, .since = context.now};
      daemon_.ping_passes.reset();
    }
    if (assess(context, *kubelet).state == State::starting) context.node.api.catch_up_from = context.now;
    const CheckPolicy settings = context.settings(checks::kubelet);
    if (in_round() || (round_began_ && !context.is_due(*round_began_, settings.period))) return;
    round_began_ = context.now;
    healthz_.start(context, healthz(*kubelet, "/healthz"), settings.timeout,
                   context.policy.duration(kubelet_patience_key));
    daemon_.ping(context, ping_, healthz(*kubelet, "/healthz/ping"), settings.timeout);
  }

  void report(const Context& context, Report& report) const override {
    const std::vector<Finding> exits = unit_watch_.findings(context);
    if (const std::optional<Kubelet>& kubelet = context.node.kubelet) {
      // These say more than /healthz can, and their incidents would not advance while the check is unknown.
      const auto is_fault = [](const Finding& finding) {
        return finding.reason.check == checks::kubelet && finding.severity == Severity::critical;
      };
      const bool known_fault =
          std::ranges::any_of(exits, is_fault) || std::ranges::any_of(report.findings, is_fault);
      report_healthz(context, *kubelet, known_fault, report);
    }
    // Last, since an incident follows the first finding on its subject, and a frozen kubelet needs its
    // restart.
    report.findings.insert(report.findings.end(), exits.begin(), exits.end());
  }

  bool settled(const Context& context) const override {
    const std::optional<Kubelet>& kubelet = context.node.kubelet;
    if (!context.node.discovered || !unit_watch_.settled(context)) return false;
    if (!kubelet || kubelet->settings.healthz_port == 0) return true;
    return round_began_ && !in_round() && (daemon_.misses.count == 0 || context.has_settled(checks::list));
  }

 private:
  using Call = HealthCall<HealthzProbe>::Call;

  bool in_round() const { return healthz_.running() || main_port_.running() || unit_.running(); }

  static HealthzProbe healthz(const Kubelet& kubelet, std::string path) {
    return {kubelet.settings.healthz_address, kubelet.settings.healthz_port, std::move(path)};
  }

  void report_healthz(const Context& context, const Kubelet& kubelet, bool known_fault,
                      Report& report) const {
    add_gaps(kubelet, report.gaps);
    const Assessment assessment = assess(context, kubelet);
    const State state = assessment.state;
    const bool unknown = state == State::unknown || state == State::starting || state == State::stopped;
    report.checks.push_back({.check = checks::kubelet,
                             .verdict = unknown && !known_fault ? Verdict::unknown : Verdict::healthy,
                             .latency = latency_,
                             .streak = state == State::port_blocked ? 0 : daemon_.misses.count,
                             .detail = assessment.detail,
                             .idle = state == State::stopped && !known_fault});
    if (state == State::port_blocked) report.findings.push_back(blocked_port_finding(kubelet));
    if (state == State::unresponsive || (state == State::never_answered && !known_fault))
      report.findings.push_back(unresponsive_finding(context, kubelet, state));
  }

  void add_gaps(const Kubelet& kubelet, std::vector<Gap>& gaps) const {
    const KubeletSettings& settings = kubelet.settings;
    if (kubelet.process.pid == 0) return;
    if (!settings.error.empty()) {
      gaps.push_back(
          {"check-off",
           cat("the kubelet's configuration cannot be read, so ",
               settings.healthz_port == 0 ? "its health is not checked" : "earlier settings are used", ": ",
               settings.error),
           "mend the file; the watchdog keeps trying to read it"});
    } else if (settings.healthz_port == 0) {
      gaps.push_back({"check-off", "the kubelet serves no /healthz, so its health is not checked",
                      "set healthzPort in its configuration, or Enabled=no in [Check kubelet]"});
    } else if (!probe_error_.empty()) {
      gaps.push_back({"check-off", "the kubelet's /healthz cannot be probed: " + probe_error_,
                      "mend that; the watchdog keeps trying"});
    }
  }

  void on_healthz(Context& context, const Result<HealthzReply>& reply, Call call) {
    const bool ok = reply && reply->ok;
    if (call.late && !ok) return;
    probe_error_ = !reply && could_not_probe(reply.error()) ? reply.error().message : "";
    latency_ = reply ? std::optional(reply->latency) : std::nullopt;
    if (reply) context.record_latency(checks::kubelet, "", reply->latency);
    if (ok) {
      healthz_.cancel();
      daemon_ = {};
      main_port_answered_at_.reset();
      has_answered_ = true;
      answered_at_ = context.now;
    } else if (probe_error_.empty()) {
      on_miss(context, reply ? Error{ErrorKind::failed, reply->complaint} : reply.error(), call.began);
    }
  }

  // A miss is counted once the kubelet's main port and its unit have been probed.
  void on_miss(Context& context, const Error& miss, Time began) {
    const Kubelet kubelet = context.node.kubelet.value_or(Kubelet{});
    const auto count = [this, miss, began] {
      // An earlier call may have been answered meanwhile.
      if (answered_at_ <= began) daemon_.add_miss(began, miss);
    };
    // Go answers plain HTTP on a TLS port with a 400, which takes no credentials and shows that it runs.
    main_port_.start(context, {"::", kubelet.settings.port, "/"}, 1s,
                     [this, name = kubelet.unit, count](Context& later, const Result<HealthzReply>& answer) {
                       if (answer) main_port_answered_at_ = later.now;
                       if (name.empty()) return count();
                       unit_.start(later, {name}, 3s,
                                   [this, count](Context& last, const Result<UnitState>& unit) {
                                     if (unit) on_unit(last, *unit);
                                     daemon_.unit = unit ? std::optional(*unit) : std::nullopt;
                                     count();
                                   });
                     });
  }

  void on_unit(const Context& context, const UnitState& unit) {
    const std::optional<UnitState>& previous = daemon_.unit;
    const bool replaced =
        previous ? unit.main != previous->main : unit.since_start < context.now - answered_at_;
    if (replaced || unit.main.pid == 0) has_answered_ = false;
    // A new process starts a new streak, unless it is one more in a row that never get as far as listening.
    const bool crash_loop = daemon_.last_miss.kind == ErrorKind::refused &&
                            phase_of(unit) != UnitPhase::crashed && previous && unit.restarts > 0;
    if ((replaced && !crash_loop) || phase_of(unit) == UnitPhase::stopped) daemon_.misses.reset();
    if (replaced) daemon_.ping_passes.reset();
    // While no kubelet runs, whatever answers on its port is something else.
    if ((replaced && previous) || unit.main.pid == 0) main_port_answered_at_.reset();
  }

  Assessment assess(const Context& context, const Kubelet& kubelet) const {
    if (const std::string file = unit_watch_.awaited_file(context.node); !file.empty())
      return {State::stopped, cat("the node has not joined a cluster: there is no ", file)};
    const bool guessed = !kubelet.settings.error.empty() && kubelet.process.pid != 0;
    if (guessed && (kubelet.settings.healthz_port == 0 || (!has_answered_ && daemon_.misses.count > 0)))
      return {State::unknown, kubelet.settings.error};
    if (kubelet.settings.healthz_port == 0) return {State::stopped, "the kubelet serves no /healthz"};
    if (!probe_error_.empty()) return {State::unknown, probe_error_};
    if (daemon_.misses.count == 0) return {has_answered_ ? State::healthy : State::unknown};
    const UnitPhase phase = daemon_.unit ? phase_of(*daemon_.unit) : UnitPhase::running;
    if (phase == UnitPhase::stopped || phase == UnitPhase::absent ||
        (kubelet.unit.empty() && kubelet.process.pid == 0)) {
      return {State::stopped, "the kubelet is stopped"};
    }
    if (phase == UnitPhase::crashed) return {State::unknown, "its unit has failed"};
    if (const std::string trouble = find_runtime_trouble(context); !trouble.empty()) {
      return {State::unknown, "/healthz fails, and the runtime may be why: " + trouble};
    }
    // /healthz shows no more than that the process runs, and so does its other port. A restart would not free
    // the port, and would begin every pull, hook and grace period anew.
    const CheckPolicy settings = context.settings(checks::kubelet);
    const Duration streak_length = settings.failure_threshold * (settings.period + settings.timeout);
    const bool failed = daemon_.has_failed(context, checks::kubelet);
    if (main_port_answered_at_ && context.now < *main_port_answered_at_ + streak_length)
      return {failed ? State::port_blocked : State::healthy, daemon_.last_miss.message};
    // The kubelet listens only once it has started, so a call that hangs is not that of a slow start.
    const bool never_up = !has_answered_ && daemon_.last_miss.kind == ErrorKind::refused;
    if (never_up) {
      const Duration tried =
          std::max(context.now - daemon_.misses.since,
                   daemon_.unit && phase == UnitPhase::running ? daemon_.unit->since_start : Duration{});
      if (tried < context.policy.duration(keys::start_allowance))
        return {State::starting, "the kubelet is starting"};
      // With Access=off we have no target, yet the kubelet has one.
      const bool has_api_server = context.node.api.target || !kubelet.settings.kubeconfig.empty();
      if (has_api_server && !context.node.pods_current) {
        return {State::starting, "the kubelet has not started, and may be waiting for the API server"};
      }
    }
    if (!failed) return {has_answered_ ? State::healthy : State::unknown, daemon_.last_miss.message};
    return {never_up ? State::never_answered : State::unresponsive, daemon_.last_miss.message};
  }

  Finding blocked_port_finding(const Kubelet& kubelet) const {
    const int port = kubelet.settings.healthz_port;
    Finding finding = make_finding(
        reasons::KubeletUnresponsive, "daemon/kubelet",
        cat("the kubelet answers on port ", kubelet.settings.port, ", but its /healthz on port ", port,
            " fails: ", daemon_.last_miss.message),
        cat("see with `ss -ltnp sport = :", port, "` who holds the port, and check the firewall"));
    finding.severity = Severity::warning;
    finding.since = daemon_.misses.since;
    return finding;
  }

  Finding unresponsive_finding(const Context& context, const Kubelet& kubelet, State state) const {
    Finding finding = frozen_finding(context, kubelet, daemon_.unit.value_or(UnitState{}));
    if (daemon_.last_miss.kind != ErrorKind::timeout)
      finding.message = "the kubelet's /healthz fails: " + daemon_.last_miss.message;
    finding.since = daemon_.misses.since;
    finding.evidence = {cat(count_of(static_cast<std::size_t>(daemon_.misses.count), "call"),
                            " in a row failed on port ", kubelet.settings.healthz_port,
                            "; the last: ", daemon_.last_miss.message)};
    if (state == State::never_answered || !daemon_.unit) {
      finding.proposals.clear();
      finding.cause.clear();
    }
    if (state == State::never_answered) {
      finding.cause = "it has not finished starting, or it serves /healthz on another port";
      finding.remedy = cat("read the log of ", kubelet.unit.empty() ? "the kubelet" : kubelet.unit,
                           "; a restart would only begin the same start again");
      finding.escalate_now = "the kubelet's start has outlasted its allowance";
    }
    const bool dead =
        daemon_.is_dead(context, checks::kubelet, context.policy.duration(kubelet_patience_key));
    for (ProposedAction& proposal : finding.proposals) proposal.due = proposal.due && dead;
    return finding;
  }

  HealthCall<HealthzProbe> healthz_{"healthz", std::bind_front(&KubeletCheck::on_healthz, this)};
  Probe<HealthzProbe> ping_{"ping"};
  Probe<HealthzProbe> main_port_{"main-port"};
  Probe<UnitProbe> unit_{"kubelet"};
  UnitWatch unit_watch_;
  std::optional<Time> round_began_;
  Liveness daemon_;  // Its unit is known only during a streak.
  std::optional<Duration> latency_;
  std::string probe_error_;
  bool has_answered_ = false;  // The present process has.
  Time answered_at_{};
  std::optional<Time> main_port_answered_at_;  // Only during a streak.
};

}  // namespace

std::unique_ptr<Check> make_healthz_check() {
  return std::make_unique<KubeletCheck>();
}

}  // namespace watchdog::kubelet
