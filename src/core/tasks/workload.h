#pragma once

#include <optional>
#include <string>

#include "core/check.h"
#include "core/tasks/processes.h"

// What the findings of this module have in common: whose process it is, and whether it may be killed.
namespace watchdog::tasks {

struct Workload {
  std::string id;
  std::string name;  // Empty for a sandbox, or if it is not listed.
  std::string pod;
  std::string pod_uid;
  bool sandbox = false;
  bool running = false;
  bool sandboxed = false;  // Its RuntimeClass may put it in a VM.
};

const Container* find_container(const Runtime& runtime, std::string_view id);
const Sandbox* find_sandbox(const Runtime& runtime, std::string_view id);
const Runtime* find_daemon(const NodeView& node, int pid);

// Only the id is set for one that the runtime does not list.
Workload identify(const Runtime& runtime, const std::string& id);
std::string describe(const Workload& workload);  // "container app of pod default/web"
void attribute(Finding& finding, const Runtime& runtime, const Workload& workload);

// The pod's deletionTimestamp, but only while the API server's word is current.
std::optional<Time> deletion_of(const NodeView& node, const std::string& pod_uid);

// Whether `kill` and `remove` wait for the policy to name them.
bool is_risky(const Runtime& runtime, bool sandboxed);

bool is_most(const Policy& policy, std::size_t victims, std::size_t total);

// Adds the culprit's pid and state, and both offers with whatever speaks against touching it.
void blame(Finding& finding, const Culprit& culprit, Offer dump, Offer kill);
Offer offer_kill_helpers(std::vector<ProcessId> processes);

}  // namespace watchdog::tasks
