#pragma once

#include <string_view>

namespace watchdog {

enum class ConfigShape { text, integer, pairs, thresholds };

// A setting that we read, and that the kubelet takes from a file or from a flag.
struct ConfigField {
  std::string_view flag;
  std::string_view name;
  ConfigShape shape;
};

// Finds a field by its name, its flag, or a near miss of either.
const ConfigField* field_meant_by(std::string_view name);

}  // namespace watchdog
