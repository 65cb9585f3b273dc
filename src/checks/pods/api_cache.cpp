#include "checks/pods/api_cache.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "checks/kubelet/keys.h"
#include "checks/list/reasons.h"
#include "checks/pods/keys.h"
#include "checks/pods/reasons.h"

namespace watchdog::pods {

// What only the service does for the cache: it saves what must outlast a restart, and logs outages.
class ApiCache::Saver : public Reporter {
 public:
  explicit Saver(ApiCache& cache) : cache_(cache) {}

  void advance(Context& context, const Overview&) override {
    NodeView& node = context.node;
    node.api.wanted = true;
    cache_.must_remove_conditions_ = cache_.memory_.has_conditions;
    if (node.api.target && node.api.attempted && down_ == node.pods_current) {
      down_ = !down_;
      if (down_) context.log(LogLevel::notice, "Working without the API server: " + cache_.problem_);
      if (!down_) context.log(LogLevel::info, "The API server answers");
    }
    if (!(cache_.unsaved_ || save_.error()) || !save_.due(context, save_.error() ? 1min : 0s)) return;
    cache_.unsaved_ = false;
    Memory memory{.pause = cache_.memory_.pause, .has_conditions = cache_.memory_.has_conditions};
    for (const Time time : node.api.not_ready)
      memory.not_ready.push_back(context.wall - (context.now - time));
    save_.start(context, {memory}, 10s);
  }

 private:
  ApiCache& cache_;
  Probe<SaveMemory> save_;
  bool down_ = false;
};

std::optional<ApiTarget> find_api_target(const Policy& policy, const std::optional<Kubelet>& kubelet) {
  ApiTarget target{policy.text(kubeconfig_key), policy.text(node_name_key)};
  target.name_is_fixed = !target.node_name.empty();
  if (kubelet && target.kubeconfig.empty()) {
    target.kubeconfig = kubelet->settings.kubeconfig;
    // Any user can start a program under that name, and must not choose a root plugin's environment.
    if (!kubelet->unit.empty()) target.kubelet = kubelet->process;
  }
  if (kubelet && target.node_name.empty()) target.node_name = kubelet->settings.node_name;
  // A kubelet that has flags, and no kubeconfig among them, runs standalone.
  const bool flags_unknown =
      kubelet && (kubelet->embedded || kubelet->arguments.empty() || !kubelet->settings.error.empty());
  if (target.kubeconfig.empty() && !flags_unknown) return std::nullopt;
  return target;
}

ApiCache& ApiCache::add_to(Modules& modules) {
  auto& cache = static_cast<ApiCache&>(*modules.checks.emplace_back(std::make_unique<ApiCache>()));
  modules.reporters.push_back(std::make_unique<Saver>(cache));
  return cache;
}

// Like discovery, it runs as part of the one check that cannot be turned off.
CheckInfo ApiCache::info() const {
  return checks::list;
}

void ApiCache::advance(Context& context) {
  NodeView& node = context.node;
  if (!node.discovered || !node.api.wanted) return;
  if (!node.api.attempted && !node.kubelet && !context.has_settled(checks::list)) {
    node.pods_settled = true;  // Only the list can still show pods, and other checks need not wait for that.
    return;
  }
  if (!load_.running() && cluster_.due(context, context.settings(checks::pods).period)) {
    node.api.target = choose_target(context);
    if ((node.kubelet || node.api.target) && !load_.finished()) return load(context);
    node.api.target ? probe(context, *node.api.target) : disconnect(context);
  }
  std::erase_if(node.api.not_ready, [&](Time time) {
    return time < context.now - context.policy.duration(kubelet::flap_window_key);
  });
  node.paused_by = pause_reason(context);
}

std::optional<ApiTarget> ApiCache::choose_target(const Context& context) const {
  const NodeView& node = context.node;
  // The service stays connected until it has removed the conditions that it set under an earlier policy.
  if (access_of(context.policy) == Access::off && !must_remove_conditions_) return std::nullopt;
  // Pods without a kubelet: it has been stopped, and its kubeconfig may be in one of the usual places.
  const bool orphans =
      !node.kubelet && !no_kubeconfig_ && std::ranges::any_of(node.runtimes, [](const Runtime& runtime) {
        return !runtime.inventory.sandboxes.empty();
      });
  return find_api_target(context.policy, orphans ? Kubelet{} : node.kubelet);
}

void ApiCache::load(Context& context) {
  load_.start(context, {}, 3s, [this](Context& later, const Result<Memory>& memory) {
    // It is no news that a user other than root cannot read it.
    const LogLevel level = memory.failed_with(ErrorKind::denied) ? LogLevel::debug : LogLevel::warning;
    if (!memory) return later.log(level, memory.error().message);
    memory_ = *memory;
    for (const WallTime time : memory->not_ready) {
      if (time <= later.wall) later.node.api.not_ready.push_back(later.now - (later.wall - time));
    }
  });
}

void ApiCache::confirm() {
  if (!std::exchange(confirm_, true)) cluster_.hurry();
}

void ApiCache::probe(Context& context, const ApiTarget& target) {
  const CheckPolicy settings = context.settings(checks::pods);
  watching_ =
      context.period(settings.period) < context.time_left();  // It pays only from the second probe on.
  const ClusterProbe request{target, context.policy.text(pause_annotation_key), watching_, confirm_,
                             pods_version_};
  const auto on_reply = [this, lists = confirm_ || !watching_, started = context.now](
                            Context& later, const Result<ClusterView>& view) {
    if (view.failed_with(ErrorKind::not_found) && !later.node.kubelet &&
        later.policy.text(kubeconfig_key).empty()) {
      no_kubeconfig_ = true;
      watching_ = false;
      return disconnect(later);
    }
    if (lists) confirm_ = false;
    if (lists && view && view->pods_problem.empty()) {
      confirmed_at_ = started;
      statuses_ = view->statuses;
    }
    later.node.api.node_read_at = started;
    accept(later, view ? *view : ClusterView{view.error().message, view.error().message});
  };
  cluster_.start(context, request, settings.timeout, on_reply);
}

void ApiCache::accept(Context& context, const ClusterView& view) {
  NodeView& node = context.node;
  if (view.pods_problem.empty() && !node.pods_current) {
    node.api.catch_up_from = context.now;
    if (node.api.attempted) reconnected_at_ = context.now;
  }
  node.api.attempted = node.pods_settled = true;
  node.pods_current = view.pods_problem.empty();
  problem_ = view.pods_problem;
  node_problem_ = view.node_problem;
  if (view.pods) {
    pods_version_ = view.pods_version;
    node.pods.clear();
    deleted_pods_.clear();
    for (const ApiPod& pod : *view.pods) {
      node.pods[pod.uid] = {pod.name, pod.deleted_at, pod.released};
      if (pod.deleted_at) deleted_pods_.push_back(pod);
    }
  }
  node.api.node = view.node_problem.empty() ? view.node : std::nullopt;
  if (node.api.node) see_node(context, *node.api.node);
  for (const NodeCondition& ready : view.readiness) see_readiness(context, ready);
  if (!view.node_problem.empty()) watch_interrupted_ = true;
}

void ApiCache::see_node(const Context& context, const ApiNode& node) {
  std::optional<Pause> pause = node.pause;
  if (pause && pause->length) {
    // A time span does not begin again each time that it is seen.
    const bool known = memory_.pause && memory_.pause->until && memory_.pause->value == pause->value;
    pause->until = known ? memory_.pause->until : context.wall + *pause->length;
  }
  const bool has_conditions = std::ranges::any_of(node.conditions, &NodeCondition::is_ours);
  unsaved_ = unsaved_ || pause != memory_.pause || has_conditions != memory_.has_conditions;
  memory_ = {.pause = pause, .has_conditions = has_conditions};
}

void ApiCache::see_readiness(Context& context, const NodeCondition& ready) {
  constexpr std::size_t max_transitions = 500;
  if (ready_ && ready.since < ready_->since && ready.status == ready_->status) return;
  // Ready with a new time means that it was NotReady while we could not watch. If we could, it is only the
  // kubelet that has written the time anew.
  const bool missed = std::exchange(watch_interrupted_, false) && ready_ && ready.since != ready_->since;
  if (ready_ && ready_->status == "True" && (ready.status != "True" || missed)) {
    ApiView& api = context.node.api;
    if (api.not_ready.size() >= max_transitions) api.not_ready.erase(api.not_ready.begin());
    api.not_ready.push_back(context.now);
    if (ready.status != "True") api.not_ready_message = ready.message;
    unsaved_ = true;
  }
  ready_ = ready;
}

void ApiCache::disconnect(Context& context) {
  if (std::exchange(watching_, false))
    context.ask(StopWatching{}, "", 5s, [](Context&, const Result<Done>&) {});
  NodeView& node = context.node;
  node.api.attempted = node.pods_settled = true;
  node.api.target.reset();
  node.api.node.reset();
  node.pods_current = false;
  node.pods.clear();
  deleted_pods_.clear();
  pods_version_ = 0;
  problem_ = access_of(context.policy) == Access::off ? "Access=off" : "the kubelet has no kubeconfig";
}

std::string ApiCache::pause_reason(const Context& context) const {
  const std::optional<Pause>& pause = memory_.pause;
  if (!pause || (pause->until && *pause->until <= context.wall)) return {};
  const std::string annotation = context.policy.text(pause_annotation_key);
  const bool is_kubernetes_node = context.node.kubelet || context.node.api.target;
  if (annotation.empty() || access_of(context.policy) == Access::off || !is_kubernetes_node) return {};
  return cat("the node annotation ", annotation, '=', printable(pause->value));
}

const PodStatus* ApiCache::find_status(const std::string& uid) const {
  const auto found = statuses_.find(uid);
  return found == statuses_.end() ? nullptr : &found->second;
}

void ApiCache::add_gaps(const Context& context, std::vector<Gap>& gaps) const {
  const ApiView& api = context.node.api;
  const auto add = [&gaps](std::string_view what, const std::string& why) {
    gaps.push_back({"check-off", cat(what, ": ", why),
                    "check the API server and the credentials; the watchdog keeps trying"});
  };
  if (!api.target || !api.attempted) return;
  if (!context.node.pods_current) return add("stuck pods cannot be found without the API server", problem_);
  if (!api.node)
    return add("the Node cannot be read, so no condition is set and no pause annotation is seen",
               node_problem_);
  if (!api.write_problem.empty()) add("the node's conditions cannot be written", api.write_problem);
  for (const auto& [condition, key] : condition_keys) {
    const std::string type = context.policy.text(key);
    if (!api.node->is_taken(type) || is_built_in(type) || access_of(context.policy) != Access::write)
      continue;
    gaps.push_back({"condition-taken",
                    cat("another program writes the node condition ", type, ", so ours is called ",
                        fallback_prefix, type),
                    cat("have your remediator watch that name too, or choose one with ", key.name,
                        "= in [Kubernetes]")});
  }
}

}  // namespace watchdog::pods
