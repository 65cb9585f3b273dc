// Reduces a pod to what could make its start fail. A field that is not known to be harmless is such an
// option, so that a new field of Kubernetes makes us doubt the pod and not the node.
#include <algorithm>
#include <array>

#include "base/text.h"
#include "checks/starts/probes/probes.h"
#include "clients/kubernetes/api.h"
#include "clients/kubernetes/formats.h"
#include "clients/kubernetes/watch.h"
#include "kubelet/log.h"
#include "kubelet/quantity.h"

namespace watchdog::starts {
namespace {

using enum PodStage;

// Fields that no start fails on, or that are read one by one below. Each has a space on both sides.
constexpr std::string_view plain_pod_fields =
    " activeDeadlineSeconds affinity automountServiceAccountToken containers dnsPolicy enableServiceLinks"
    " ephemeralContainers hostAliases hostname imagePullSecrets initContainers nodeName nodeSelector"
    " preemptionPolicy priority priorityClassName readinessGates restartPolicy schedulerName securityContext"
    " serviceAccount serviceAccountName subdomain terminationGracePeriodSeconds tolerations"
    " topologySpreadConstraints volumes ";
constexpr std::string_view plain_container_fields =
    " args command env image imagePullPolicy lifecycle livenessProbe name ports readinessProbe resizePolicy"
    " resources restartPolicy securityContext startupProbe stdin stdinOnce terminationMessagePath"
    " terminationMessagePolicy tty volumeMounts ";
constexpr std::string_view plain_security_fields =
    " allowPrivilegeEscalation fsGroup fsGroupChangePolicy runAsGroup runAsNonRoot runAsUser "
    "supplementalGroups ";
constexpr std::string_view local_volumes = " configMap downwardAPI emptyDir hostPath name projected secret ";
// Annotations with these in their names speak to the runtime or to a network plugin.
constexpr std::array active_annotations{"cni",  "network", "bandwidth", "security", "cri",
                                        "kata", "vpc",     "ovn",       "ipam"};

class OptionReader {
 public:
  explicit OptionReader(std::vector<Option>& options) : options_(options) {}

  void add(PodStage from, PodStage to, std::string name, const Json& value) {
    options_.push_back({from, to, std::move(name), cat('=', std::hash<std::string>{}(value.dump()))});
  }

  void add_word(PodStage from, PodStage to, const Json& word) {
    if (word.type() == Json::Type::string) options_.push_back({from, to, "", shorten(word.text(), 200)});
  }

  void add_fields(PodStage from, const Json& object, std::string_view plain) {
    for (const std::string& key : object.keys()) {
      const Json& value = object[key];
      const bool is_default =
          value["type"].text() == "RuntimeDefault" || (is_unset(value) && key != "hostUsers");
      if (!contains(plain, cat(' ', key, ' ')) && !is_default) add(from, start, key, value);
    }
  }

  void add_container(const Json& container) {
    add_fields(config, container, plain_container_fields);
    add_fields(config, container["securityContext"], plain_security_fields);
    if (!container["command"].items().empty()) add_word(create, start, container["command"].items().front());
    add_word(create, start, container["terminationMessagePath"]);
    for (const Json& variable : container["env"].items()) {
      if (!variable["valueFrom"]["secretKeyRef"].is_null()) add_word(create, start, variable["name"]);
    }
    for (const Json& mount : container["volumeMounts"].items()) {
      add_word(config, start, mount["mountPath"]);
      add_fields(config, mount, " mountPath name readOnly ");
    }
    for (const Json& port : container["ports"].items()) {
      if (!is_unset(port["hostPort"])) add(sandbox, network, "hostPort", port["hostPort"]);
    }
    const Json& limits = container["resources"]["limits"];
    for (const std::string& key : limits.keys()) {
      const Json& limit = limits[key];
      const std::int64_t amount =
          parse_quantity(limit.text().empty() ? limit.dump() : limit.text(), key == "cpu" ? 3 : 0)
              .value_or(0);
      const bool usual = key == "memory" ? amount >= enough_memory
                         : key == "cpu"  ? amount >= 50 && amount <= 1'000'000
                                         : key == "ephemeral-storage";
      if (!usual) add(admission, start, "a limit on " + key, limit);
    }
  }

  // The names, keys and paths in a volume's source.
  void add_volume_words(const Json& source, int depth = 0) {
    for (const char* key : {"name", "secretName", "claimName", "key", "path"}) {
      if (depth > 0) add_word(volumes, volumes, source[key]);
    }
    for (const Json& part : source.items()) add_volume_words(part, depth + 1);
  }

 private:
  std::vector<Option>& options_;
};

void read_options(const Json& pod, Spec& spec) {
  OptionReader reader(spec.options);
  reader.add_fields(setup, pod["spec"], cat(plain_pod_fields, "hostNetwork "));
  reader.add_fields(sandbox, pod["spec"]["securityContext"], plain_security_fields);
  // containerd refuses a sandbox that has a group and no user.
  const Json& security = pod["spec"]["securityContext"];
  if (!security["runAsGroup"].is_null() && security["runAsUser"].is_null())
    reader.add(sandbox, start, "runAsGroup", {});
  reader.add_word(volumes, volumes, pod["spec"]["serviceAccountName"]);
  for (const char* kind : {"initContainers", "containers"}) {
    for (const Json& container : pod["spec"][kind].items()) reader.add_container(container);
  }
  for (const Json& volume : pod["spec"]["volumes"].items()) {
    reader.add_volume_words(volume);
    if (!volume["hostPath"].is_null()) reader.add(config, start, "hostPath", volume["hostPath"]);
    reader.add_fields(volumes, volume["emptyDir"], " sizeLimit ");
    for (const std::string& kind : volume.keys()) {
      if (contains(local_volumes, cat(' ', kind, ' '))) continue;
      spec.external_volumes = true;
      reader.add(volumes, volumes, cat(kind, std::hash<std::string>{}(volume[kind].dump())), {});
    }
  }
  const Json& annotations = pod["metadata"]["annotations"];
  for (const std::string& key : annotations.keys()) {
    const std::vector<std::string_view> words = split(key, "./-_");
    const auto is_in_key = [&words](const char* word) { return std::ranges::count(words, word) > 0; };
    if (std::ranges::any_of(active_annotations, is_in_key)) reader.add(sandbox, start, key, annotations[key]);
  }
}

const Json& find_named(const Json& list, std::string_view key, const std::string& name) {
  const auto found =
      std::ranges::find_if(list.items(), [&](const Json& item) { return item[key].text() == name; });
  return found == list.items().end() ? list[""] : *found;
}

}  // namespace

bool is_unset(const Json& value) {
  return !value.boolean() && value.real() == 0 && value.text().empty() &&
         std::ranges::all_of(value.items(), is_unset);
}

Scan parse_pod(const Json& pod, Duration clock_offset) {
  const auto time_of = [clock_offset](const Json& stamp) -> std::optional<Time> {
    const std::optional<WallTime> time = kubernetes::parse_timestamp(stamp.text());
    return time ? std::optional(Time{time->time_since_epoch() - clock_offset}) : std::nullopt;
  };
  const Json& metadata = pod["metadata"];
  const Json& status = pod["status"];
  // A mirror stands for a static pod, whose uid on the node is another.
  const Json& mirrored = metadata["annotations"]["kubernetes.io/config.mirror"];
  const std::string& uid = (mirrored.is_null() ? metadata["uid"] : mirrored).text();
  const std::string& space = metadata["namespace"].text();
  Scan scan;
  Spec& spec = scan.specs[uid];
  spec = {.name = cat(space.empty() ? "default" : space, '/', metadata["name"].text()),
          .bound_at = std::max(
              time_of(metadata["creationTimestamp"]),
              time_of(find_named(status["conditions"], "type", "PodScheduled")["lastTransitionTime"])),
          .running = status["phase"].text() == "Running",
          .finished = status["phase"].text() == "Succeeded" || status["phase"].text() == "Failed",
          .host_network = pod["spec"]["hostNetwork"].boolean()};
  for (const Json& owner : metadata["ownerReferences"].items()) {
    if (mirrored.is_null()) spec.owner = owner["uid"].text();
  }
  read_options(pod, spec);

  const auto add_error = [&](PodStage stage, const std::string& container, const std::string& reason,
                             const Json& message, std::optional<Time> time) {
    if (time)
      scan.errors.push_back(
          {spec.name, uid, stage, container, reason, shorten_error(message.text()), *time, *time});
  };
  if (spec.finished && status["conditions"].items().empty() && !status["reason"].text().empty())
    add_error(admission, "", status["reason"].text(), status["message"], spec.bound_at);
  for (const std::string_view kind : {"initContainer", "container"}) {
    for (const Json& container : pod["spec"][cat(kind, 's')].items()) {
      const std::string& name = container["name"].text();
      const Json& state = find_named(status[cat(kind, "Statuses")], "name", name);
      const Json& waiting = state["state"]["waiting"];
      const Json& ended = state["state"]["terminated"];
      const bool runs = !state["state"]["running"].is_null();
      const bool plain_init = kind == "initContainer" && container["restartPolicy"].text() != "Always";
      const std::string& policy = pod["spec"]["restartPolicy"].text();
      const bool finished =
          !ended.is_null() &&
          (policy == "Never" || (ended["exitCode"].integer() == 0 && (plain_init || policy == "OnFailure")));
      const bool has_hook = !container["lifecycle"]["postStart"].is_null();
      spec.containers.push_back({name, shorten(container["image"].text(), 200), plain_init, finished,
                                 has_hook && waiting["reason"].text() == "ContainerCreating"});
      if (const std::string& id = state["imageID"].text(); contains(id, "@"))
        spec.containers.back().pulled_as = shorten(id, 200);
      spec.running = spec.running && (runs || (plain_init && finished));

      const std::optional<PodStage> stage = stage_of_reason(waiting["reason"].text());
      if (stage && *stage < start)
        add_error(*stage, name, waiting["reason"].text(), waiting["message"], boot_time_now());
      const Json& last = ended.is_null() ? state["lastState"]["terminated"] : ended;
      // The stamp is rounded down, and must not come out earlier than the container's creation.
      if (const auto at = time_of(last["finishedAt"]); at && last["reason"].text() == "StartError")
        add_error(start, name, "RunContainerError", last["message"], std::min(*at + 1s, boot_time_now()));
    }
  }
  return scan;
}

Result<Scan> list_specs(const SpecList& request, Deadline deadline) {
  const Result<ApiTarget> target = kubernetes::resolve(request.target);
  if (!target) return target.error();
  // The kubelet of this node wrote the times that matter most, so they are read by this node's clock.
  const Duration offset = wall_time_now().time_since_epoch() - boot_time_now().time_since_epoch();
  kubernetes::Watch pods(
      {target->kubeconfig,
       "/api/v1/pods?fieldSelector=spec.nodeName%3D" + kubernetes::escape_url(target->node_name), false,
       [offset](const Json& pod) { return wire::encode(parse_pod(pod, offset)); }});
  const bool listed = pods.list(deadline.at_most(deadline.left() * 9 / 10));
  const kubernetes::Watch::Snapshot snapshot = pods.snapshot(0);
  if (!listed || !snapshot.objects) return Error{ErrorKind::failed, snapshot.problem};
  Scan all;
  for (const auto& [uid, bytes] : *snapshot.objects) {
    Scan one = wire::decode<Scan>(bytes).value_or({});
    all.specs.merge(one.specs);
    all.errors.insert(all.errors.end(), one.errors.begin(), one.errors.end());
  }
  for (auto& [uid, spec] : all.specs) {
    if (spec.bound_at) *spec.bound_at += offset - snapshot.clock_offset;
  }
  return all;
}

}  // namespace watchdog::starts
