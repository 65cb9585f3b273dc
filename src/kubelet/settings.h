#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "engine/node_view.h"

namespace watchdog {

// Reads the flags and the files that they name, as the kubelet does. `arguments` has no program name.
Result<KubeletSettings> read_kubelet_settings(const std::vector<std::string>& arguments,
                                              const std::string& working_dir);

// The same, but where that fails it gives what the flags alone say, with `error` set.
KubeletSettings discover_kubelet_settings(const std::vector<std::string>& arguments,
                                          const std::string& working_dir);

// For the kubelet inside k3s. `command` is from the unit, since k3s hides its arguments once it runs.
KubeletSettings discover_k3s_settings(const std::vector<std::string>& command,
                                      const std::string& config_file = "/etc/rancher/k3s/config.yaml");

}  // namespace watchdog
