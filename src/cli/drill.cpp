#include "cli/drill.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <thread>

#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/list/unit.h"
#include "cli/command.h"
#include "cli/doctor.h"
#include "engine/keys.h"
#include "host/cgroup.h"
#include "host/proc.h"
#include "outputs/text_view.h"
#include "policy/load.h"

namespace watchdog {
namespace {

constexpr Duration poll_period = 250ms;
constexpr Duration margin = 30s;
// Kubernetes evicts the pods of a node that has been NotReady for 5 minutes.
constexpr Duration max_freeze = 4min;

struct Plan {
  Runtime runtime;
  DaemonOutlook outlook;
  Duration freeze_limit{};
};

struct RunningContainer {
  Container listed;
  ProcessId process;  // Its oldest. Pid 0 if none can be seen, as in a virtual machine.
  bool ended_by_itself = false;
};

struct DrillResult {
  Json incident;
  std::optional<Duration> detected_after;
  Duration took{};
  std::string failure;  // Empty if the service has recovered the daemon.
};

// Without a name, it is the kubelet's runtime, or else the first that would be restarted.
const Runtime* choose_runtime(const Examination& found, const std::string& name) {
  const NodeView& node = found.diagnosed.node;
  if (!name.empty()) return node.find_runtime(name);
  if (node.kubelet && kubelet_runtime(node) != nullptr) return kubelet_runtime(node);
  for (const DaemonOutlook& daemon : found.daemons) {
    const Runtime* runtime = node.find_runtime(daemon.name);  // Null for the kubelet.
    if (runtime != nullptr && daemon.would == "restart") return runtime;
  }
  return node.runtimes.empty() ? nullptr : &node.runtimes.front();
}

std::string why_unwell(const Examination& found) {
  for (const Finding& finding : found.diagnosed.report.findings) {
    if (finding.severity == Severity::critical) return cat(name_of(finding.reason), ": ", finding.message);
  }
  for (const CheckStatus& status : found.diagnosed.report.checks) {
    if (status.verdict == Verdict::unknown && !status.idle)
      return cat("the ", name_of(status.check), " check cannot tell: ", status.detail);
  }
  const Json& status = *found.status;
  if (const std::vector<Json>& open = status["incidents"].items(); !open.empty())
    return cat("incident ", open.front()["id"].text(), " is still open");
  return status["verdict"].text() == "healthy" ? ""
                                               : cat("the service's verdict is ", status["verdict"].text());
}

Result<Plan> plan_drill(const Policy& policy, const Examination& found, const Runtime& runtime) {
  if (const std::optional<Gap> gap = find_service_gap(policy, found.status))
    return invalid(cat(gap->message, "; ", gap->remedy));
  const DaemonOutlook& outlook = *std::ranges::find(found.daemons, runtime.name, &DaemonOutlook::name);
  if (outlook.would != "restart") {
    return invalid(cat("doctor says \"", outlook.would, "\" for ", runtime.name, ", because ", outlook.cause,
                       outlook.remedy.empty() ? "" : "; ", outlook.remedy));
  }
  if (const std::string why = why_unwell(found); !why.empty()) return invalid("the node is not well: " + why);
  if (runtime.process.pid == 0) return invalid(cat("the process of ", runtime.name, " cannot be found"));
  const CheckPolicy list = policy.check(checks::list);
  const Duration round = std::min(std::max(list.period, list.timeout), max_freeze);
  // A drill's restart has no back-off, so it would come sooner than that of a real freeze.
  if (outlook.backoff > list.failure_threshold * round)
    return invalid(cat(runtime.name, " was restarted a moment ago; try again in ", outlook.backoff));
  // The first miss may be a round away, and the cheapest call has to fail too.
  const Duration limit = (list.failure_threshold + 2) * round + outlook.delay + margin;
  if (limit > max_freeze) {
    return invalid(cat("under this policy ", runtime.name, " might stay frozen for more than ", max_freeze,
                       outlook.delay > 0s ? cat(", since ", outlook.cause) : ""));
  }
  return Plan{runtime, outlook, limit};
}

// By id, and of every runtime, since Docker's containers run on containerd too.
std::map<std::string, RunningContainer> find_running_containers(const NodeView& node) {
  std::map<std::string, RunningContainer> running;
  for (const Runtime& runtime : node.runtimes) {
    for (const Container& container : runtime.inventory.containers) {
      if (container.state == ContainerState::running || container.state == ContainerState::paused)
        running.emplace(container.id, RunningContainer{container});
    }
  }
  for (const int pid : list_pids()) {
    const auto owner = running.find(container_of_cgroup(read_proc(pid, "cgroup")));
    if (owner == running.end()) continue;
    const ProcessId process = read_process_stat(pid).value_or({}).id;
    ProcessId& oldest = owner->second.process;
    if (process.pid != 0 && (oldest.pid == 0 || process.start_ticks < oldest.start_ticks)) oldest = process;
  }
  return running;
}

bool has_ended(const RunningContainer& container) {
  return container.process.pid != 0 && !is_alive(container.process);
}

// Why waiting for this incident is pointless; empty if it is not.
std::string why_failed(const Json& incident, const Plan& plan) {
  const std::string& outcome = incident["outcome"].text();
  if (outcome == "recovered") return "";
  if (outcome == "cleared") return "the daemon was continued or stopped before the service restarted it";
  if (!incident["ended"].is_null()) return incident["proof"].text();
  for (const Json& action : incident["actions"].items()) {
    const std::string& result = action["result"].text();
    if (action["action"].text() != "restart" || result == "done") continue;
    if (result == "failed" || plan.outlook.delay == 0s)
      return cat("the restart ", result == "failed" ? "" : "was ", result, ": ", action["detail"].text());
  }
  return "";
}

DrillResult wait_for_recovery(const Plan& plan, const Policy& policy, const std::set<std::string>& earlier,
                              std::map<std::string, RunningContainer>& containers) {
  const ProcessId daemon = plan.runtime.process;
  const Time start = boot_time_now();
  const Duration limit = plan.freeze_limit + policy.duration(keys::start_allowance) + margin;
  DrillResult result;
  for (; result.failure.empty() && result.incident["ended"].is_null();
       std::this_thread::sleep_for(poll_period)) {
    // While the daemon is still frozen, the restart has not touched anything.
    for (auto& [id, container] : containers)
      container.ended_by_itself |= has_ended(container) && is_frozen(daemon);
    const Result<Json> incidents = ask_service(Json::object().set("command", "incidents"));
    result.took = boot_time_now() - start;
    if (!incidents) {
      result.failure =
          incidents.failed_with(ErrorKind::not_found) ? "the service has stopped" : incidents.error().message;
      break;
    }
    for (const Json& incident : incidents->items()) {
      if (incident["drill"].boolean() && incident["reason"].text().starts_with("Runtime") &&
          incident["runtime"].text() == plan.runtime.name && !earlier.contains(incident["id"].text()))
        result.incident = incident;
    }
    if (!result.incident.is_null()) {
      result.detected_after = result.detected_after.value_or(result.took);
      result.failure = why_failed(result.incident, plan);
    } else if (!is_frozen(daemon)) {
      result.failure = "the daemon was continued or ended before the service opened an incident";
    }
    if (result.took > limit && result.failure.empty()) result.failure = "it has not answered again";
  }
  return result;
}

// Docker needs a moment to reconnect after a restart of containerd.
NodeView list_again(const Policy& policy, const NodeView& before) {
  for (const Deadline deadline(margin);; std::this_thread::sleep_for(1s)) {
    NodeView node = diagnose_once(policy, {checks::list}).node;
    const bool complete = std::ranges::all_of(before.runtimes, [&node](const Runtime& earlier) {
      const Runtime* runtime = node.find_runtime(earlier.name);
      return !earlier.listed_at || (runtime != nullptr && runtime->listed_at);
    });
    if (complete || deadline.passed()) return node;
  }
}

double rounded_seconds(Duration duration) {
  return std::round(to_seconds(duration) * 10) / 10;
}

// A container that was started again has the same id under Docker, so its process counts too.
Json drill_json(const Plan& plan, const DrillResult& result,
                const std::map<std::string, RunningContainer>& before, const NodeView& node) {
  const std::map<std::string, RunningContainer> after = find_running_containers(node);
  Json lost = Json::array();
  Json ended = Json::array();
  for (const auto& [id, container] : before) {
    const Runtime* runtime = node.find_runtime(plan.runtime.name);
    const bool can_list = runtime != nullptr && runtime->listed_at;
    const bool runs = after.contains(id) || (!can_list && container.process.pid != 0);
    if (runs && !has_ended(container)) continue;
    Json json = Json::object().set("id", id).set("name", container.listed.name);
    (container.ended_by_itself ? ended : lost).push(json.set_unless_empty("pod", container.listed.pod));
  }
  Json json = Json::object().set("runtime", plan.runtime.name).set("unit", plan.runtime.unit);
  json.set("recovered", result.failure.empty()).set_unless_empty("error", result.failure);
  json.set_unless_empty("incident", result.incident["id"].text());
  if (result.detected_after) json.set("detected_seconds", rounded_seconds(*result.detected_after));
  json.set("seconds", rounded_seconds(result.took)).set("containers", before.size());
  json.set("survived", before.size() - lost.items().size() - ended.items().size());
  return json.set("lost", lost).set("ended", ended);
}

std::string drill_text(const DrillResult& result, const Json& report) {
  Table table;
  if (result.detected_after)
    table.push_back(
        {"detected", cat("after ", *result.detected_after, ", as incident ", report["incident"].text())});
  table.push_back({result.failure.empty() ? "recovered" : "failed",
                   cat("after ", result.took, result.failure.empty() ? "" : ": ", result.failure)});
  table.push_back(
      {"survived", cat(report["survived"].integer(), " of ",
                       count_of(static_cast<std::size_t>(report["containers"].integer()), "container"))});
  for (const std::string_view fate : {"lost", "ended"}) {
    for (const Json& container : report[fate].items()) {
      table.push_back(
          {std::string(fate), cat(container["name"].text(), container["pod"].is_null() ? "" : " of pod ",
                                  container["pod"].text(), fate == "lost" ? "" : ", by itself")});
    }
  }
  return table_text(table, use_colour());
}

int refuse(const Arguments& arguments, int code, const std::string& why) {
  if (arguments.has("json")) print_json(Json::object().set("recovered", false).set("error", why));
  return fail(code, "nothing was frozen: " + why);
}

int drill(const Arguments& arguments) {
  if (arguments.has("policy"))
    return refuse(arguments, exit_code::usage, "a drill tests the policy that the service runs");
  if (geteuid() != 0)
    return refuse(arguments, exit_code::no_permission, "only root may run a drill; try sudo");
  const Result<LoadedPolicy> loaded = load_policy({});
  if (!loaded) return refuse(arguments, exit_code::bad_policy, loaded.error().message);
  const Policy& policy = loaded->policy;
  const Examination found = examine(policy);
  const std::string name = arguments.operands.empty() ? "" : arguments.operands[0];
  const Runtime* runtime = choose_runtime(found, name);
  if (runtime == nullptr && name.empty())
    return refuse(arguments, exit_code::problem, "no container runtime was found");
  if (runtime == nullptr) {
    return refuse(arguments, exit_code::usage,
                  cat("there is no runtime \"", name,
                      "\"; name any daemon that `runtime-watchdog doctor` lists, but not the kubelet"));
  }
  const Result<Plan> plan = plan_drill(policy, found, *runtime);
  if (!plan) return refuse(arguments, exit_code::problem, plan.error().message);

  std::map<std::string, RunningContainer> containers = find_running_containers(found.diagnosed.node);
  const std::string what =
      cat(runtime->name, " (pid ", runtime->process.pid, ") for up to ", plan->freeze_limit, ", with ",
          count_of(containers.size(), "container"), " running");
  const std::string restart = cat("The service would restart it: ", plan->outlook.cause, ".");
  if (!arguments.has("yes"))
    return refuse(arguments, exit_code::usage, cat("add --yes to freeze ", what, ".\n", restart));

  const Result<Json> incidents = query_incidents();
  if (!incidents) return refuse(arguments, exit_code::problem, incidents.error().message);
  std::set<std::string> earlier;
  for (const Json& incident : incidents->items()) earlier.insert(incident["id"].text());
  if (const Result<Done> frozen = freeze_for_drill(runtime->unit, runtime->process, plan->freeze_limit);
      !frozen)
    return refuse(arguments, exit_code::problem, frozen.error().message);
  if (!arguments.has("json"))
    print(cat("Froze ", printable(what), ". Ctrl-C thaws it.\n", printable(restart), "\n\n"));
  (void)std::fflush(stdout);

  const DrillResult result = wait_for_recovery(*plan, policy, earlier, containers);
  end_freeze(runtime->process);
  const Json report = drill_json(*plan, result, containers, list_again(policy, found.diagnosed.node));
  print(arguments.has("json") ? report.dump(2) + "\n" : drill_text(result, report));
  return result.failure.empty() && report["lost"].items().empty() ? exit_code::ok : exit_code::problem;
}

}  // namespace

void add_drill_command(Commands& commands) {
  commands.push_back({"drill",
                      "[RUNTIME] --yes",
                      "Freeze a runtime, and time how the service brings it back.",
                      {{"yes", "", "really freeze it; without this, only say what would happen"}},
                      1,
                      drill});
}

}  // namespace watchdog
