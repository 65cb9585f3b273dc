#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "kubelet/flags.h"

namespace watchdog {

// The kubelet's configuration, once --config, --config-dir and the flags have been applied in that order.
struct KubeletConfig {
  Json values = Json::object();  // Named as in a KubeletConfiguration. Of the defaults, only evictionHard's.
  std::vector<KubeletFlag> flags;
  std::map<std::string, std::string> origins;  // "FILE:LINE" or "--flag", by "field" and "field/key".
  std::vector<std::string> notes;              // What the kubelet accepts, but was hardly meant.

  std::string origin(const std::string& field, const std::string& key = {}) const;
};

Result<KubeletConfig> load_kubelet_config(const std::vector<std::string>& arguments,
                                          const std::string& working_dir);

std::string absolute_path(const std::string& path, const std::string& working_dir);

}  // namespace watchdog
