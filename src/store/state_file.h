#pragma once

#include "remediation/requests.h"

namespace watchdog {

// For commands that run while the service does not. It leaves an unreadable file where it is.
struct PeekState {
  static constexpr std::string_view kind = "peek-state";
  static constexpr Lane lane = Lane::store;
  using Reply = State;
};

Result<LoadReply> load_state(const std::string& folder);
Result<Done> save_state(const std::string& folder, const Snapshot& snapshot);
Result<std::string> save_attachment(const std::string& folder, const SaveAttachment& attachment);

}  // namespace watchdog
