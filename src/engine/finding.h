#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/actions.h"
#include "engine/job.h"
#include "engine/reasons.h"

namespace watchdog {

// A repair that a check knows how to make, with all that speaks against it. The gate decides.
struct ProposedAction {
  Action action = Action::dump;
  Job job;                 // Its Reply is ActionReply.
  std::string unit;        // For restart: the unit whose budget it spends.
  std::string disruptive;  // Why it may stop a container that nobody asked to stop.
  std::string hold;        // Why it cannot help now. It is recorded as held.
  bool due = true;         // False while it is too early. All steps wait, and nothing is recorded.
  bool risky = false;  // It may lose data, or is untried here. It is only observed without AllowRisky=yes.
  std::string remedy;  // The change that would end `hold`, or else `disruptive`, where one is known.
  bool once = false;   // If it has not helped this subject, it is not tried a second time.
};

// What has to become true, beyond the end of the finding, before a repair has worked.
enum class Goal {
  none,
  pod_ends,        // The API server no longer has Finding::pod_uid, or only a finalizer holds it.
  pod_starts,      // That pod has a ready sandbox, or is no longer wanted.
  container_runs,  // The runtime lists Finding::container as running, or someone has removed it.
  lease_renewed,   // The kubelet renews its Lease.
};

struct Finding {
  Reason reason;
  Severity severity = Severity::critical;
  // What is wedged, such as "daemon/containerd" or "shim/ID". It is the incident's identity, so it must be
  // the same across our own restarts, and when the reason changes.
  std::string subject;
  std::string runtime;
  std::string unit;
  std::string pod;  // "namespace/name"
  std::string pod_uid;
  std::string container;
  std::string path;
  int pid = 0;
  std::string message;  // What is wrong, in one sentence.
  std::string cause;    // Why, where that is known.
  std::optional<Reason> cause_reason;
  // The subject of the finding that explains this one. Its incident then has this finding as a victim.
  std::string cause_subject;
  std::vector<std::string> affected_pod_uids;  // For one finding that stands for many pods.
  std::string remedy;                          // What to do about it.
  std::vector<std::string> evidence;
  std::optional<Time> since;  // The first failure, if that was before the finding was raised.
  std::vector<ProposedAction> proposals;
  Goal goal = Goal::none;
  std::string escalate_now;  // Why waiting is pointless.
  bool drill = false;        // The `drill` command caused it.
};

const ProposedAction* find_proposal(const Finding& finding, Action action);

// A finding with the reason's usual severity.
Finding make_finding(const Reason& reason, std::string subject, std::string message, std::string remedy);

// While a check is unknown, incidents that it raised for that runtime stay open and nothing is done about
// them: a finding that merely went out of sight is no proof.
struct CheckStatus {
  CheckInfo check;
  std::string runtime;
  Verdict verdict = Verdict::unknown;  // The engine turns healthy into unhealthy on a critical finding.
  std::optional<Duration> latency;
  int streak = 0;
  std::string detail;
  bool idle = false;  // There is nothing to probe, on purpose. It counts toward no verdict.
};

// A figure for the metrics. Label values must come from a bounded set.
struct Gauge {
  std::string name;  // Without the common prefix.
  std::string help;
  std::map<std::string, std::string> labels;
  double value = 0;
};

// Something that the watchdog would not see or could not repair, although the policy says that it should.
struct Gap {
  std::string kind;  // A metric label from a fixed set, such as "check-off".
  std::string message;
  std::string remedy;
};

// A daemon's unit, and the reason whose rule would restart it if it froze.
struct WatchedUnit {
  std::string unit;
  Reason reason;
};

struct Report {
  std::vector<CheckStatus> checks;
  std::vector<Finding> findings;
  std::vector<Gap> gaps;
  std::vector<Gauge> gauges;
  std::vector<WatchedUnit> units;
};

// Whether a finding with this reason and runtime falls under the status.
bool covers(const CheckStatus& status, const Reason& reason, std::string_view runtime);

Verdict overall_verdict(const Report& report);

}  // namespace watchdog
