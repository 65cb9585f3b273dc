#pragma once

#include "remediation/requests.h"

namespace watchdog {

inline constexpr int state_format = 1;

std::string encode_state(const Snapshot& snapshot, std::string_view boot_id);

// Times from another boot are moved so that the save falls at the start of this one. The time that the node
// was down, which only the wall clock could tell, thus never refills a budget.
Result<Snapshot> decode_state(std::string_view text, std::string_view boot_id);

}  // namespace watchdog
