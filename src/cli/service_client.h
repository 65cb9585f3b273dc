#pragma once

#include "base/json.h"

namespace watchdog {

// Sends one request to the running service. With no service, it fails with ErrorKind::not_found.
Result<Json> ask_service(const Json& request);

}  // namespace watchdog
