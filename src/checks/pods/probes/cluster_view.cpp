#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "checks/pods/probes/probes.h"
#include "clients/kubernetes/api.h"
#include "clients/kubernetes/formats.h"
#include "clients/kubernetes/watch.h"
#include "policy/time_span.h"

namespace watchdog::pods {
namespace {

using kubernetes::parse_timestamp;
using kubernetes::Watch;

// Each pod that comes and goes makes about eight events, and the copy is read only every 5 s.
constexpr Duration pod_batch_window = 2s;

// The server's time is kept as it is, and moved onto our clock in each probe.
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

std::string key_of(const ClusterProbe& request) {
  const ApiTarget& target = request.target;
  return join(
      {target.kubeconfig, target.node_name, target.name_is_fixed ? "fixed" : "", request.pause_annotation},
      "\n");
}

struct Watches {
  std::string key;
  std::shared_ptr<Watch> pods;
  std::shared_ptr<Watch> node;
  std::shared_ptr<ReadinessLog> readiness;
  kubernetes::Collection statuses;
};

WallTime time_of(const Json& stamp) {
  return parse_timestamp(stamp.text()).value_or(WallTime{});
}

Json find_status(const Json& statuses, const std::string& name) {
  for (const Json& status : statuses.items()) {
    if (status["name"].text() == name) return status;
  }
  return {};
}

bool is_restarted(std::string_view policy, const Json& terminated) {
  return policy == "Always" || (policy == "OnFailure" && terminated["exitCode"].integer() != 0);
}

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
  const std::string pods = pods_of_node(target->node_name);
  return Watches{
      key_of(request),
      std::make_shared<Watch>(
          kubernetes::Collection{target->kubeconfig, pods, true, reduce_pod, pod_batch_window}),
      std::make_shared<Watch>(kubernetes::Collection{
          target->kubeconfig, "/api/v1/nodes?fieldSelector=metadata.name%3D" + name, false, reduce_node}),
      readiness,
      {target->kubeconfig, pods, false, reduce_status}};
}

// The watches that outlive a job, or none if `request` is null. Those for another request are stopped.
Result<Watches> keep_watching(const ClusterProbe* request) {
  static std::mutex mutex;
  static std::optional<Watches> running;
  const std::lock_guard lock(mutex);
  if (running && request != nullptr && running->key == key_of(*request)) return *running;
  if (const std::optional<Watches> old = std::exchange(running, std::nullopt)) {
    old->pods->stop();
    old->node->stop();
  }
  if (request == nullptr) return Watches{};
  auto watches = make_watches(*request);
  if (!watches) return watches;
  watches->pods->start();
  watches->node->start();
  running = *watches;
  return watches;
}

std::optional<Pause> parse_pause(const Json& annotation) {
  constexpr std::array refusals{"false", "no", "off", "0"};
  const std::string_view value = trim(annotation.text());
  if (annotation.is_null() || std::ranges::count(refusals, lower_case(value)) > 0) return std::nullopt;
  return read_pause(value);
}

}  // namespace

std::string pods_of_node(std::string_view node_name) {
  return "/api/v1/pods?fieldSelector=spec.nodeName%3D" + kubernetes::escape_url(node_name);
}

PodStatus parse_pod_status(const Json& pod) {
  const std::string& phase = pod["status"]["phase"].text();
  const std::int64_t seconds = pod["metadata"]["deletionGracePeriodSeconds"].integer();
  PodStatus parsed{.grace = std::chrono::seconds(std::clamp<std::int64_t>(seconds, 0, INT32_MAX)),
                   .terminal = phase == "Succeeded" || phase == "Failed"};
  parsed.stopping = parsed.terminal;
  const WallTime deleted = time_of(pod["metadata"]["deletionTimestamp"]) - parsed.grace;
  for (const Json& condition : pod["status"]["conditions"].items())
    parsed.changed = std::max(parsed.changed, time_of(condition["lastTransitionTime"]));

  for (const std::string_view kind : {"initContainer", "container", "ephemeralContainer"}) {
    for (const Json& spec : pod["spec"][cat(kind, 's')].items()) {
      const Json status = find_status(pod["status"][cat(kind, "Statuses")], spec["name"].text());
      const Json& running = status["state"]["running"];
      const Json& terminated = status["state"]["terminated"];
      std::string policy = spec["restartPolicy"].text();
      const bool plain_init = kind == "initContainer" && policy != "Always";
      if (policy.empty() && kind != "ephemeralContainer") policy = pod["spec"]["restartPolicy"].text();
      if (plain_init && policy == "Always") policy = "OnFailure";
      parsed.containers.push_back(
          {.name = spec["name"].text(),
           .image = shorten(spec["image"].text(), 200),
           .pull_policy = spec["imagePullPolicy"].text(),
           .id = std::string(base_name(status["containerID"].text())),
           .has_post_start = !spec["lifecycle"]["postStart"].is_null(),
           .has_pre_stop = !spec["lifecycle"]["preStop"].is_null(),
           .blocks_later_ones = plain_init,
           .waiting = running.is_null() && terminated.is_null(),
           .crash_looping = status["state"]["waiting"]["reason"].text() == "CrashLoopBackOff",
           .finished = !terminated.is_null() && !is_restarted(policy, terminated)});
      const WallTime ended = time_of(terminated["finishedAt"]);
      parsed.stopping = parsed.stopping || ended > deleted;
      parsed.changed = std::max({parsed.changed, ended, time_of(running["startedAt"])});
    }
  }
  return parsed;
}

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
                               time_of(condition["lastTransitionTime"])});
  }
  return node;
}

Result<ClusterView> view_cluster(const ClusterProbe& request, Deadline job_deadline) {
  const Deadline deadline(job_deadline.left() * 9 / 10);
  kubernetes::use_environment_of(request.target.kubelet);  // Running watches do not resolve it again.
  const auto watches = request.watch ? keep_watching(&request) : make_watches(request);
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
  std::ignore = keep_watching(nullptr);
  return Done{};
}

}  // namespace watchdog::pods
