#include "remediation/alerts.h"

#include <algorithm>

#include "engine/keys.h"

namespace watchdog::alerts {

SendRequest make_request(const Policy& policy, const NodeView& node, const std::string& alert,
                         AlertEvent event, const Incident& incident) {
  std::string name = policy.text({.section = "Kubernetes", .name = "NodeName"});
  if (name.empty() && node.kubelet) name = node.kubelet->settings.node_name;
  return {alert,         policy.words(command_key, alert), name, policy.text(keys::mode), event, incident,
          incident.drill};
}

bool wants(const Policy& policy, const std::string& alert, AlertEvent event) {
  return std::ranges::count(policy.words(on_key, alert), name_of(event)) > 0;
}

std::vector<std::string> names_for(const Policy& policy, AlertEvent event) {
  std::vector<std::string> names = policy.instances(command_key.section);
  std::erase_if(names, [&](const std::string& name) { return !wants(policy, name, event); });
  return names;
}

}  // namespace watchdog::alerts
