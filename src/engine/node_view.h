#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/api_view.h"
#include "engine/inventory.h"
#include "engine/pod_error.h"
#include "engine/process_id.h"

namespace watchdog {

enum class Health {
  unknown,    // Not probed yet, or the probe could not run.
  answering,  // The last list was answered. Only then may other checks call the daemon.
  failing,    // It has missed at least one list.
  starting,
  stopped,  // On purpose. Connecting could socket-activate it.
};

struct StuckShim {
  ProcessId process;
  std::string description;
};

struct Runtime {
  // From discovery.
  std::string name;
  Endpoint endpoint;
  std::string unit;
  ProcessId process;       // Pid 0 while it is not running.
  std::string root_dir;    // Images and containers.
  std::string state_dir;   // Bundles; Docker's exec root.
  std::string depends_on;  // The runtime under it: containerd for docker, docker for cri-dockerd.

  bool own_main_process = false;  // The daemon is its unit's main process, or was when it last ran.
  // Docker only.
  std::optional<bool> live_restore_configured;  // By its flags and its file, as they are now.
  std::optional<bool> live_restore;             // In the running daemon.
  std::string task_namespace;                   // In the containerd under it; empty for the default.
  std::optional<int> live_tasks;                // As the containerd under it has them on disk.

  // From the list check.
  Health health = Health::unknown;
  std::string version;
  std::string runc_version;  // Where the daemon tells it.
  Inventory inventory;       // As last answered.
  std::optional<Time> listed_at;
  // Why that list's Status had NetworkReady false. Empty if it was true, and unset if it was not asked.
  std::optional<std::string> network_problem;
  int removed_at_start = 0;  // Running `--rm` containers, if this Docker removes them when it starts.

  // From the tasks check, for the shims that this daemon would reattach to when it starts.
  std::vector<StuckShim> stuck_shims;
  bool most_shims_stuck = false;
  // The daemon is failing, and some shim has neither answered nor been judged yet.
  bool shims_pending = false;
  std::map<std::string, Time> shim_answered_at;  // By the id of each sandbox or container that was a suspect.
  bool runs_cni_plugin = false;

  // Whether Docker keeps its tasks in this namespace of containerd. userns-remap appends "-UID.GID".
  bool owns_namespace(std::string_view containerd_namespace) const;
};

struct KubeletSettings {
  std::string root_dir = "/var/lib/kubelet";
  std::string cert_dir = "/var/lib/kubelet/pki";  // It does not move with root_dir.
  std::string kubeconfig;
  std::string node_name;       // As overridden, or else the host name in lower case.
  std::string runtime_socket;  // A path; empty if it is not known.
  std::string healthz_address = "127.0.0.1";
  int healthz_port = 10248;  // 0 when it is off.
  int port = 10250;
  Duration runtime_request_timeout = 2min;
  std::string static_pod_path;
  // Why its configuration cannot be read. The rest is then older, or from its flags alone.
  std::string error;
};

struct Kubelet {
  ProcessId process;  // Pid 0 while it is not running; the rest is then as last seen.
  std::string unit;
  bool embedded = false;  // It runs inside k3s, and has no command line of its own.
  std::vector<std::string> arguments;
  std::string working_dir;
  KubeletSettings settings;
};

// A pod of this node, as the API server last told it.
struct Pod {
  std::string name;  // "namespace/name"
  // The deletionTimestamp, which is the end of the grace period, moved onto our own clock.
  std::optional<Time> deleted_at;
  bool released = false;  // The API server no longer waits for the kubelet, only for finalizers.
};

// What the checks tell each other. Each field has one writer, named beside it.
struct NodeView {
  // Discovery.
  bool discovered = false;
  bool shutting_down = false;
  std::vector<Runtime> runtimes;
  std::optional<Kubelet> kubelet;

  // ApiCache. `pods_settled` is set after the first attempt, whatever came of it.
  bool pods_settled = false;
  bool pods_current = false;        // False while the API server is off, unreachable or stale.
  std::map<std::string, Pod> pods;  // By uid. Static pods are not in it.
  std::string paused_by;            // Why Kubernetes holds all repairs; empty if it does not.
  ApiView api;

  // The exec check: the keys of the labels that its sections select by. A list keeps no others.
  std::vector<std::string> label_keys;

  // The starts check, by pod uid or by the id of a Docker container.
  std::map<std::string, StartWait> starting;

  // The list check: the runtimes whose last list was quick, and whose present one is not.
  std::set<std::string> late_lists;

  // The resources check: why restarting this daemon cannot help, by runtime name or "kubelet".
  std::map<std::string, std::string> shortages;

  // Any check adds ids of containers or sandboxes; the tasks check takes them out and looks at once.
  std::set<std::string> suspects;

  Runtime* find_runtime(std::string_view name);
  const Runtime* find_runtime(std::string_view name) const;
};

// The one that it names, or else the likeliest. Null if none that was found can be the kubelet's.
const Runtime* kubelet_runtime(const NodeView& node);
// Whether that runtime is the kubelet's, or lies under it. True when in doubt.
bool serves_kubelet(const NodeView& node, std::string_view runtime);
// Whether it is a fault for this runtime to serve no CRI. False when in doubt.
bool must_serve_cri(const NodeView& node, const Runtime& runtime);

}  // namespace watchdog
