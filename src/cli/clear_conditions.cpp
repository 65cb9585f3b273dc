#include "base/text.h"
#include "cli/command.h"
#include "cli/queries.h"
#include "core/cluster/conditions.h"
#include "core/cluster/keys.h"
#include "core/cluster/link.h"
#include "core/keys.h"
#include "policy/load.h"

namespace watchdog {
namespace {

using namespace cluster;

constexpr Duration call_timeout = 4s;

// Runs discovery alone, so that a wedged runtime cannot hold up a package's removal.
std::optional<Kubelet> discover_kubelet(Policy policy) {
  for (const CheckInfo& check : all_checks()) policy.set(keys::of(check.check).enabled, {.number = 0});
  policy.set(keys::of(CheckName::list).timeout, {.number = Duration(100ms).count()});
  return diagnose_once(policy).node.kubelet;
}

int cannot_clear(std::string_view cause) {
  return fail(exit_code::problem, cat("cannot clear the node's conditions: ", printable(cause)));
}

int clear_conditions(const Arguments& arguments) {
  const auto loaded = load_policy({.file = arguments.value("policy")});
  if (!loaded) {
    return fail(loaded.failed_with(ErrorKind::denied) ? exit_code::no_permission : exit_code::bad_policy,
                loaded.error().message);
  }
  const Policy& policy = loaded->policy;
  if (access_of(policy) != Access::write) return exit_code::ok;
  // A kubelet that is stopped may have left its kubeconfig in one of the usual places.
  const std::optional<Kubelet> kubelet = discover_kubelet(policy);
  const auto target = find_api_target(policy, kubelet.value_or(Kubelet{}));
  if (!target) return exit_code::ok;

  const auto view = run_job(ClusterProbe{.target = *target, .watch = false}, call_timeout);
  if (view.failed_with(ErrorKind::not_found)) return exit_code::ok;
  if (!view) return cannot_clear(view.error().message);
  const std::optional<ApiNode>& node = view->node;
  if (!node)
    return kubelet ? cannot_clear(view->pods_problem.empty() ? view->node_problem : view->pods_problem)
                   : exit_code::ok;
  const std::vector<std::string> ours = find_our_conditions(*node);
  if (ours.empty()) return exit_code::ok;
  const auto removed = run_job(PatchConditions{.target = *target, .remove = ours}, call_timeout);
  if (!removed) return cannot_clear(removed.error().message);
  print(cat("Removed the node conditions ", printable(join(ours, ", ")), ".\n"));
  return exit_code::ok;
}

}  // namespace

void add_cluster_commands(Commands& commands) {
  commands.push_back(
      {.name = "clear-conditions",
       .summary = "Remove the node conditions that the service has set. Stop the service first.",
       .run = clear_conditions});
}

}  // namespace watchdog
