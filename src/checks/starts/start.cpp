#include "checks/starts/start.h"

#include <algorithm>

#include "base/text.h"

namespace watchdog::starts {
namespace {

// The kubelet tries a container again after 5 minutes at most, and a pod that has no folder yet within
// seconds.
constexpr Duration error_lasts = 6min;
constexpr Duration early_error_lasts = 30s;

// A reminder that an earlier failure still holds the pod up, which does not say what that was.
bool is_reminder(const PodError& error) {
  return error.reason == "ImagePullBackOff" ||
         (error.stage == PodStage::volumes && !error.reason.starts_with("MountVolume"));
}

// Gives the start the latest error that it has not got past.
void add_error(const PodFacts& pod, Time now, Start& start) {
  const PodError* found = nullptr;
  for (const PodError* error : pod.errors) {
    if (error->stage > PodStage::hook || (!error->container.empty() && error->container != start.container))
      continue;
    const bool early =
        error->reason == "NetworkNotReady" || (start.stage == PodStage::admission && !pod.listed);
    if (start.waiting && now - error->last > (early ? early_error_lasts : error_lasts)) continue;
    const bool in_sandbox = error->stage == PodStage::sandbox || error->stage == PodStage::network;
    if (in_sandbox && pod.sandbox_ready) continue;
    if (error->last < start.since && (error->stage < start.stage || error->reason == "NetworkNotReady"))
      continue;
    if (found == nullptr ||
        std::pair(!is_reminder(*error), error->last) > std::pair(!is_reminder(*found), found->last))
      found = error;
  }
  if (found == nullptr) return;
  // A call that hangs ends in an error, and the wait for it counts.
  const bool hung_first = start.since != Time{} && found->stage == start.stage;
  start.since = hung_first ? std::min(start.since, found->first) : found->first;
  start.stage = found->stage;
  start.error = *found;
}

std::vector<ContainerSpec> containers_of(const PodFacts& pod) {
  if (pod.spec != nullptr) return pod.spec->containers;
  std::set<std::string> names;
  for (const auto& [name, container] : pod.containers) names.insert(name);
  for (const PodError* error : pod.errors) names.insert(error->container);
  if (pod.folders != nullptr) {
    for (const auto& [name, made] : pod.folders->containers) names.insert(name);
  }
  if (names.size() > 1) names.erase("");
  std::vector<ContainerSpec> containers(std::max<std::size_t>(names.size(), 1));
  std::ranges::transform(names, containers.begin(),
                         [](const std::string& name) { return ContainerSpec{name}; });
  return containers;
}

// For a container that is not running.
Start find_container_start(const PodFacts& pod, const ContainerSpec& spec, WallTime boot) {
  Start start{.stage = PodStage::image, .container = spec.name, .image = spec.image};
  if (const auto latest = pod.containers.find(spec.name); latest != pod.containers.end()) {
    start.stage = latest->second->state == ContainerState::created ? PodStage::start : PodStage::back_off;
    start.since = Time{latest->second->created - boot};
  } else if (pod.folders != nullptr) {
    const auto logs = pod.folders->containers.find(spec.name);
    const bool has_image = logs != pod.folders->containers.end();
    if (has_image) start.stage = PodStage::create;
    start.since = has_image ? logs->second : pod.folders->logs_made.value_or(Time{});
  }
  return start;
}

// The first container that fails, or else the first that hangs.
std::optional<Start> find_in_sandbox(const PodFacts& pod, Time now, WallTime boot) {
  const std::vector<ContainerSpec> containers = containers_of(pod);
  const auto has_begun = [&pod](const ContainerSpec& spec) {
    return pod.containers.contains(spec.name) ||
           (pod.folders != nullptr && pod.folders->containers.contains(spec.name));
  };
  std::optional<Start> hanging;
  for (auto spec = containers.begin(); spec != containers.end(); ++spec) {
    const auto latest = pod.containers.find(spec->name);
    const bool runs = latest != pod.containers.end() && latest->second->state == ContainerState::running;
    if (runs && spec->in_hook && !hanging) {
      hanging = {
          .stage = PodStage::hook, .since = Time{latest->second->created - boot}, .container = spec->name};
    } else if (!runs && !spec->finished) {
      Start start = find_container_start(pod, *spec, boot);
      add_error(pod, now, start);
      if (start.error) return start;
      if (!hanging && start.stage != PodStage::back_off) hanging = start;
    }
    if (spec->blocks_later_ones && !spec->finished && std::none_of(spec + 1, containers.end(), has_begun))
      break;
  }
  return hanging;
}

// A pod that was refused, or whose container could not be started and is not restarted.
std::optional<Start> find_final_failure(const PodFacts& pod, Time now) {
  for (const ContainerSpec& spec : containers_of(pod)) {
    Start start{.container = spec.name, .image = spec.image, .waiting = false};
    add_error(pod, now, start);
    if (start.error && (start.stage == PodStage::admission || start.stage == PodStage::start)) return start;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Start> find_start(const PodFacts& pod, Time now, WallTime boot) {
  if (pod.spec != nullptr && pod.spec->finished) return find_final_failure(pod, now);
  if (pod.sandbox_ready) return find_in_sandbox(pod, now, boot);

  Start start;
  if (pod.folders != nullptr) {
    start.stage = pod.folders->logs_made ? PodStage::sandbox : PodStage::volumes;
    start.since = pod.folders->logs_made.value_or(pod.folders->made);
  } else if (pod.spec != nullptr) {
    start.since = pod.spec->bound_at.value_or(Time{});
  }
  const bool has_run = !pod.containers.empty() || (pod.folders != nullptr && pod.folders->has_run);
  if (has_run) start.since = {};
  add_error(pod, now, start);
  // Only the API server can tell a pod that has lost its sandbox from one that has finished.
  const bool is_new = pod.folders != nullptr && !has_run;
  return start.error || pod.listed || is_new ? std::optional(start) : std::nullopt;
}

std::string waits_for(const Start& start) {
  const std::string container =
      start.container.empty() ? "the container" : "the container " + start.container;
  switch (start.stage) {
    case PodStage::admission:
      return "the kubelet to admit it";
    case PodStage::setup:
      return "its cgroup and folders";
    case PodStage::volumes:
      return "its volumes";
    case PodStage::sandbox:
      return start.error ? "its sandbox" : "its sandbox and network";
    case PodStage::network:
      return "its network";
    case PodStage::image:
      return start.image.empty() ? "an image" : "the image " + start.image;
    case PodStage::config:
      return "the configuration of " + container;
    case PodStage::create:
      return container + " to be created";
    case PodStage::hook:
      return "the postStart hook of " + container;
    default:
      return container + " to be started";
  }
}

}  // namespace watchdog::starts
