#pragma once

#include "checks/exec/requests.h"
#include "host/deadline.h"

namespace watchdog::exec {

// The built-in list, and then each of these files that exists.
BadVersionList load_bad_versions(const std::vector<std::string>& files);

// Asks each OCI runtime that the daemons use for its version. One that does not tell is left out.
std::vector<Installed> find_oci_runtimes(const std::vector<Daemon>& daemons, Deadline deadline);

}  // namespace watchdog::exec
