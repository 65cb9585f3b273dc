// What the kubelet and the network plugins leave on disk while a pod starts.
#include <sys/stat.h>

#include <algorithm>

#include "base/text.h"
#include "checks/starts/probes/probes.h"
#include "clients/journal.h"
#include "host/file.h"
#include "host/proc.h"
#include "host/process.h"
#include "kubelet/yaml.h"

namespace watchdog::starts {
namespace {

constexpr std::size_t max_manifests = 50;

void add_log_folders(std::map<std::string, PodFolders>& pods) {
  const std::string root = "/var/log/pods";
  for (const std::string& name : list_folder(root).value_or({})) {
    const std::vector<std::string_view> parts = split(name, "_");  // NAMESPACE_NAME_UID
    const auto pod = parts.size() == 3 ? pods.find(std::string(parts[2])) : pods.end();
    if (pod == pods.end()) continue;
    const std::string folder = cat(root, '/', name);
    pod->second.pod = cat(parts[0], '/', parts[1]);
    pod->second.logs_made = modified_at(folder);
    for (const std::string& container : list_folder(folder).value_or({})) {
      if (const auto made = modified_at(cat(folder, '/', container)))
        pod->second.containers[container] = *made;
    }
  }
}

// The path is a folder of manifests, or one manifest.
std::map<std::string, Spec> read_manifests(const std::string& path) {
  std::map<std::string, Spec> specs;
  for (const std::string& name : list_folder(path).value_or({""})) {
    if (name.starts_with('.') || specs.size() == max_manifests) continue;
    const Result<Json> pod = parse_yaml(read_or_empty(name.empty() ? path : cat(path, '/', name)));
    if (!pod) continue;
    for (const auto& [uid, spec] : parse_pod(*pod, {}).specs) specs[spec.name] = spec;
  }
  return specs;
}

}  // namespace

std::string find_lease_folder(const std::string& configs) {
  for (const std::string& name : list_folder(configs).value_or({})) {
    if (!name.ends_with(".conf") && !name.ends_with(".conflist") && !name.ends_with(".json")) continue;
    const Json config = Json::parse(read_or_empty(cat(configs, '/', name))).value_or({});
    std::string data = config["ipam"]["dataDir"].text();
    for (const Json& plugin : config["plugins"].items()) {
      if (data.empty()) data = plugin["ipam"]["dataDir"].text();
    }
    return cat(data.empty() ? "/var/lib/cni/networks" : data, '/', base_name(config["name"].text()));
  }
  return "";
}

Leases count_leases(const std::string& folder, const LeaseScan& request, Deadline deadline, bool& is_in_use) {
  Leases leases{folder};
  for (const std::string& name : list_folder(folder).value_or({})) {
    if (deadline.passed()) break;
    if (name.find_first_not_of("0123456789abcdef.:") != std::string::npos) continue;
    const std::string path = cat(folder, '/', name);
    const Result<std::string> text = read_file(path, std::size_t{64} * 1024);
    if (!text) continue;  // It may be anyone's.
    const bool owned = request.sandboxes.contains(text->substr(0, text->find_first_of("\r\n")));
    is_in_use = is_in_use || owned;
    ++leases.total;
    if (!owned && modified_at(path) < request.before) ++leases.leaked;
  }
  return leases;
}

std::optional<Time> modified_at(const std::string& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0) return std::nullopt;
  const WallTime time(std::chrono::seconds(status.st_mtim.tv_sec) + Duration(status.st_mtim.tv_nsec / 1000));
  return boot_time_now() - std::max(wall_time_now() - time, 0us);
}

Time started_at(int pid) {
  return Time{read_process_stat(pid).value_or({}).started};
}

Result<Scan> scan_pods(const PodScan& request, Deadline deadline) {
  Scan scan;
  for (const int pid : request.daemons)
    scan.daemons_started = std::max(scan.daemons_started, started_at(pid));
  const Result<std::vector<std::string>> uids = list_folder(request.root_dir + "/pods");
  if (!uids && !uids.failed_with(ErrorKind::not_found)) return uids.error();
  for (const std::string& uid : uids.value_or({})) {
    if (request.skip.contains(uid)) continue;
    const std::string folder = cat(request.root_dir, "/pods/", uid);
    if (const std::optional<Time> made = modified_at(folder))
      scan.folders[uid] = {.made = *made, .has_run = exists(folder + "/containers")};
  }
  if (!scan.folders.empty()) add_log_folders(scan.folders);
  // Without a journal, the pods' statuses still have the errors of their containers.
  if (!request.unit.empty())
    scan.errors =
        read_pod_errors(request.unit, request.since, deadline.at_most(deadline.left() / 2)).value_or({});
  if (!request.static_pod_path.empty() && !(scan.folders.empty() && scan.errors.empty()))
    scan.specs = read_manifests(request.static_pod_path);
  return scan;
}

Result<Leases> scan_leases(const LeaseScan& request, Deadline job_deadline) {
  const Deadline deadline = job_deadline.at_most(job_deadline.left() / 2);
  const std::string configured = find_lease_folder("/etc/cni/net.d");
  std::set<std::string> folders{configured};
  for (const std::string& name : list_folder("/var/lib/cni/networks").value_or({}))
    folders.insert("/var/lib/cni/networks/" + name);
  Leases worst;
  for (const std::string& folder : folders) {
    bool is_in_use = folder == configured;
    Leases leases = count_leases(folder, request, deadline, is_in_use);
    if (is_in_use && leases.leaked > worst.leaked) worst = std::move(leases);
  }
  return worst;
}

}  // namespace watchdog::starts
