#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checks/tasks/jobs.h"

// What a command line claims to be. Callers first make sure that it is a host process's.
namespace watchdog::tasks {

using Words = std::vector<std::string>;

// Nothing for the short-lived `start` and `delete` runs of a shim's program.
std::optional<Shim> parse_shim(const Words& arguments);

std::optional<OciCall> parse_oci_call(const Words& arguments);

// The copy of itself that this OCI runtime starts, which becomes the container.
bool is_oci_init(const Words& arguments, const std::string& program);

std::optional<CniCall> parse_cni_call(const Words& arguments, const Words& environment);

}  // namespace watchdog::tasks
