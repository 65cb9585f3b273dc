#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checks/lock_waits.h"
#include "checks/tasks/jobs.h"
#include "engine/check.h"

// What the findings of the tasks check have in common: whose process it is, and whether it may be killed.
namespace watchdog::tasks {

inline constexpr std::size_t max_evidence = 10;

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
// `id` is that of the sandbox itself, or of a container in it.
const Sandbox* sandbox_of(const Runtime& runtime, std::string_view id);
bool is_listed(const Runtime& runtime, std::string_view id);
const Runtime* find_daemon(const NodeView& node, int pid);

// Only the id is set for one that the runtime does not list.
Workload identify(const Runtime& runtime, const std::string& id);
std::string describe(const Workload& workload);  // "container app of pod default/web"
void attribute(Finding& finding, const Runtime& runtime, const Workload& workload);

// The pod's deletionTimestamp, but only while the API server's word is current.
std::optional<Time> deletion_of(const NodeView& node, const std::string& pod_uid);
bool is_past_grace_period(const Context& context, const std::string& pod_uid);

// From this age on, a call of runc is worth a closer look.
Duration slow_oci_call_age(const Context& context);
// The kubelet's runtimeRequestTimeout. It allows twice that for the start of a sandbox.
Duration request_timeout(const NodeView& node);
// A limit that was chosen to outlast the kubelet's default timeouts, moved so that it outlasts this
// kubelet's.
Duration after_kubelet_timeout(const Context& context, const Key& limit);

// The runtime kills a helper when the kubelet's request times out, and the kubelet tries again. So one that
// hangs on every try never gets old, and can only be known by its earlier tries.
class TimeoutHistory {
 public:
  // `key` is the same for each try. Only a call that is about to reach `timeout` is remembered.
  void observe(const Context& context, const std::string& key, Duration age, Duration timeout);
  void expire(Time now);
  bool timed_out_before(const std::string& key, Time time) const;

  static constexpr Duration length = 15min;

 private:
  struct Timeouts {
    Time first;
    Time last;
  };
  std::map<std::string, Timeouts> timeouts_;
};

// Whether `kill` and `remove` need AllowRisky=yes.
bool is_risky(const Runtime& runtime, bool sandboxed);

// Whether so many are affected that they must have a common cause.
bool is_most_of(const Policy& policy, std::size_t victims, std::size_t total);

// Puts the stuck process into the finding, and proposes to dump and kill it unless something speaks against
// that.
void name_process(Finding& finding, const ProcessInfo& process, ProposedAction dump, ProposedAction kill);
// If the finding's process waits for a file lock, names the holder and holds the kill.
void name_lock_holder(const Context& context, const LockWatch& locks, Finding& finding);
// The same for a finding that stands for many, by the first of them that waits for a lock.
void name_lock_holder(const Context& context, const LockWatch& locks, Finding& summary,
                      const std::vector<Finding>& victims);
// For a wait that a kill would only spoil: a warning, which turns critical at MaxWaitSec. It proposes no
// kill.
void mark_as_waiting(const Context& context, Finding& finding);
ProposedAction propose_kill_helpers(std::vector<ProcessId> processes);

}  // namespace watchdog::tasks
