#include <algorithm>
#include <array>
#include <mutex>

#include "base/text.h"
#include "checks/list/probes/probes.h"
#include "clients/systemd.h"
#include "clients/unit_environment.h"
#include "host/handlers.h"
#include "host/proc.h"
#include "kubelet/settings.h"

namespace watchdog {
namespace {

struct KnownService {
  std::string_view unit;
  std::string_view program;  // Empty where the daemon is a child of the unit's main process.
  RuntimeKind kind;
};

constexpr std::array<KnownService, 8> known_services{{
    {"containerd.service", "containerd", RuntimeKind::containerd},
    {"docker.service", "dockerd", RuntimeKind::docker},
    {"crio.service", "crio", RuntimeKind::crio},
    {"cri-docker.service", "cri-dockerd", RuntimeKind::cri_dockerd},
    {"k3s.service", "", RuntimeKind::containerd},
    {"k3s-agent.service", "", RuntimeKind::containerd},
    {"rke2-server.service", "", RuntimeKind::containerd},
    {"rke2-agent.service", "", RuntimeKind::containerd},
}};
constexpr const char* kubelet_service = "kubelet.service";
constexpr const char* k3s_socket = "/run/k3s/containerd/containerd.sock";

// A name proves nothing. Containers are ruled out here, and so are users' own rootless daemons.
bool is_root_on_host(int pid) {
  return read_status_field(pid, "Uid").starts_with("0\t0\t") && is_host_process(pid);
}

Kubelet describe_kubelet(ProcessId process, std::string unit, std::vector<std::string> command,
                         bool embedded) {
  Kubelet kubelet{.process = process, .unit = std::move(unit), .embedded = embedded};
  if (!command.empty() && !embedded) kubelet.arguments.assign(command.begin() + 1, command.end());
  kubelet.working_dir = read_link(proc_path(process.pid, "cwd")).value_or("/");
  kubelet.settings = embedded ? discover_k3s_settings(Systemd(Deadline(1s)).start_command(kubelet.unit))
                              : discover_kubelet_settings(kubelet.arguments, kubelet.working_dir);
  if (embedded && exists(k3s_socket)) kubelet.settings.runtime_socket = k3s_socket;
  return kubelet;
}

int main_pid_of(Systemd& systemd, const std::string& unit) {
  return static_cast<int>(systemd.number(unit, "Service", "MainPID"));
}

bool is_only_on_tcp(int pid) {
  const std::string command =
      join(read_arguments(pid).value_or({}), " ") + read_or_empty("/etc/docker/daemon.json");
  return contains(command, "tcp://") && !contains(command, "unix://") && !contains(command, "fd://");
}

// A service whose daemon we did not find: it is down, still starting, or hidden from us.
std::optional<Runtime> from_service(Systemd& systemd, const KnownService& service, const LoadedUnit& unit) {
  Runtime runtime = usual_runtime(service.kind);
  runtime.unit = unit.name;
  if (service.program.empty()) {
    if (unit.active_state == "inactive" || !exists(k3s_socket)) return std::nullopt;
    runtime.endpoint.socket = k3s_socket;
    runtime.state_dir = "/run/k3s/containerd";
    runtime.root_dir =
        cat("/var/lib/rancher/", unit.name.starts_with("k3s") ? "k3s" : "rke2", "/agent/containerd");
    return runtime;
  }
  const int main = main_pid_of(systemd, unit.name);
  if (main != 0 && service.kind == RuntimeKind::docker && is_only_on_tcp(main)) return std::nullopt;
  runtime.own_main_process = main == 0 || read_process_name(main) == service.program;
  return runtime;
}

// kubeadm, EKS and others pass all of the kubelet's flags in variables.
std::vector<std::string> expanded_command(Systemd& systemd, const std::string& unit) {
  std::vector<std::string> environment = systemd.environment(unit);
  for (const std::string& file : systemd.environment_files(unit)) {
    for (std::string& assignment : parse_environment_file(read_or_empty(file)))
      environment.push_back(std::move(assignment));
  }
  return expand_variables(systemd.start_command(unit), environment);
}

void add_services(Systemd& systemd, Discovered& found) {
  std::vector<std::string> names{kubelet_service};
  for (const KnownService& service : known_services) names.emplace_back(service.unit);
  const std::vector<LoadedUnit> units = systemd.loaded_units(names);
  const auto is_taken = [&found](const Runtime& runtime) {
    return std::ranges::any_of(found.runtimes, [&runtime](const Runtime& other) {
      return other.endpoint.kind == runtime.endpoint.kind &&
             (other.endpoint.socket == runtime.endpoint.socket ||
              (!other.unit.empty() && other.unit == runtime.unit));
    });
  };
  for (const KnownService& service : known_services) {
    const auto unit =
        std::ranges::find_if(units, [&](const LoadedUnit& other) { return other.name == service.unit; });
    std::optional<Runtime> runtime;
    if (unit != units.end() && !is_taken({.endpoint = {service.kind}, .unit = unit->name})) {
      runtime = from_service(systemd, service, *unit);
    } else if (systemd.failure() && !exists("/run/systemd/system") &&
               exists(usual_runtime(service.kind).endpoint.socket)) {
      // Only where there is no systemd, since otherwise the socket could be one that activates.
      runtime = usual_runtime(service.kind);
    }
    if (runtime && !is_taken(*runtime)) found.runtimes.push_back(std::move(*runtime));
  }

  for (const LoadedUnit& unit : units) {
    if (found.kubelet || unit.name != kubelet_service || unit.active_state == "inactive") continue;
    found.kubelet = describe_kubelet({}, unit.name, expanded_command(systemd, unit.name), false);
  }
}

void apply(Systemd& systemd, const ConfiguredRuntime& configured, std::vector<Runtime>& runtimes) {
  const std::string& socket = configured.socket;
  auto match = std::ranges::find_if(
      runtimes, [&](const Runtime& found) { return found.name.empty() && found.endpoint.socket == socket; });
  if (match == runtimes.end()) {
    match = std::ranges::find_if(runtimes, [&](const Runtime& found) {
      if (!found.name.empty() || configured.kind.value_or(found.endpoint.kind) != found.endpoint.kind)
        return false;
      return configured.unit.empty() || socket.empty()
                 ? configured.name == name_of(found.endpoint.kind) || found.unit == configured.unit
                 : found.unit == configured.unit;
    });
  }
  if (match == runtimes.end())
    match = runtimes.insert(match, usual_runtime(configured.kind.value_or(RuntimeKind::containerd)));
  Runtime& runtime = *match;
  runtime.name = configured.name;
  if (!socket.empty()) runtime.endpoint.socket = socket;
  if (configured.unit.empty() || configured.unit == runtime.unit) return;

  runtime.unit = configured.unit;
  const int main = main_pid_of(systemd, runtime.unit);
  const bool main_serves =
      main > 0 && std::ranges::count(listening_sockets(main), runtime.endpoint.socket) > 0;
  if (main_serves) runtime.process = read_process_stat(main).value_or({}).id;
  runtime.own_main_process = main_serves || (main == 0 && !systemd.failure());
}

void note_docker_tasks(std::vector<Runtime>& runtimes) {
  for (Runtime& docker : runtimes) {
    for (const Runtime& lower : runtimes) {
      if (docker.endpoint.kind == RuntimeKind::docker && lower.endpoint.socket == docker.depends_on)
        docker.live_tasks = count_docker_tasks(docker, lower.state_dir);
    }
  }
}

// Finds the runtimes and the kubelet among the host's processes and systemd's units. Between full scans
// it reads only the processes that are new.
class Discoverer {
 public:
  Result<Discovered> discover(const DiscoverRequest& request, Deadline deadline);

 private:
  void scan_processes();
  void consider(int pid);

  std::mutex mutex_;
  std::map<int, int> scan_counts_;  // How often each pid has been read.
  std::vector<int> starting_;       // Daemons that have no socket yet, and so are read again.
  std::vector<Runtime> daemons_;
  std::optional<Kubelet> kubelet_;
};

Result<Discovered> Discoverer::discover(const DiscoverRequest& request, Deadline deadline) {
  const std::lock_guard lock(mutex_);
  // Out of fds, every read would come back empty, and read as a node with no runtime.
  if (const auto self = read_file("/proc/self/comm"); !self) return self.error();
  if (request.full_scan) {
    scan_counts_.clear();
    daemons_.clear();
    kubelet_.reset();
  }
  scan_processes();

  Discovered found{.runtimes = daemons_, .kubelet = kubelet_};
  Systemd systemd(deadline.at_most(deadline.left() / 2));
  for (Runtime& runtime : found.runtimes) {
    if (runtime.unit.empty()) continue;
    const int main = main_pid_of(systemd, runtime.unit);
    runtime.own_main_process = systemd.failure()
                                   ? read_process_stat(runtime.process.pid).value_or({}).parent == 1
                                   : main == runtime.process.pid;
  }
  add_services(systemd, found);
  // The first of each kind gets the plain name.
  std::stable_partition(found.runtimes.begin(), found.runtimes.end(), [](const Runtime& runtime) {
    return runtime.endpoint.socket == usual_runtime(runtime.endpoint.kind).endpoint.socket;
  });
  note_docker_tasks(found.runtimes);
  for (const ConfiguredRuntime& configured : request.configured) apply(systemd, configured, found.runtimes);
  std::stable_partition(found.runtimes.begin(), found.runtimes.end(),
                        [](const Runtime& runtime) { return !runtime.name.empty(); });
  found.shutting_down = systemd.is_stopping();
  return found;
}

void Discoverer::scan_processes() {
  std::erase_if(daemons_, [](const Runtime& runtime) { return !is_alive(runtime.process); });
  if (kubelet_ && !is_alive(kubelet_->process)) kubelet_.reset();
  if (kubelet_ && !kubelet_->settings.error.empty()) {
    kubelet_ = describe_kubelet(kubelet_->process, kubelet_->unit,
                                read_arguments(kubelet_->process.pid).value_or({}), kubelet_->embedded);
  }
  // Twice, because the first scan may fall between a fork and its exec.
  constexpr int max_scans = 2;
  std::map<int, int> counts;
  for (const int pid : list_pids()) {
    const int count = counts[pid] = scan_counts_[pid] + 1;
    if (count <= max_scans) consider(pid);
  }
  std::swap(scan_counts_, counts);
  for (const int pid : std::exchange(starting_, {})) scan_counts_.erase(pid);
}

void Discoverer::consider(int pid) {
  const std::string name = read_process_name(pid);
  const auto* service = std::ranges::find_if(
      known_services, [&name](const KnownService& known) { return known.program == name; });
  const bool embeds_kubelet = name == "k3s-server" || name == "k3s-agent";
  const bool is_kubelet = name == "kubelet" || embeds_kubelet;
  if (name.empty() || (service == known_services.end() && !is_kubelet) || !is_root_on_host(pid)) return;
  const Result<ProcessStat> stat = read_process_stat(pid);
  if (!stat) return;
  std::string unit = service_of_cgroup(read_systemd_cgroup(pid));

  if (is_kubelet) {
    // The one that a service runs wins over `kubelet --version` in someone's shell.
    if (kubelet_ && (!kubelet_->unit.empty() || unit.empty())) return;
    // One that is exiting has lost its arguments, and seems to be in no unit.
    if (std::vector<std::string> command = read_arguments(pid).value_or({}); !command.empty())
      kubelet_ = describe_kubelet(stat->id, std::move(unit), std::move(command), embeds_kubelet);
    return;
  }
  if (std::ranges::any_of(daemons_, [pid](const Runtime& known) { return known.process.pid == pid; })) return;
  std::optional<Runtime> runtime =
      describe_daemon(service->kind, stat->id, read_arguments(pid).value_or({}), listening_sockets(pid));
  if (!runtime) return starting_.push_back(pid);
  // A child between its fork and its exec has its parent's name and sockets.
  if (read_process_name(stat->parent) == name) return;
  runtime->unit = std::move(unit);
  daemons_.push_back(std::move(*runtime));
}

}  // namespace

void add_discover_handler(Handlers& handlers) {
  handlers.add<DiscoverRequest>(std::bind_front(&Discoverer::discover, std::make_shared<Discoverer>()));
}

}  // namespace watchdog
