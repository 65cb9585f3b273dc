#include "checks/pods/api_cache.h"

#include <algorithm>

#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/pods/conditions.h"
#include "checks/pods/keys.h"
#include "checks/pods/reasons.h"

namespace watchdog::cluster {

std::optional<ApiTarget> find_api_target(const Policy& policy, const std::optional<Kubelet>& kubelet) {
  ApiTarget target{policy.text(kubeconfig_key), policy.text(node_name_key)};
  target.name_is_fixed = !target.node_name.empty();
  if (kubelet && target.kubeconfig.empty()) {
    target.kubeconfig = kubelet->settings.kubeconfig;
    target.kubelet = kubelet->process;
  }
  if (kubelet && target.node_name.empty()) target.node_name = kubelet->settings.node_name;
  // A kubelet that has flags, and no kubeconfig among them, runs standalone.
  const bool flags_unknown =
      kubelet && (kubelet->embedded || kubelet->arguments.empty() || !kubelet->settings.error.empty());
  if (target.kubeconfig.empty() && !flags_unknown) return std::nullopt;
  return target;
}

void ApiCache::advance(Context& context) {
  if (!context.node.discovered) return;
  if (context.node.kubelet || target_) recollection_.advance(context);
  if (context.once && !context.node.kubelet && !context.has_settled(checks::list)) {
    context.node.pods_settled = true;  // Other checks need not wait for what is unlikely to come.
    return;
  }
  if (!cadence_.begin(context, context.settings(checks::pods).period)) return;
  target_ = choose_target(context);
  if (target_) return probe(context, *target_);
  cadence_.finish();
  disconnect(context);
}

std::optional<ApiTarget> ApiCache::choose_target(const Context& context) const {
  const NodeView& node = context.node;
  // The service stays connected until it has removed the conditions that it set under an earlier policy.
  if (access_of(context.policy) == Access::off && (context.once || !recollection_.has_conditions()))
    return std::nullopt;
  // Pods without a kubelet: it has been stopped, and its kubeconfig may be in one of the usual places.
  const bool orphans =
      !node.kubelet && !no_kubeconfig_ && std::ranges::any_of(node.runtimes, [](const Runtime& runtime) {
        return !runtime.inventory.sandboxes.empty();
      });
  return find_api_target(context.policy, orphans ? Kubelet{} : node.kubelet);
}

void ApiCache::confirm() {
  if (!std::exchange(confirm_, true)) cadence_.hurry();
}

void ApiCache::probe(Context& context, const ApiTarget& target) {
  watching_ = !context.once;
  const ClusterProbe request{.target = target,
                             .pause_annotation = context.policy.text(pause_annotation_key),
                             .watch = watching_,
                             .confirm = confirm_,
                             .pods_version = pods_version_};
  const bool lists = request.confirm || !request.watch;
  context.ask(request, "", context.settings(checks::pods).timeout,
              [this, lists, started = context.now](Context& later, const Result<ClusterView>& view) {
                cadence_.finish();
                if (view.failed_with(ErrorKind::not_found) && !later.node.kubelet &&
                    later.policy.text(kubeconfig_key).empty()) {
                  no_kubeconfig_ = true;
                  watching_ = false;
                  target_.reset();
                  return disconnect(later);
                }
                if (lists) confirm_ = false;
                if (lists && view && view->pods_problem.empty()) {
                  confirmed_at_ = started;
                  statuses_ = view->statuses;
                }
                node_read_at_ = started;
                accept(later, view ? *view
                                   : ClusterView{.pods_problem = view.error().message,
                                                 .node_problem = view.error().message});
              });
}

void ApiCache::accept(Context& context, const ClusterView& view) {
  NodeView& node = context.node;
  const bool current = view.pods_problem.empty();
  if (current && !node.pods_current) {
    catch_up_from_ = context.now;
    if (attempted_) reconnected_at_ = context.now;
    if (attempted_) context.log(LogLevel::info, "The API server answers");
  } else if (!current && (node.pods_current || !attempted_) && !context.once) {
    context.log(LogLevel::notice, "Working without the API server: " + view.pods_problem);
  }
  attempted_ = node.pods_settled = true;
  node.pods_current = current;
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

  node_ = view.node_problem.empty() ? view.node : std::nullopt;
  if (node_) recollection_.see_pause(context, node_->pause);
  if (node_) recollection_.see_conditions(!find_our_conditions(*node_).empty());
  for (const NodeCondition& ready : view.readiness) recollection_.see_readiness(context, ready);
  recollection_.advance(context);
}

const PodStatus* ApiCache::find_status(const std::string& uid) const {
  const auto found = statuses_.find(uid);
  return found == statuses_.end() ? nullptr : &found->second;
}

void ApiCache::add_gaps(const Context& context, std::vector<Gap>& gaps) const {
  if (!target_ || !attempted_) return;
  const auto add = [&gaps](std::string_view what, const std::string& why) {
    gaps.push_back({"check-off", cat(what, ": ", why),
                    "check the API server and the credentials; the watchdog keeps trying"});
  };
  if (!context.node.pods_current) {
    add("stuck pods cannot be found without the API server", problem_);
  } else if (!node_) {
    add("the Node cannot be read, so no condition is set and no pause annotation is seen", node_problem_);
  } else {
    if (!write_problem.empty()) add("the node's conditions cannot be written", write_problem);
    for (Gap& gap : find_taken_conditions(context.policy, *node_)) gaps.push_back(std::move(gap));
  }
}

void ApiCache::disconnect(Context& context) {
  if (std::exchange(watching_, false))
    context.ask(StopWatching{}, "", 5s, [](Context&, const Result<Done>&) {});
  attempted_ = context.node.pods_settled = true;
  context.node.pods_current = false;
  context.node.pods.clear();
  context.node.paused_by.clear();
  deleted_pods_.clear();
  pods_version_ = 0;
  node_.reset();
  problem_ = access_of(context.policy) == Access::off ? "Access=off" : "the kubelet has no kubeconfig";
}

}  // namespace watchdog::cluster
