#include "base/text.h"
#include "checks/kubelet/healthz.h"
#include "checks/kubelet/keys.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/list/restart.h"
#include "checks/pods/causes.h"
#include "engine/keys.h"
#include "engine/repairs.h"

namespace watchdog::kubelet {
namespace {

struct Streak {
  int misses = 0;
  Time since;
  Error last;
  bool ping_failed = false;
};

// What the misses amount to.
enum class Standing { well, stopped, cannot_tell, starting, port_blocked, unresponsive, never_answered };

struct Assessment {
  Standing standing = Standing::well;
  std::string detail;
};

class KubeletCheck : public Check {
 public:
  CheckInfo info() const override { return checks::kubelet; }

  void advance(Context& context) override {
    const std::optional<Kubelet>& kubelet = context.node.kubelet;
    if (!kubelet || kubelet->settings.healthz_port == 0) return;
    // Misses that the runtime explains do not count, so the kubelet gets a whole streak to recover after it.
    if (!context.once && streak_.misses > 1 && !find_runtime_trouble(context).empty()) {
      streak_ = {.misses = 1, .since = context.now, .last = streak_.last};
    }
    if (assess(context, *kubelet).standing == Standing::starting)
      context.node.api.catch_up_from = context.now;
    const CheckPolicy settings = context.settings(checks::kubelet);
    if (!cadence_.begin(context, settings.period)) return;
    context.ask(healthz(*kubelet, "/healthz"), "healthz", settings.timeout,
                [this, started = context.now](Context& later, const Result<HealthzReply>& reply) {
                  take(later, reply, started);
                });
  }

  void report(const Context& context, Report& report) const override {
    const std::optional<Kubelet>& kubelet = context.node.kubelet;
    if (!kubelet) return;
    add_gaps(*kubelet, report.gaps);
    const Assessment assessment = assess(context, *kubelet);
    const Standing standing = assessment.standing;
    const bool unknown = standing == Standing::cannot_tell || standing == Standing::starting;
    report.checks.push_back(
        {.check = checks::kubelet,
         .verdict = unknown || standing == Standing::stopped ? Verdict::unknown : Verdict::healthy,
         .latency = latency_,
         .streak = standing == Standing::port_blocked ? 0 : streak_.misses,
         .detail = assessment.detail,
         .idle = standing == Standing::stopped});
    if (standing == Standing::port_blocked) report.findings.push_back(blocked_port_finding(*kubelet));
    if (standing == Standing::unresponsive || standing == Standing::never_answered) {
      report.findings.push_back(unresponsive_finding(context, *kubelet, standing));
    }
  }

  bool settled(const Context& context) const override {
    const std::optional<Kubelet>& kubelet = context.node.kubelet;
    if (!kubelet) return context.node.discovered;
    if (kubelet->settings.healthz_port == 0) return true;
    return cadence_.has_finished() && (streak_.misses == 0 || context.has_settled(checks::list));
  }

 private:
  static HealthzProbe healthz(const Kubelet& kubelet, std::string path) {
    return {kubelet.settings.healthz_address, kubelet.settings.healthz_port, std::move(path)};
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
    } else if (!probe_fault_.empty()) {
      gaps.push_back({"check-off", "the kubelet's /healthz cannot be probed: " + probe_fault_,
                      "mend that; the watchdog keeps trying"});
    }
  }

  static std::string find_runtime_trouble(const Context& context) {
    if (const Finding* outage = pods::find_runtime_outage(context)) return outage->message;
    const Runtime* runtime = kubelet_runtime(context.node);
    if (runtime == nullptr || runtime->health == Health::answering || runtime->health == Health::unknown)
      return {};
    return cat(runtime->name, runtime->health == Health::stopped ? " is stopped" : " does not answer");
  }

  void take(Context& context, const Result<HealthzReply>& reply, Time started) {
    const Kubelet kubelet = context.node.kubelet.value_or(Kubelet{});
    probe_fault_ = !reply && could_not_probe(reply.error()) ? reply.error().message : "";
    latency_ = reply ? std::optional(reply->latency) : std::nullopt;
    if (reply) context.record_latency(checks::kubelet, "", reply->latency);
    if (reply && reply->ok) pass(context);
    if ((reply && reply->ok) || !probe_fault_.empty()) return cadence_.finish();

    const Error miss = reply ? Error{ErrorKind::failed, reply->complaint} : reply.error();
    if (miss.kind == ErrorKind::timeout && !context.once) wait_patiently(context, kubelet);
    // Go answers plain HTTP on a TLS port with a 400, which takes no credentials and shows that it runs.
    context.ask(HealthzProbe{"::", kubelet.settings.port, "/"}, "main-port", 1s,
                [this, kubelet, miss, started](Context& later, const Result<HealthzReply>& answer) {
                  if (answer) main_port_answered_at_ = later.now;
                  probe_unit(later, kubelet, miss, started);
                });
  }

  void probe_unit(Context& context, const Kubelet& kubelet, const Error& miss, Time started) {
    if (kubelet.unit.empty()) return count(context, miss, started);
    context.ask(UnitProbe{kubelet.unit}, kubelet.unit, 3s,
                [this, miss, started](Context& later, const Result<UnitState>& unit) {
                  see_unit(later, unit);
                  count(later, miss, started);
                });
  }

  void see_unit(const Context& context, const Result<UnitState>& unit) {
    if (unit) {
      const bool replaced =
          unit_ ? unit->main != unit_->main : unit->since_start < context.now - answered_at_;
      if (replaced || unit->main.pid == 0) has_answered_ = false;
      // A new process starts a new streak, unless it is one more in a row that never get as far as listening.
      const bool crash_loop = streak_.last.kind == ErrorKind::refused &&
                              phase_of(*unit) != UnitPhase::crashed && unit_ && unit->restarts > 0;
      if ((replaced && !crash_loop) || phase_of(*unit) == UnitPhase::stopped) streak_ = {};
      if (replaced) streak_.ping_failed = false;
      if (replaced && unit_) main_port_answered_at_.reset();
    }
    unit_ = unit ? std::optional(*unit) : std::nullopt;
  }

  void pass(const Context& context) {
    streak_ = {};
    main_port_answered_at_.reset();
    unit_.reset();
    has_answered_ = true;
    answered_at_ = context.now;
  }

  void count(Context& context, const Error& miss, Time started) {
    // The patient call may have been answered meanwhile.
    if (answered_at_ > started) return cadence_.finish();
    if (streak_.misses++ == 0) streak_.since = started;
    streak_.last = miss;
    const CheckPolicy settings = context.settings(checks::kubelet);
    if (context.once || streak_.misses < settings.failure_threshold) return cadence_.finish();
    context.ask(healthz(context.node.kubelet.value_or(Kubelet{}), "/healthz/ping"), "ping", settings.timeout,
                [this](Context&, const Result<HealthzReply>& ping) {
                  cadence_.finish();
                  streak_.ping_failed = streak_.misses > 0 && !ping && !could_not_probe(ping.error());
                });
  }

  // Slow is not dead: one call stays open, and its answer ends the streak.
  void wait_patiently(Context& context, const Kubelet& kubelet) {
    if (std::exchange(waiting_, true)) return;
    context.ask(healthz(kubelet, "/healthz"), "patient", context.policy.duration(kubelet_patience_key),
                [this](Context& later, const Result<HealthzReply>& reply) {
                  waiting_ = false;
                  if (reply && reply->ok) pass(later);
                });
  }

  Assessment assess(const Context& context, const Kubelet& kubelet) const {
    const bool guessed = !kubelet.settings.error.empty() && kubelet.process.pid != 0;
    if (guessed && (kubelet.settings.healthz_port == 0 || (!has_answered_ && streak_.misses > 0)))
      return {Standing::cannot_tell, kubelet.settings.error};
    if (kubelet.settings.healthz_port == 0) return {Standing::stopped, "the kubelet serves no /healthz"};
    if (!probe_fault_.empty()) return {Standing::cannot_tell, probe_fault_};
    if (streak_.misses == 0) return {has_answered_ ? Standing::well : Standing::cannot_tell};
    const UnitPhase phase = unit_ ? phase_of(*unit_) : UnitPhase::running;
    if (phase == UnitPhase::stopped || phase == UnitPhase::absent ||
        (kubelet.unit.empty() && kubelet.process.pid == 0)) {
      return {Standing::stopped, "the kubelet is stopped"};
    }
    if (const std::string trouble = find_runtime_trouble(context); !trouble.empty()) {
      return {Standing::cannot_tell, "/healthz fails, and the runtime may be why: " + trouble};
    }
    // /healthz shows no more than that the process runs, and so does its other port. A restart would not free
    // the port, and would begin every pull, hook and grace period anew.
    const CheckPolicy settings = context.settings(checks::kubelet);
    const Duration streak_length = settings.failure_threshold * (settings.period + settings.timeout);
    if (main_port_answered_at_ && context.now < *main_port_answered_at_ + streak_length) {
      const bool lasts = streak_.misses >= settings.failure_threshold;
      return {lasts ? Standing::port_blocked : Standing::well, streak_.last.message};
    }
    // The kubelet listens only once it has started, so a call that hangs is not that of a slow start.
    const bool never_up =
        !has_answered_ && phase != UnitPhase::crashed && streak_.last.kind == ErrorKind::refused;
    if (never_up) {
      const Duration tried = std::max(context.now - streak_.since,
                                      unit_ && phase == UnitPhase::running ? unit_->since_start : Duration{});
      if (tried < context.policy.duration(keys::start_allowance))
        return {Standing::starting, "the kubelet is starting"};
      // With Access=off we have no target, yet the kubelet has one.
      const bool has_api_server = context.node.api.target || !kubelet.settings.kubeconfig.empty();
      if (has_api_server && !context.node.pods_current) {
        return {Standing::starting, "the kubelet has not started, and may be waiting for the API server"};
      }
    }
    if (streak_.misses < settings.failure_threshold) {
      return {has_answered_ ? Standing::well : Standing::cannot_tell, streak_.last.message};
    }
    return {never_up ? Standing::never_answered : Standing::unresponsive, streak_.last.message};
  }

  Finding blocked_port_finding(const Kubelet& kubelet) const {
    const int port = kubelet.settings.healthz_port;
    Finding finding = make_finding(
        reasons::KubeletUnresponsive, "daemon/kubelet",
        cat("the kubelet answers on port ", kubelet.settings.port, ", but its /healthz on port ", port,
            " fails: ", streak_.last.message),
        cat("see with `ss -ltnp sport = :", port, "` who holds the port, and check the firewall"));
    finding.severity = Severity::warning;
    finding.since = streak_.since;
    return finding;
  }

  Finding unresponsive_finding(const Context& context, const Kubelet& kubelet, Standing standing) const {
    const std::string unit = kubelet.unit.empty() ? "the kubelet" : kubelet.unit;
    const bool hangs = streak_.last.kind == ErrorKind::timeout;
    Finding finding = make_finding(
        reasons::KubeletUnresponsive, "daemon/kubelet",
        cat("the kubelet's /healthz ", hangs ? "does not answer" : "fails: " + streak_.last.message),
        "restart " + unit);
    finding.unit = kubelet.unit;
    finding.pid = unit_ && !kubelet.embedded ? unit_->main.pid : kubelet.process.pid;
    finding.since = streak_.since;
    finding.evidence = {cat(count_of(static_cast<std::size_t>(streak_.misses), "call"),
                            " in a row failed on port ", kubelet.settings.healthz_port,
                            "; the last: ", streak_.last.message)};
    if (standing == Standing::never_answered) {
      finding.cause = "it has not finished starting, or it serves /healthz on another port";
      finding.remedy = cat("read the log of ", unit, "; a restart would only begin the same start again");
      finding.escalate_now = "the kubelet's start has outlasted its allowance";
    } else if (unit_) {
      ProposedAction restart = propose_kubelet_restart(context, kubelet, *unit_);
      const bool waited_out = context.now >= streak_.since + context.policy.duration(kubelet_patience_key);
      const Runtime* runtime = kubelet_runtime(context.node);
      if (runtime != nullptr && runtime->health == Health::unknown)
        restart.hold = "the runtime's health is unknown";
      restart.due = restart.due && (streak_.ping_failed || waited_out);
      finding.cause = restart.hold;
      if (unit_->main.pid > 0) finding.proposals.push_back(propose_dump({.process = unit_->main}));
      finding.proposals.push_back(std::move(restart));
    }
    return finding;
  }

  Cadence cadence_;
  Streak streak_;
  std::optional<UnitState> unit_;  // Only during a streak.
  std::optional<Duration> latency_;
  std::string probe_fault_;
  bool has_answered_ = false;  // The present process has.
  Time answered_at_{};
  std::optional<Time> main_port_answered_at_;  // Only during a streak.
  bool waiting_ = false;
};

}  // namespace

std::unique_ptr<Check> make_healthz_check() {
  return std::make_unique<KubeletCheck>();
}

}  // namespace watchdog::kubelet
