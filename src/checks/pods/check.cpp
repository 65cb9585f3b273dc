#include "checks/kubelet/reasons.h"
#include "checks/pods/checks.h"
#include "checks/pods/keys.h"
#include "checks/pods/reasons.h"
#include "engine/modules.h"

namespace watchdog {

void add_pods_module(Modules& modules) {
  using namespace cluster;
  const auto link = std::make_shared<ApiCache>();
  modules.checks.push_back(make_pods_check(link));
  modules.checks.push_back(make_kubelet_check(link));
  modules.checks.push_back(make_pleg_check(link));
  modules.checks.push_back(make_flapping_check(link));
  modules.reporters.push_back(make_condition_reporter(link));
  modules.reporters.push_back(make_event_reporter(link));

  modules.keys.insert(modules.keys.end(),
                      {access_key, kubeconfig_key, node_name_key, pause_annotation_key, event_budget_key,
                       condition_after_key, stuck_after_key, unexplained_after_key, max_wait_key,
                       pleg_after_key, kubelet_patience_key, flap_count_key, flap_window_key});
  for (const ConditionKey& condition : condition_keys) modules.keys.push_back(condition.key);
  modules.add(reasons::of_pods);
  modules.add(reasons::of_kubelet);
}

}  // namespace watchdog
