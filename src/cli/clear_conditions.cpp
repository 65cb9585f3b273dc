#include <cstdlib>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/list/unit.h"
#include "checks/pods/api_cache.h"
#include "checks/pods/keys.h"
#include "cli/command.h"
#include "cli/queries.h"
#include "engine/keys.h"
#include "outputs/kubernetes/reporters.h"
#include "policy/load.h"

namespace watchdog {
namespace {

using namespace pods;

constexpr Duration call_timeout = 4s;
constexpr int max_attempts = 3;

// Runs discovery alone, so that a wedged runtime cannot hold up a package's removal.
std::optional<Kubelet> discover_kubelet(Policy policy) {
  for (const CheckInfo& check : all_checks()) policy.set(keys::of(check).enabled, {.number = 0});
  policy.set(keys::of(checks::list).timeout, {.number = Duration(100ms).count()});
  return diagnose_once(policy).node.kubelet;
}

// For ExecStopPost=. After a crash there is no job, and systemd starts the service again by itself.
bool will_run_again(const std::string& unit) {
  const char* status = getenv("EXIT_STATUS");
  if (status != nullptr && parse_integer(status) == exit_code::bad_policy) return false;
  const auto state = run_job(UnitProbe{unit}, call_timeout);
  return state && state->job != "stop";
}

// Returns the names of those that it has removed.
Result<std::vector<std::string>> remove_conditions(const Policy& policy) {
  const std::vector<std::string> none;
  // A kubelet that is stopped may have left its kubeconfig in one of the usual places.
  const std::optional<Kubelet> kubelet = discover_kubelet(policy);
  const auto target = find_api_target(policy, kubelet.value_or(Kubelet{}));
  if (!target) return none;
  for (int attempt = 1;; ++attempt) {
    const auto view = run_job(ClusterProbe{.target = *target, .watch = false}, call_timeout);
    if (view.failed_with(ErrorKind::not_found)) return none;
    if (!view) return view.error();
    const std::optional<ApiNode>& node = view->node;
    if (!node && !kubelet) return none;
    if (!node) return Error{.message = view->pods_problem.empty() ? view->node_problem : view->pods_problem};
    std::vector<std::string> ours;
    for (const NodeCondition& condition : node->conditions) {
      if (condition.is_ours()) ours.push_back(condition.type);
    }
    if (ours.empty()) return none;
    const auto removed =
        run_job(kubernetes::PatchConditions{.target = *target, .remove = ours, .node_version = node->version},
                call_timeout);
    if (removed) return ours;
    if (!removed.failed_with(ErrorKind::conflict) || attempt == max_attempts) return removed.error();
  }
}

int clear_conditions(const Arguments& arguments) {
  const bool after_stop = arguments.has("if-stopped");
  if (after_stop && will_run_again(arguments.value("if-stopped"))) return exit_code::ok;
  const auto loaded = load_policy({.file = arguments.value("policy")});
  if (!loaded && !after_stop) {
    return fail(loaded.failed_with(ErrorKind::denied) ? exit_code::no_permission : exit_code::bad_policy,
                loaded.error().message);
  }
  // A policy that is bad, or no longer writes, must not keep what an earlier one has set.
  const Policy policy = loaded ? loaded->policy : Policy();
  Memory memory = run_job(LoadMemory{}, call_timeout).value_or({});
  if ((!loaded || access_of(policy) == Access::off) && !memory.has_conditions) return exit_code::ok;

  const auto removed = remove_conditions(policy);
  if (!removed)
    return fail(exit_code::problem,
                "cannot clear the node's conditions: " + printable(removed.error().message));
  // If this is not saved, the service only connects once more than it needs to.
  if (std::exchange(memory.has_conditions, false)) std::ignore = run_job(SaveMemory{memory}, call_timeout);
  if (!removed->empty()) print(cat("Removed the node conditions ", printable(join(*removed, ", ")), ".\n"));
  return exit_code::ok;
}

}  // namespace

void add_pods_commands(Commands& commands) {
  commands.push_back(
      {.name = "clear-conditions",
       .summary = "Remove the node conditions that the service has set. Stop the service first.",
       .options = {{"if-stopped", "UNIT", "For ExecStopPost=: do nothing if UNIT is about to start again."}},
       .run = clear_conditions});
}

}  // namespace watchdog
