#include "checks/pods/inspector.h"

#include "checks/pods/reasons.h"

namespace watchdog::pods {
namespace {

// Under `once`. A pod that is being torn down as it should be is gone by then.
constexpr Duration second_look_after = 3s;

}  // namespace

void Inspector::read_folders(Context& context, const std::set<std::string>& uids, Duration period) {
  const NodeView& node = context.node;
  const Runtime* runtime = kubelet_runtime(node);
  // Without the API server it is the runtime that says which pods live.
  const bool infer = !node.pods_current && runtime != nullptr && runtime->health == Health::answering;
  if (!infer) lingering_since_.clear();
  if (needs_second_look(context) && context.now >= folders_at_ + second_look_after) folders_cadence_.hurry();
  if (!infer && uids.empty()) problem_.clear();
  if ((!infer && uids.empty()) || !folders_cadence_.begin(context, period)) return;

  const Kubelet kubelet = node.kubelet.value_or(Kubelet{});
  PodFoldersProbe request{.root_dir = kubelet.settings.root_dir, .kubelet_pid = kubelet.process.pid};
  if (runtime != nullptr) {
    for (const Sandbox& sandbox : runtime->inventory.sandboxes) {
      if (sandbox.ready && !uids.contains(sandbox.pod_uid)) request.skip.insert(sandbox.pod_uid);
    }
  }
  context.ask(request, "", context.settings(checks::pods).timeout,
              [this, infer, started = context.now](Context&, const Result<PodFoldersProbe::Reply>& folders) {
                folders_cadence_.finish();
                folders_at_ = started;
                ++folder_looks_;
                folders_ = folders ? std::optional(*folders) : std::nullopt;
                problem_ =
                    folders || folders.failed_with(ErrorKind::not_found) ? "" : folders.error().message;
                if (infer) track_lingering(folders.value_or({}));
              });
}

void Inspector::read_processes(Context& context, const std::set<std::string>& uids, Duration period) {
  if (uids.empty() || !processes_cadence_.begin(context, period)) return;
  // The tasks check probes their shims. Under `once` it probes all of them anyway.
  for (const std::string& uid : context.once ? std::set<std::string>{} : uids) {
    for (std::string& id : find_remains(context.node, uid).ids) context.node.suspects.insert(std::move(id));
  }
  context.ask(BlockedProcessProbe{uids}, "", context.settings(checks::pods).timeout,
              [this, started = context.now](Context&, const Result<BlockedProcessProbe::Reply>& blocked) {
                processes_cadence_.finish();
                processes_at_ = started;
                blocked_ = blocked ? std::optional(*blocked) : std::nullopt;
              });
}

Remains Inspector::remains_of(const Context& context, const std::string& uid) const {
  Remains remains = find_remains(context.node, uid);
  if (folders_ && folders_->contains(uid)) {
    const PodFolder& folder = folders_->at(uid);
    remains.volumes = folder.volumes;
    remains.open_volume = folder.open_volume;
    if (remains.pod.empty()) remains.pod = folder.pod;
  }
  remains.volumes_known = folders_.has_value();
  remains.processes_known = blocked_.has_value();
  if (blocked_ && blocked_->contains(uid)) remains.blocked = blocked_->at(uid);
  return remains;
}

std::vector<std::string> Inspector::lingering(Duration at_least) const {
  std::vector<std::string> uids;
  for (const auto& [uid, since] : lingering_since_) {
    if (folders_at_ >= since + at_least) uids.push_back(uid);
  }
  return uids;
}

bool Inspector::needs_second_look(const Context& context) const {
  return context.once && !lingering_since_.empty() && folder_looks_ < 2;
}

void Inspector::track_lingering(const PodFoldersProbe::Reply& folders) {
  std::map<std::string, Time> lingering;
  for (const auto& [uid, folder] : folders) {
    if (!folder.has_run || folder.volumes.empty()) continue;
    lingering[uid] = lingering_since_.contains(uid) ? lingering_since_[uid] : folders_at_;
  }
  lingering_since_ = std::move(lingering);
}

}  // namespace watchdog::pods
