#pragma once

#include "base/json.h"
#include "clients/kubernetes/kubeconfig.h"
#include "engine/api_view.h"

namespace watchdog::kubernetes {

// Fills in the kubeconfig and the node's name. Fails with not_found if the node has no kubeconfig.
Result<ApiTarget> resolve(ApiTarget target);

// A kubeconfig whose plugin, if it has one, has been run. Credentials rotate, so get one for each request.
Result<Kubeconfig> authenticate(const std::string& kubeconfig, Deadline deadline);

// A status other than 2xx is an error, with the server's own message.
Result<HttpResponse> send(const Kubeconfig& config, HttpRequest request, Deadline deadline);

// Both of the above.
Result<HttpResponse> call_api(const std::string& kubeconfig, HttpRequest request, Deadline deadline);

// The error that an HTTP status and a Status object stand for.
Error status_error(std::int64_t code, const Json& status);

}  // namespace watchdog::kubernetes
