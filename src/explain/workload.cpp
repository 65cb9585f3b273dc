#include "explain/workload.h"

#include <algorithm>

#include "base/text.h"

namespace watchdog::explanation {
namespace {

// The runtime's word on a state goes before that of its files.
std::map<std::string, Record> merge_records(const Sources& sources) {
  std::map<std::string, Record> records;
  for (const Record& record : sources.on_disk) records.try_emplace(record.id, record);
  for (const Runtime& runtime : sources.node.runtimes) {
    const auto add = [&](const auto& listed, ContainerState state) -> Record& {
      Record& record = records[listed.id];
      if (!record.listed) record.runtime = runtime.name;
      record.id = listed.id;
      record.pod = listed.pod;
      record.pod_uid = listed.pod_uid;
      record.state = state;
      record.listed = true;
      return record;
    };
    for (const Container& container : runtime.inventory.containers) {
      Record& record = add(container, container.state);
      if (record.name.empty()) record.name = container.name;
    }
    for (const Sandbox& sandbox : runtime.inventory.sandboxes)
      add(sandbox, sandbox.ready ? ContainerState::running : ContainerState::exited).sandbox = true;
  }
  // A sandbox may be neither listed nor on disk until it has its network.
  for (const tasks::CniCall& call : sources.cni_calls) {
    if (call.pod_uid.empty()) continue;
    records.try_emplace(call.sandbox, Record{.id = call.sandbox,
                                             .sandbox = true,
                                             .pod = call.pod,
                                             .pod_uid = call.pod_uid,
                                             .state = ContainerState::created});
  }
  return records;
}

std::map<std::string, Workload> collect(const Sources& sources) {
  std::map<std::string, Workload> workloads;
  const auto add_pod = [&workloads](const std::string& uid, const std::string& name) -> Workload& {
    Workload& workload = workloads[uid];
    workload.pod_uid = uid;
    if (workload.pod.empty()) workload.pod = name;
    return workload;
  };
  for (const PodObject& object : sources.objects) add_pod(object.uid, object.name).object = object;
  for (const auto& [uid, pod] : sources.node.pods) add_pod(uid, pod.name);
  for (const auto& [id, record] : merge_records(sources))
    (record.pod_uid.empty() ? workloads[id] : add_pod(record.pod_uid, record.pod)).records.push_back(record);
  for (const auto& [uid, folder] : sources.folders) add_pod(uid, folder.pod).folder = folder;
  return workloads;
}

enum class Match { whole, container_name, prefix, none };

Match match(const Workload& workload, std::string_view query) {
  if (workload.pod == query || base_name(workload.pod) == query) return Match::whole;
  Match best = Match::none;
  const auto try_id = [&](std::string_view id) {
    if (id.starts_with(query)) best = std::min(best, id == query ? Match::whole : Match::prefix);
  };
  try_id(workload.pod_uid);
  if (workload.object) try_id(workload.object->api_uid);
  for (const Record& record : workload.records) {
    try_id(record.id);
    if (record.name == query && !record.sandbox)
      best = std::min(best, workload.is_pod() ? Match::container_name : Match::whole);
  }
  return best;
}

// The kubelet takes up to a minute to collect the records of a pod that is gone.
bool is_only_history(const Workload& workload, const NodeView& node) {
  return workload.is_pod() && !workload.object && !node.pods.contains(workload.pod_uid) && !workload.runs() &&
         workload.folder.volumes.empty();
}

}  // namespace

std::string short_id(std::string_view id) {
  return std::string(is_container_id(id) ? id.substr(0, 12) : id);
}

std::string Workload::name() const {
  const std::string& known = is_pod() ? pod : records.front().name;
  return known.empty() ? short_id(id()) : known;
}

std::set<std::string> Workload::record_ids() const {
  std::set<std::string> ids;
  for (const Record& record : records) ids.insert(record.id);
  return ids;
}

bool Workload::runs() const {
  return std::ranges::any_of(records, &Record::runs);
}

std::vector<Workload> find_workloads(std::string_view query, const Sources& sources) {
  // A pod's status has "containerd://ID", and Docker prints "/NAME".
  if (contains(query, "://") || query.starts_with('/')) query = base_name(query);
  std::map<Match, std::vector<Workload>> matches;
  for (auto& [id, workload] : collect(sources)) {
    const Match how = query.empty() ? Match::none : match(workload, query);
    if (how != Match::none) matches[how].push_back(std::move(workload));
  }
  if (matches.empty()) return {};
  std::vector<Workload> best = std::move(matches.begin()->second);
  const auto is_history = [&sources](const Workload& each) { return is_only_history(each, sources.node); };
  if (matches.begin()->first != Match::prefix && !std::ranges::all_of(best, is_history))
    std::erase_if(best, is_history);
  return best;
}

}  // namespace watchdog::explanation
