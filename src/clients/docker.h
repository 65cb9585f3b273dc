#pragma once

#include "base/json.h"
#include "clients/http/http.h"
#include "engine/inventory.h"

namespace watchdog {

// One call, in the API version that the list check has negotiated. A status of 400 and up becomes an error
// with Docker's message. Only a 404 is not_found, so a missing socket never reads as a missing container.
Result<std::string> ask_docker(const Endpoint& docker, HttpRequest request, Deadline deadline);
Result<Json> ask_docker_for_json(const Endpoint& docker, const HttpRequest& request, Deadline deadline);

}  // namespace watchdog
