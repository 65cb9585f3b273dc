#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace watchdog {

struct KubeletFlag {
  std::string name;  // Without its dashes.
  std::string value;
  bool has_value = true;
};

// Flags that we do not know are kept, since every release of the kubelet has its own.
Result<std::vector<KubeletFlag>> parse_kubelet_flags(const std::vector<std::string>& arguments);

// The last value of a flag; empty if it is absent.
std::string last_value(const std::vector<KubeletFlag>& flags, std::string_view name);

// Splits arguments as they are pasted from a unit file or a script, on one line or on several.
Result<std::vector<std::string>> split_arguments(std::string_view text);

}  // namespace watchdog
