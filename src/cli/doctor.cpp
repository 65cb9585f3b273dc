#include "cli/doctor.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "checks/kubelet/outage.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/list_watch.h"
#include "checks/list/reasons.h"
#include "checks/list/restart.h"
#include "cli/command.h"
#include "engine/keys.h"
#include "host/deadline.h"
#include "host/proc.h"
#include "outputs/text_view.h"
#include "policy/load.h"
#include "remediation/prediction.h"
#include "store/state_file.h"

namespace watchdog {
namespace {

// The node as one pass has left it, for the checks' functions that only read their context.
class LastStep final : public Context {
 public:
  LastStep(const Policy& policy_in_force, Diagnosed& diagnosed)
      : Context(policy_in_force, diagnosed.node, diagnosed.report) {
    now = boot_time_now();
    wall = wall_time_now();
  }

 private:
  void start(Job /*job*/, OnBytes /*on_reply*/) override {}
  void wake_at(Time /*time*/) override {}
  bool has_settled(const CheckInfo& /*check*/) const override { return true; }
  void record_latency(const CheckInfo& /*check*/, const std::string& /*runtime*/,
                      Duration /*took*/) override {}
  void log(LogLevel /*level*/, std::string /*message*/) override {}
};

using Units = std::map<std::string, Result<UnitState>>;

Units read_units(const NodeView& node) {
  std::vector<Job> jobs;
  const auto add = [&jobs](const std::string& unit) {
    if (!unit.empty()) jobs.push_back(make_job(UnitProbe{unit}, unit, 5s));
  };
  for (const Runtime& runtime : node.runtimes) add(runtime.unit);
  if (node.kubelet) add(node.kubelet->unit);
  const std::vector<Result<std::string>> replies = run_jobs(jobs);
  Units units{{"", UnitState{}}};
  for (std::size_t index = 0; index < jobs.size(); ++index)
    units.emplace(jobs[index].target, wire::decode_result<UnitState>(replies[index]));
  return units;
}

// Why a check would raise no finding if this daemon froze. `runtime` is empty for the kubelet.
Obstacle why_unnoticed(const Context& context, const CheckInfo& check, const std::string& runtime,
                       const std::string& name, const Result<UnitState>& unit) {
  if (!context.settings(check).enabled)
    return {cat("the ", check.name, " check is off"), cat("set Enabled=yes in [Check ", check.name, "]")};
  if (Obstacle unknown = why_unit_is_unknown(runtime, name, unit); !unknown.why.empty()) return unknown;
  const UnitPhase phase = phase_of(*unit);
  if (phase == UnitPhase::stopped || phase == UnitPhase::absent)
    return {cat(name, " is not running, and a stopped unit is left alone"), cat("start ", name)};
  for (const CheckStatus& status : context.previous.checks) {
    if (status.check == check && status.runtime == runtime && status.verdict == Verdict::unknown) {
      return {cat("the ", check.name, " check cannot judge it: ", status.detail),
              phase == UnitPhase::starting ? "wait until it has started"
                                           : "correct that; `runtime-watchdog check` says more"};
    }
  }
  return {};
}

// The gate's decision on the restart itself, past the steps and the waits that only put it off.
DaemonOutlook predict_restart(const Context& context, const State& state, Finding finding) {
  // A daemon that is down already falls under the rule of its present finding.
  for (const Finding& present : context.previous.findings) {
    if (present.subject != finding.subject || present.severity != Severity::critical) continue;
    if (!contains(present.reason.repairs, "restart"))
      return {.would = "nothing", .cause = present.message, .remedy = present.remedy};
    finding.reason = present.reason;
  }
  const Rule rule = context.policy.rule(finding.reason);
  const std::string section = cat("[Rule ", name_of(finding.reason), "]");
  const auto restart = std::ranges::find(rule.actions, Step{Action::restart});
  if (restart == rule.actions.end()) {
    return {.would = "nothing",
            .cause = cat("Actions= in ", section, " has no restart"),
            .remedy = cat("add restart to Actions= in ", section)};
  }

  std::vector<std::string> waits;
  Duration delay{};
  Policy policy = context.policy;
  const keys::RuleKeys& key = keys::of(finding.reason);
  const ProposedAction* proposal = find_proposal(finding, Action::restart);
  if (proposal != nullptr && !proposal->disruptive.empty() && rule.disruptive_after < forever) {
    waits.push_back(cat("it is disruptive (", proposal->disruptive, "), which DisruptiveAfterSec allows",
                        rule.disruptive_after > 0s ? cat(" after ", rule.disruptive_after) : ""));
    delay = rule.disruptive_after;
    policy.set(key.disruptive_after, {.number = 0});
  }
  Prediction prediction = predict(finding, policy, state, context.node, context.now);
  if (prediction.would != "hold" && !prediction.action.starts_with("restart ")) {
    waits.push_back(cat("it would first ", prediction.action));
    policy.set(key.actions, {.words = {"restart"}});
    prediction = predict(finding, policy, state, context.node, context.now);
  }
  if (prediction.would == "restart" && !waits.empty()) {
    if (prediction.backoff > 0s) waits.push_back(prediction.cause);
    prediction.cause = join(waits, "; ");
  }
  return {.would = prediction.would,
          .cause = prediction.cause,
          .remedy = prediction.remedy,
          .delay = delay,
          .backoff = prediction.backoff};
}

DaemonOutlook would_do_nothing(const Obstacle& obstacle) {
  return {.would = "nothing", .cause = obstacle.why, .remedy = obstacle.remedy};
}

DaemonOutlook outlook_of(const Context& context, const State& state, const Runtime& runtime,
                         const Result<UnitState>& unit) {
  if (const Runtime* lower = list::troubled_dependency(context.node, runtime);
      lower != nullptr && runtime.health != Health::stopped) {
    return would_do_nothing({cat("it needs ", lower->name, ", which does not answer"),
                             cat("bring ", lower->name, " back first")});
  }
  const Obstacle obstacle = why_unnoticed(context, checks::list, runtime.name, runtime.unit, unit);
  if (!obstacle.why.empty()) return would_do_nothing(obstacle);
  Finding finding = make_finding(reasons::RuntimeUnresponsive, "daemon/" + runtime.name, "", "");
  finding.proposals.push_back(propose_runtime_restart(context, runtime, *unit));
  return predict_restart(context, state, std::move(finding));
}

DaemonOutlook outlook_of(const Context& context, const State& state, const Kubelet& kubelet,
                         const Result<UnitState>& unit) {
  const Obstacle obstacle = why_unnoticed(context, checks::kubelet, "", kubelet.unit, unit);
  if (!obstacle.why.empty()) return would_do_nothing(obstacle);
  if (const std::string trouble = kubelet::find_runtime_trouble(context); !trouble.empty())
    return would_do_nothing({cat("its runtime would be blamed: ", trouble), "bring the runtime back first"});
  return predict_restart(context, state, kubelet::frozen_finding(context, kubelet, *unit));
}

// A restart harms nothing on a new node, or in an image whose daemons are stopped. That will not last.
void add_later_gaps(const Policy& policy, Units units, Examination& found) {
  Diagnosed later{.node = found.diagnosed.node};
  for (Runtime& runtime : later.node.runtimes) {
    runtime.listed_at.reset();
    runtime.live_tasks.reset();
    if (runtime.endpoint.kind == RuntimeKind::docker && runtime.health == Health::stopped) {
      const Json settings = Json::parse(read_or_empty("/etc/docker/daemon.json")).value_or({});
      if (settings["live-restore"].boolean()) runtime.live_restore = true;
    }
  }
  const LastStep context(policy, later);
  for (const Runtime& runtime : later.node.runtimes) {
    Result<UnitState>& unit = units.at(runtime.unit);
    const bool restarts =
        std::ranges::find(found.daemons, runtime.name, &DaemonOutlook::name)->would == "restart";
    if (!unit || !(restarts || runtime.health == Health::stopped) || unit->load_state != "loaded") continue;
    unit->active_state = "active";
    unit->main.pid = std::max(unit->main.pid, 1);
    unit->other_processes = 1;
    if (const std::optional<Gap> gap = find_restart_gap(context, runtime, unit))
      found.gaps.push_back({gap->kind, "once it runs containers, " + gap->message, gap->remedy});
  }
}

// Those of this pass and of the service, less what the daemons' own lines say.
void add_reported_gaps(Examination& found) {
  std::vector<Gap> gaps = found.diagnosed.report.gaps;
  const Json status = found.status.value_or({});
  for (const Json& gap : status["gaps"].items())
    gaps.push_back({gap["kind"].text(), gap["message"].text(), gap["remedy"].text()});
  for (const Gap& gap : gaps) {
    if (gap.kind != "cannot-restart" && std::ranges::count(found.gaps, gap.message, &Gap::message) == 0)
      found.gaps.push_back(gap);
  }
}

Json examination_json(const Examination& found) {
  Json daemons = Json::array();
  for (const DaemonOutlook& daemon : found.daemons) {
    Json json = Json::object().set("name", daemon.name).set("unit", daemon.unit).set("would", daemon.would);
    daemons.push(json.set("cause", daemon.cause).set("remedy", daemon.remedy));
  }
  Json gaps = Json::array();
  for (const Gap& gap : found.gaps)
    gaps.push(Json::object().set("kind", gap.kind).set("message", gap.message).set("remedy", gap.remedy));
  return Json::object()
      .set("daemons", daemons)
      .set("gaps", gaps)
      .set("escalates_to", Json::array_of(found.escalates_to));
}

std::string examination_text(const Examination& found) {
  Table daemons{{"DAEMON", "UNIT", "IF IT FROZE", "WHY"}};
  for (const DaemonOutlook& daemon : found.daemons) {
    daemons.push_back({daemon.name, daemon.unit.empty() ? "-" : daemon.unit, daemon.would, daemon.cause});
    if (!daemon.remedy.empty()) daemons.push_back({"", "", "", "remedy: " + daemon.remedy});
  }
  std::vector<std::string> blocks;
  if (!found.daemons.empty()) blocks.push_back(table_text(daemons, use_colour()));
  if (!found.escalates_to.empty())
    blocks.push_back(printable(cat("An escalation goes to ", join(found.escalates_to, ", "), ".")) + "\n");
  for (const Gap& gap : found.gaps)
    blocks.push_back(
        table_text({{"gap", cat(gap.kind, "  ", gap.message)}, {"", "remedy    " + gap.remedy}}, false));
  return join(blocks, "\n");
}

int doctor(const Arguments& arguments) {
  if (geteuid() != 0) return fail(exit_code::no_permission, "doctor needs root's permission; try sudo");
  // The installed policy is judged as the service would judge it.
  const Result<LoadedPolicy> loaded =
      load_policy({.file = arguments.value("policy"), .refuse_writable = !arguments.has("policy")});
  if (!loaded) return fail(exit_code::bad_policy, loaded.error().message);
  const Examination found = examine(loaded->policy);
  print(arguments.has("json") ? examination_json(found).dump(2) + "\n" : examination_text(found));
  const auto restarted = std::ranges::count(found.daemons, "restart", &DaemonOutlook::would);
  return restarted > 0 && restarted == std::ssize(found.daemons) ? exit_code::ok : exit_code::problem;
}

}  // namespace

Examination examine(const Policy& policy) {
  Examination found{.diagnosed = diagnose_once(policy), .status = query_status()};
  const NodeView& node = found.diagnosed.node;
  const Units units = read_units(node);
  const Result<State> saved = run_job(PeekState{}, 3s);
  const LastStep context(policy, found.diagnosed);
  const State state = saved.value_or({.lost_at = context.now});

  const auto add = [&](const std::string& name, const auto& daemon) {
    DaemonOutlook& outlook =
        found.daemons.emplace_back(outlook_of(context, state, daemon, units.at(daemon.unit)));
    outlook.name = name;
    outlook.unit = daemon.unit;
  };
  for (const Runtime& runtime : node.runtimes) add(runtime.name, runtime);
  std::ranges::sort(found.daemons, {}, &DaemonOutlook::name);
  if (node.kubelet) add("kubelet", *node.kubelet);
  // Discovery leaves out a kubelet that has been stopped.
  for (const Finding& down : found.diagnosed.report.findings) {
    if (!node.kubelet && down.reason == reasons::KubeletDown)
      found.daemons.push_back({"kubelet", down.unit, "nothing", down.message, down.remedy});
  }

  if (const std::optional<Gap> gap = find_service_gap(policy, found.status)) found.gaps.push_back(*gap);
  if (node.runtimes.empty()) {
    found.gaps.push_back({"no-runtime", "no container runtime was found",
                          "start one, or name it in a [Runtime] section of the policy"});
  }
  if (!saved) {
    found.gaps.push_back({"state-lost", "a pause or a spent budget cannot be seen: " + saved.error().message,
                          "check the disk that holds /var/lib/runtime-watchdog"});
  }
  add_later_gaps(policy, units, found);
  examine_policy(policy, found);
  add_reported_gaps(found);
  return found;
}

void add_doctor_command(Commands& commands) {
  commands.push_back({"doctor",
                      "",
                      "Say whether each daemon would be restarted if it froze now, and what is off.",
                      {},
                      0,
                      doctor});
}

}  // namespace watchdog
