// Reads what containerd, CRI-O and Docker keep on disk about their containers.
#include <algorithm>
#include <utility>

#include "base/text.h"
#include "checks/list/probes/probes.h"
#include "checks/tasks/probes/bundles.h"
#include "explain/probes/probes.h"
#include "host/proc.h"

namespace watchdog::explanation {
namespace {

Json read_json(const std::string& path) {
  return Json::parse(read_or_empty(path)).value_or({});
}

std::vector<std::string> list_paths(const std::string& folder) {
  std::vector<std::string> paths = list_folder(folder).value_or({});
  // containerd hides a bundle while it deletes it.
  std::erase_if(paths, [](const std::string& name) { return name.starts_with('.'); });
  for (std::string& path : paths) path.insert(0, folder + '/');
  std::erase_if(paths, [](const std::string& path) { return !exists(path + '/'); });  // Only folders.
  return paths;
}

// The pid may be another's by now, so the cgroup decides where it is named after the container.
ContainerState state_of(const std::string& id, std::int64_t pid) {
  if (pid <= 0 || !std::in_range<int>(pid)) return ContainerState::unknown;
  const Result<ProcessStat> process = read_process_stat(static_cast<int>(pid));
  const bool runs = process && is_alive(process->id) &&
                    (!is_container_id(id) || contains(read_proc(process->id.pid, "cgroup"), id));
  return runs ? ContainerState::running : ContainerState::exited;
}

// Under Docker and CRI-O, the kubelet's labels say whose container it is.
void add_pod(Record& record, const Json& labels) {
  Container container;
  for (std::size_t index = 0; index < labels.keys().size(); ++index)
    add_label(container, labels.keys()[index], labels.items()[index].text());
  if (container.pod_uid.empty()) return;
  record.pod = container.pod;
  record.pod_uid = container.pod_uid;
  record.name = labels["io.kubernetes.container.name"].text();
  record.sandbox = record.name == "POD";
}

Record from_spec(const std::string& folder, const Json& spec, std::int64_t pid) {
  Record record{.id = std::string(base_name(folder))};
  record.state = state_of(record.id, pid);
  for (const Json& mount : spec["mounts"].items()) {
    if (mount["source"].text().starts_with('/')) record.binds.push_back(mount["source"].text());
  }
  return record;
}

Record read_containerd(const std::string& bundle, bool of_kubelet) {
  const Json spec = read_json(bundle + "/config.json");
  Record record = from_spec(bundle, spec, tasks::read_bundle(bundle).init_pid);
  record.name = spec["annotations"][of_kubelet ? "io.kubernetes.cri.container-name" : "nerdctl/name"].text();
  if (!of_kubelet) return record;
  const tasks::BundlePod pod = tasks::read_bundle_pod(bundle);
  record.pod = pod.name;
  // An older containerd has no annotation for it.
  record.pod_uid = pod.uid.empty() ? pod_of_cgroup(spec["linux"]["cgroupsPath"].text()) : pod.uid;
  record.sandbox = spec["annotations"]["io.kubernetes.cri.container-type"].text() == "sandbox";
  return record;
}

Record read_crio(const std::string& folder) {
  const Json spec = read_json(folder + "/userdata/config.json");
  Record record = from_spec(folder, spec, read_number(folder + "/userdata/pidfile").value_or(0));
  add_pod(record, spec["annotations"]);
  return record;
}

Record read_docker(const std::string& folder) {
  const Json config = read_json(folder + "/config.v2.json");
  const Json& state = config["State"];
  Record record{.id = std::string(base_name(folder)),
                .name = std::string(base_name(config["Name"].text())),
                .error = shorten(state["Error"].text(), 600),
                .out_of_memory = state["OOMKilled"].boolean(),
                .restarting = state["Restarting"].boolean(),
                .removing = state["Dead"].boolean(),
                .unhealthy = state["Health"]["Status"].text() == "unhealthy"};
  add_pod(record, config["Config"]["Labels"]);
  for (const Json& mount : config["MountPoints"].items()) {
    if (!mount["Source"].text().empty()) record.binds.push_back(mount["Source"].text());
  }
  if (state["Running"].boolean() && !record.restarting) {
    record.state =
        state["Paused"].boolean() ? ContainerState::paused : state_of(record.id, state["Pid"].integer());
  } else if (state["StartedAt"].text().starts_with("0001-")) {
    record.state = ContainerState::created;
  } else if (!state.is_null()) {
    record.state = ContainerState::exited;
    record.exit_code = state["ExitCode"].integer();
  }
  return record;
}

std::vector<Record> read_runtime(const RuntimeFolders& runtime, Deadline deadline) {
  std::vector<Record> records;
  const auto read_all = [&](const std::string& folder, const auto& read) {
    for (const std::string& path : list_paths(folder)) {
      if (deadline.passed()) return;
      records.push_back(read(path));
      records.back().runtime = runtime.runtime;
    }
  };
  if (runtime.kind == RuntimeKind::docker) {
    read_all(runtime.root_dir + "/containers", read_docker);
    // With userns-remap, the root is a folder called UID.GID.
    for (const std::string& root : list_paths(runtime.root_dir)) {
      if (matches_glob("*?.?*", base_name(root))) read_all(root + "/containers", read_docker);
    }
  } else if (runtime.kind == RuntimeKind::crio) {
    read_all(runtime.state_dir + "/overlay-containers", read_crio);
  } else if (runtime.kind == RuntimeKind::containerd) {
    for (const std::string& folder : list_paths(runtime.state_dir + "/io.containerd.runtime.v2.task")) {
      const bool of_kubelet = base_name(folder) == "k8s.io";
      read_all(folder, [of_kubelet](const std::string& path) { return read_containerd(path, of_kubelet); });
    }
  }
  return records;
}

}  // namespace

Result<RecordsProbe::Reply> read_records(const RecordsProbe& request, Deadline deadline) {
  std::vector<Record> records;
  for (const RuntimeFolders& runtime : request.runtimes) {
    const auto readable =
        list_folder(runtime.kind == RuntimeKind::docker ? runtime.root_dir : runtime.state_dir);
    if (!readable && !readable.failed_with(ErrorKind::not_found)) return readable.error();
    if (!readable) continue;
    const std::vector<Record> more = read_runtime(runtime, deadline);
    // Docker's containers have bundles too, but its own files tell more, so they go first.
    records.insert(runtime.kind == RuntimeKind::docker ? records.begin() : records.end(), more.begin(),
                   more.end());
  }
  if (deadline.passed())
    return Error{ErrorKind::timeout, "there was no time to read every container's files"};
  return records;
}

}  // namespace watchdog::explanation
