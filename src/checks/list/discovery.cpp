#include "checks/list/discovery.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "checks/list/keys.h"
#include "engine/keys.h"

namespace watchdog::list {
namespace {

constexpr Duration calm_period = 30s;
constexpr Duration alert_period = 10s;
constexpr Duration refresh_period = 1s;
constexpr Duration full_scan_period = 5min;

std::vector<ConfiguredRuntime> configured_runtimes(const Policy& policy) {
  std::vector<ConfiguredRuntime> all;
  for (const std::string& name : policy.instances("Runtime")) {
    ConfiguredRuntime runtime{.name = name,
                              .socket = normal_path(policy.text(keys::runtime_endpoint, name)),
                              .unit = policy.text(keys::runtime_unit, name)};
    const std::string stated = policy.text(keys::runtime_kind, name);
    for (const RuntimeKind kind : all_runtime_kinds) {
      if (stated == "auto" ? name.starts_with(name_of(kind)) : stated == name_of(kind)) runtime.kind = kind;
    }
    if (!runtime.socket.empty() || !runtime.unit.empty()) all.push_back(std::move(runtime));
  }
  return all;
}

bool is_same(const Runtime& known, const Runtime& found) {
  if (!found.name.empty()) return known.name == found.name;
  if (known.endpoint.kind != found.endpoint.kind) return false;
  return known.endpoint.socket == found.endpoint.socket || (!known.unit.empty() && known.unit == found.unit);
}

std::string unused_name(const Runtime& found, const NodeView& node, const std::set<std::string>& taken) {
  std::string plain(name_of(found.endpoint.kind));
  if (node.find_runtime(plain) == nullptr && !taken.contains(plain)) return plain;
  return cat(plain, "/", found.unit.empty() ? base_name(found.endpoint.socket) : found.unit);
}

void update(Runtime& known, const Runtime& found, bool is_new) {
  known.process = found.process;
  known.live_tasks = found.live_tasks;
  // With no process, discovery can only guess the rest, and what it saw earlier is better.
  if (found.process.pid == 0 && !is_new && found.name.empty()) return;
  if (known.endpoint.socket != found.endpoint.socket) known.endpoint = found.endpoint;
  if (found.process.pid != 0 || known.unit != found.unit || is_new)
    known.own_main_process = found.own_main_process;
  known.unit = found.unit;
  known.root_dir = found.root_dir;
  known.state_dir = found.state_dir;
  known.task_namespace = found.task_namespace;
  known.live_restore_configured = found.live_restore_configured;
  if (!known.live_restore) known.live_restore = found.live_restore;
}

}  // namespace

void Discovery::advance(Context& context) {
  DiscoverRequest request{.configured = configured_runtimes(context.policy)};
  if (std::string configured = wire::encode(request.configured); configured != configured_) {
    configured_ = std::move(configured);
    refresh_wanted_ = true;
  }
  const Duration period = context.calm ? calm_period : alert_period;
  if (!probe_.due(context, refresh_wanted_ ? refresh_period : period)) return;
  request.full_scan = std::exchange(refresh_wanted_, false) || !full_scan_at_ ||
                      context.now > *full_scan_at_ + full_scan_period;
  const auto timeout = std::clamp<Duration>(context.time_left() / 4, 1s, 10s);
  probe_.start(context, request, timeout,
               [this, full_scan = request.full_scan](Context& later, Result<Discovered>& found) {
                 if (found && full_scan) full_scan_at_ = probe_.started_at();
                 if (found) merge(later, std::move(*found));
               });
}

void Discovery::merge(Context& context, Discovered found) {
  NodeView& node = context.node;
  std::set<std::string> present;
  std::map<std::string, std::string> lower_sockets;
  for (const Runtime& runtime : found.runtimes) {
    auto known = std::ranges::find_if(node.runtimes, [&](const Runtime& other) {
      return !present.contains(other.name) && is_same(other, runtime);
    });
    const bool is_new = known == node.runtimes.end();
    std::string name = !is_new                ? known->name
                       : runtime.name.empty() ? unused_name(runtime, node, present)
                                              : runtime.name;
    present.insert(name);
    if (!context.policy.flag(keys::runtime_enabled, lower_case(name))) continue;
    if (is_new) {
      context.log(LogLevel::info,
                  cat("Watching ", name, " at ", runtime.endpoint.socket,
                      runtime.unit.empty() ? ", which no service owns" : ", in ", runtime.unit, "."));
      known = node.runtimes.insert(known, Runtime{.name = name, .endpoint = runtime.endpoint});
    }
    update(*known, runtime, is_new);
    if (!runtime.depends_on.empty()) lower_sockets[name] = runtime.depends_on;
  }
  forget_vanished(context, present);
  for (Runtime& upper : node.runtimes) {
    for (const Runtime& lower : node.runtimes) {
      if (lower.endpoint.socket == lower_sockets[upper.name]) upper.depends_on = lower.name;
    }
  }

  // A kubelet keeps the settings that it started with, whatever its files say now.
  const bool runs = found.kubelet && found.kubelet->process.pid != 0;
  kubelet_has_run_ = kubelet_has_run_ || runs;
  if (runs && node.kubelet && found.kubelet->process == node.kubelet->process &&
      node.kubelet->settings.error.empty()) {
    node.kubelet->unit = found.kubelet->unit;
  } else if (runs || (found.kubelet && !kubelet_has_run_)) {
    // Until its files can be read again, the last good settings are the best guess.
    KubeletSettings& settings = found.kubelet->settings;
    if (!settings.error.empty() && node.kubelet && node.kubelet->arguments == found.kubelet->arguments) {
      node.kubelet->settings.error = settings.error;
      settings = node.kubelet->settings;
    }
    node.kubelet = std::move(found.kubelet);
  } else if (node.kubelet) {
    node.kubelet->process = {};
  }
  node.shutting_down = found.shutting_down;
  node.discovered = true;
}

// A runtime stays for a while after it has gone, so that its restart can still be proven.
void Discovery::forget_vanished(Context& context, const std::set<std::string>& present) {
  std::erase_if(missing_since_, [&present](const auto& entry) { return present.contains(entry.first); });
  std::vector<Runtime>& runtimes = context.node.runtimes;
  for (Runtime& runtime : runtimes) {
    if (!present.contains(runtime.name)) runtime.process = {};
  }
  std::erase_if(runtimes, [&](const Runtime& runtime) {
    if (!context.policy.flag(keys::runtime_enabled, lower_case(runtime.name))) return true;
    if (present.contains(runtime.name)) return false;
    const Time since = missing_since_.try_emplace(runtime.name, context.now).first->second;
    const bool replaced = std::ranges::any_of(runtimes, [&](const Runtime& other) {
      return present.contains(other.name) && other.unit == runtime.unit &&
             other.endpoint.kind == runtime.endpoint.kind;
    });
    const bool its_unit_will_tell = runtime.own_main_process && runtime.health != Health::stopped;
    return replaced || runtime.unit.empty() ||
           (!its_unit_will_tell && context.now >= since + context.policy.duration(keys::start_allowance));
  });
}

}  // namespace watchdog::list
