#pragma once

#include "base/json.h"
#include "checks/lock_waits.h"
#include "checks/mounts/jobs.h"
#include "explain/workload.h"

namespace watchdog::explanation {

struct ProbedShim {
  tasks::Shim shim;
  std::optional<tasks::ShimStatus> status;
};

// All that was read about one workload.
struct Facts {
  Workload workload;
  std::vector<ProbedShim> shims;
  std::vector<tasks::OciCall> oci_calls;
  std::vector<tasks::CniCall> cni_calls;
  Processes processes;
  std::optional<pods::BlockedProcess> blocked;
  std::map<int, LockWait> locks;  // By the pid of a call, or of a process of the workload.
  std::vector<mounts::BusyMount> mounts;
  std::vector<Finding> findings;  // Those that name it.
};

enum class Progress {
  running,
  waiting,  // For something that may end by itself.
  failing,  // Through its own image, configuration or program.
  finished,
  stuck,
  unknown,
};

struct ShellCommand {
  std::string line;  // Safe to paste into a shell.
  std::string caution;
};

struct Conclusion {
  Progress progress = Progress::unknown;
  std::string message;
  std::string cause;
  std::string remedy;
  ShellCommand command;            // Only for a workload that is stuck.
  std::optional<Finding> finding;  // The one that it rests on.
};

// The findings of the last step that name this workload, its shim, or a mount that it uses.
std::vector<Finding> select_findings(const Context& context, const Facts& facts);
Conclusion conclude(const Context& context, const Facts& facts);

// Whether Docker has given up removing the container, and is not just slow.
bool is_failed_removal(const Finding& finding);
// What an operator would type for the repair that the finding proposes. Empty if none would help.
ShellCommand suggest_command(const Finding& finding, const Facts& facts, const NodeView& node);
ShellCommand remove_finalizers(const PodObject& pod);

// The JSON of `explain`. Each entry of a layer has a `description`, which the text form prints.
Json explanation_json(const Context& context, const Facts& facts, const Conclusion& conclusion);
Json identity_json(const Workload& workload);

}  // namespace watchdog::explanation
