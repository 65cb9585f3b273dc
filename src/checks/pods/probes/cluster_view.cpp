#include <algorithm>
#include <array>

#include "base/text.h"
#include "checks/pods/probes/probes.h"
#include "clients/kubernetes/api.h"
#include "clients/kubernetes/credential_plugin.h"
#include "clients/kubernetes/formats.h"
#include "clients/kubernetes/watch.h"
#include "policy/time_span.h"

namespace watchdog::pods {
namespace {

using kubernetes::parse_timestamp;
using kubernetes::Watch;

// The server's time is kept as it is, and moved onto our clock at each look.
struct StoredPod {
  ApiPod pod;
  std::optional<WallTime> deletion;
};

std::string reduce_pod(const Json& object) {
  const Json& metadata = object["metadata"];
  // A mirror only stands for a static pod, whose uid on the node is another.
  if (!metadata["annotations"]["kubernetes.io/config.mirror"].is_null()) return {};
  StoredPod stored{.pod = {.uid = metadata["uid"].text(),
                           .name = cat(metadata["namespace"].text(), '/', metadata["name"].text())},
                   .deletion = parse_timestamp(metadata["deletionTimestamp"].text())};
  if (stored.deletion) {
    stored.pod.released = metadata["deletionGracePeriodSeconds"].integer() == 0;
    for (const Json& finalizer : metadata["finalizers"].items())
      stored.pod.finalizers.push_back(finalizer.text());
  }
  return wire::encode(stored);
}

std::vector<ApiPod> restore_pods(const Watch::Objects& objects, Duration clock_offset) {
  std::vector<ApiPod> pods;
  for (const auto& [uid, bytes] : objects) {
    StoredPod stored = wire::decode<StoredPod>(bytes).value_or({});
    if (stored.deletion) stored.pod.deleted_at = Time{stored.deletion->time_since_epoch() - clock_offset};
    pods.push_back(std::move(stored.pod));
  }
  return pods;
}

// Keeps each value of Ready, since the node may flap between two probes.
class ReadinessLog {
 public:
  void add(const ApiNode& node) {
    const auto ready = std::ranges::find(node.conditions, "Ready", &NodeCondition::type);
    const std::lock_guard lock(mutex_);
    if (ready != node.conditions.end() && values_.size() < limit) values_.push_back(*ready);
  }

  std::vector<NodeCondition> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(values_, {});
  }

 private:
  static constexpr std::size_t limit = 64;

  std::mutex mutex_;
  std::vector<NodeCondition> values_;
};

struct Watches {
  ApiTarget target;
  std::string pause_annotation;
  std::shared_ptr<Watch> pods;
  std::shared_ptr<Watch> node;
  std::shared_ptr<ReadinessLog> readiness;
  kubernetes::Collection statuses;
};

std::string reduce_status(const Json& pod) {
  return pod["metadata"]["deletionTimestamp"].is_null() ? "" : wire::encode(parse_pod_status(pod));
}

// Whole pods are large, so they are not watched, and are listed only while one is past its grace period.
void add_statuses(const kubernetes::Collection& collection, ClusterView& view, Deadline deadline) {
  const auto is_overdue = [](const ApiPod& pod) {
    return pod.deleted_at && *pod.deleted_at < boot_time_now();
  };
  if (!view.pods_problem.empty() || !view.pods || std::ranges::none_of(*view.pods, is_overdue)) return;
  Watch whole_pods(collection);
  whole_pods.list(deadline);
  const Watch::Snapshot listed = whole_pods.snapshot(0);
  view.pods_problem = listed.problem;
  for (const auto& [uid, bytes] : listed.objects.value_or(Watch::Objects{}))
    view.statuses[uid] = wire::decode<PodStatus>(bytes).value_or({});
}

Result<Watches> make_watches(const ClusterProbe& request) {
  const auto target = kubernetes::resolve(request.target);
  if (!target) return target.error();
  const std::string name = kubernetes::escape_url(target->node_name);
  const auto readiness = std::make_shared<ReadinessLog>();
  const auto reduce_node = [readiness, annotation = request.pause_annotation](const Json& object) {
    const ApiNode node = parse_node(object, annotation);
    readiness->add(node);
    return wire::encode(node);
  };
  const std::string pods = "/api/v1/pods?fieldSelector=spec.nodeName%3D" + name;
  return Watches{
      request.target,
      request.pause_annotation,
      std::make_shared<Watch>(kubernetes::Collection{target->kubeconfig, pods, true, reduce_pod}),
      std::make_shared<Watch>(kubernetes::Collection{
          target->kubeconfig, "/api/v1/nodes?fieldSelector=metadata.name%3D" + name, false, reduce_node}),
      readiness,
      {target->kubeconfig, pods, false, reduce_status}};
}

class RunningWatches {
 public:
  Result<Watches> get(const ClusterProbe& request) {
    const std::lock_guard lock(mutex_);
    if (watches_ && watches_->target.kubeconfig == request.target.kubeconfig &&
        watches_->target.node_name == request.target.node_name &&
        watches_->target.name_is_fixed == request.target.name_is_fixed &&
        watches_->pause_annotation == request.pause_annotation) {
      return *watches_;
    }
    end();
    auto watches = make_watches(request);
    if (!watches) return watches;
    watches->pods->start();
    watches->node->start();
    watches_ = *watches;
    return watches;
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    end();
  }

 private:
  void end() {
    if (!watches_) return;
    watches_->pods->stop();
    watches_->node->stop();
    watches_.reset();
  }

  std::mutex mutex_;
  std::optional<Watches> watches_;
};

RunningWatches& running() {
  static RunningWatches instance;
  return instance;
}

std::optional<Pause> parse_pause(const Json& annotation) {
  constexpr std::array refusals{"false", "no", "off", "0"};
  const std::string_view value = trim(annotation.text());
  if (annotation.is_null() || std::ranges::count(refusals, lower_case(value)) > 0) return std::nullopt;
  return read_pause(value);
}

}  // namespace

Pause read_pause(std::string_view value) {
  Pause pause{shorten(value, 200), parse_timestamp(value)};
  // A bare number, such as 1, means yes and not seconds.
  const bool has_unit = value.find_first_not_of("0123456789. ") != std::string_view::npos;
  const Result<Duration> span = parse_time_span(value);
  if (has_unit && span && *span < forever) pause.length = *span;
  return pause;
}

ApiNode parse_node(const Json& object, std::string_view pause_annotation) {
  ApiNode node{.pause = parse_pause(object["metadata"]["annotations"][pause_annotation]),
               .version = object["metadata"]["resourceVersion"].text()};
  for (const Json& condition : object["status"]["conditions"].items()) {
    node.conditions.push_back({condition["type"].text(), condition["status"].text(),
                               condition["reason"].text(), shorten(condition["message"].text(), 1000),
                               parse_timestamp(condition["lastTransitionTime"].text()).value_or(WallTime{})});
  }
  return node;
}

Result<ClusterView> view_cluster(const ClusterProbe& request, Deadline job_deadline) {
  const Deadline deadline(job_deadline.left() * 9 / 10);
  kubernetes::use_environment_of(request.target.kubelet);
  const auto watches = request.watch ? running().get(request) : make_watches(request);
  if (!watches) return watches.error();
  if (request.watch) {
    watches->pods->wait_for_first_list(deadline);
    watches->node->wait_for_first_list(deadline);
    if (request.confirm) watches->pods->list(deadline);
    watches->pods->list_if_silent(deadline);
    watches->node->list_if_silent(deadline);
  } else if (watches->pods->list(deadline)) {
    watches->node->list(deadline);
  }

  const Watch::Snapshot pods = watches->pods->snapshot(request.pods_version);
  const Watch::Snapshot nodes = watches->node->snapshot(0);
  ClusterView view{.pods_problem = pods.problem,
                   .node_problem = nodes.problem,
                   .pods_version = pods.version,
                   .readiness = watches->readiness->take()};
  if (pods.objects) view.pods = restore_pods(*pods.objects, pods.clock_offset);
  if (nodes.objects && !nodes.objects->empty()) {
    view.node = wire::decode<ApiNode>(nodes.objects->begin()->second).value_or({});
  } else if (view.pods_problem.empty() && view.node_problem.empty()) {
    // Under a wrong name the list is empty, and every pod here would look deleted.
    view.pods_problem = view.node_problem =
        "this node is not registered; if it is, set NodeName= in [Kubernetes]";
  } else if (view.pods_problem.empty() &&
             watches->pods->snapshot(0).objects.value_or(Watch::Objects{}).empty()) {
    // Neither a pod nor the Node shows that the name is right.
    view.pods_problem = "no pod is listed, and the node cannot be read: " + view.node_problem;
  }
  if (request.confirm || !request.watch) add_statuses(watches->statuses, view, deadline);
  return view;
}

Result<Done> stop_watching(const StopWatching&, Deadline) {
  running().stop();
  return Done{};
}

}  // namespace watchdog::pods
