#pragma once

#include <set>

#include "base/json.h"
#include "engine/finding.h"
#include "engine/job.h"
#include "engine/node_view.h"
#include "engine/policy.h"

// What commands build on. Each of these returns in bounded time on any node.
namespace watchdog {

struct Diagnosed {
  Report report;
  NodeView node;
};

// What `check` does. With `only` empty, every check runs.
Diagnosed diagnose_once(const Policy& policy, const std::set<CheckInfo>& only = {});

// Sends one request, and sends it again while the service runs and does not answer, so the request must be
// safe to repeat. With no service, it fails with ErrorKind::not_found.
Result<Json> ask_service(const Json& request, Duration timeout = 8s);

// Who runs this command: the user behind sudo or doas, or else root. Only root's word for it is taken.
std::string operator_name();

// What `status --json` and `incidents --json` print.
Result<Json> query_status();
Result<Json> query_incidents();

// Runs the jobs concurrently in workers, and waits for all of them.
std::vector<Result<std::string>> run_jobs(const std::vector<Job>& jobs);

template <class Request>
Result<typename Request::Reply> run_job(const Request& request, Duration timeout) {
  return wire::decode_result<typename Request::Reply>(run_jobs({make_job(request, "", timeout)})[0]);
}

}  // namespace watchdog
