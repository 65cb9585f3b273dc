#pragma once

#include "base/json.h"
#include "checks/starts/requests.h"
#include "host/deadline.h"

namespace watchdog::starts {

// With less memory than this, the OCI runtime's own process may be killed before the container's runs.
inline constexpr std::int64_t enough_memory = std::int64_t{32} << 20;

// Whether a field is null, false, zero or empty.
bool is_unset(const Json& value);
// On our own clock; nothing if the file cannot be found.
std::optional<Time> modified_at(const std::string& path);
Time started_at(int pid);

// One spec, and the errors in its status. `clock_offset` is the API server's time less ours.
Scan parse_pod(const Json& pod, Duration clock_offset);
// From a container's config.v2.json and hostconfig.json.
Spec parse_docker_container(const Json& config, const Json& host);
// From a line of dockerd's log. Leaves the times unset.
std::optional<PodError> parse_docker_error(std::string_view line);
// From a reply to /events that was asked for at `wall`, which is `now` on our own clock.
void add_docker_events(std::string_view events, WallTime wall, Time now, Scan& scan);
// That of the first CNI configuration, which the runtime uses. Other networks may be Podman's or nerdctl's.
std::string find_lease_folder(const std::string& configs);
// Sets `is_in_use` if a lease belongs to a sandbox.
Leases count_leases(const std::string& folder, const LeaseScan& request, Deadline deadline, bool& is_in_use);

Result<Scan> list_specs(const SpecList& request, Deadline deadline);
Result<Scan> scan_pods(const PodScan& request, Deadline deadline);
Result<Scan> scan_docker(const DockerScan& request, Deadline deadline);
Result<Scan> watch_docker(const DockerWatch& request, Deadline deadline);
Result<Leases> scan_leases(const LeaseScan& request, Deadline deadline);

}  // namespace watchdog::starts
