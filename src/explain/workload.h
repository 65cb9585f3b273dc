#pragma once

#include <string_view>

#include "engine/node_view.h"
#include "explain/requests.h"

// Finds the pod or container that a name stands for.
namespace watchdog::explanation {

// A pod with all its containers, or one container that belongs to no pod.
struct Workload {
  std::string pod;  // "namespace/name", if anything remembers it.
  std::string pod_uid;
  std::vector<Record> records;
  std::optional<PodObject> object;
  pods::PodFolder folder;

  bool is_pod() const { return !pod_uid.empty(); }
  const std::string& id() const { return is_pod() ? pod_uid : records.front().id; }
  std::string name() const;
  std::set<std::string> record_ids() const;
  bool runs() const;
};

// Any of these is empty if it could not be read.
struct Sources {
  const NodeView& node;
  const std::vector<PodObject>& objects;
  const std::vector<Record>& on_disk;
  const pods::PodFoldersProbe::Reply& folders;
  const std::vector<tasks::CniCall>& cni_calls;
};

// A whole name or id goes before the name of a container in a pod, and that before the start of an id.
std::vector<Workload> find_workloads(std::string_view query, const Sources& sources);

std::string short_id(std::string_view id);

}  // namespace watchdog::explanation
