#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "core/node_view.h"

namespace watchdog {

// Reads the flags and the files that they name, as the kubelet does. `arguments` has no program name.
Result<KubeletSettings> read_kubelet_settings(const std::vector<std::string>& arguments,
                                              const std::string& working_dir);

}  // namespace watchdog
