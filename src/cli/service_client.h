#pragma once

#include "base/json.h"
#include "base/time.h"

namespace watchdog {

// Sends one request, and sends it again while the service runs and does not answer, so the request must be
// safe to repeat. With no service, it fails with ErrorKind::not_found.
Result<Json> ask_service(const Json& request, Duration timeout = 8s);

}  // namespace watchdog
