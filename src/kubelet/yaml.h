#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/json.h"

namespace watchdog {

// The line of each key in the top two levels, by "key" and "key/subkey".
using YamlLines = std::map<std::string, std::size_t>;

// Reads the first document of YAML 1.1 or JSON, as Kubernetes does. Aliases and merge keys are expanded, and
// the last of two equal keys wins. An error reads "line 3: CAUSE".
Result<Json> parse_yaml(std::string_view text);
Result<Json> parse_yaml(std::string_view text, YamlLines& lines);

}  // namespace watchdog
