#include "remediation/alerts.h"

#include <algorithm>

#include "engine/keys.h"

namespace watchdog::alerts {

std::string node_name(const Policy& policy, const NodeView& node, const Incident& incident) {
  if (!incident.node.empty()) return incident.node;
  const std::string name = policy.text({.section = "Kubernetes", .name = "NodeName"});
  return name.empty() && node.kubelet ? node.kubelet->settings.node_name : name;
}

SendRequest make_request(const Policy& policy, const NodeView& node, const std::string& alert,
                         AlertEvent event, const Incident& incident) {
  return {.alert = alert,
          .command = policy.words(command_key, alert),
          .node = node_name(policy, node, incident),
          .mode = policy.text(keys::mode),
          .event = event,
          .incident = incident,
          .test = incident.drill};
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
