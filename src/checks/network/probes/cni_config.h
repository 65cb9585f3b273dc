#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "clients/cri.h"

namespace watchdog::network {

// Where a runtime looks for its network.
struct CniFolders {
  std::string configs;
  std::vector<std::string> plugins;  // Empty if they are not known.
  std::int64_t max_configs = 1;      // How many files it loads, in the order of their names; 0 for all.
};

// Nothing if the runtime has loaded a network, whose plugin then says itself that it is not ready.
std::optional<CniFolders> find_unloaded_folders(const cri::StatusResponse& status);

// The plugins that a configuration names. A list is what a .conflist file holds.
Result<std::vector<std::string>> parse_cni_config(std::string_view text, bool is_list);

// The first file that the runtime would load if it started now, or else why it would load none.
Result<std::string> find_cni_config(const CniFolders& folders);

}  // namespace watchdog::network
