#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "checks/starts/keys.h"
#include "checks/starts/monitor.h"
#include "checks/starts/reasons.h"

namespace watchdog::starts {
namespace {

// The kubelet gives a static pod a hash for its uid.
bool is_static(std::string_view uid) {
  return !contains(uid, "-");
}

// Network plugins such as Calico's and Cilium's ask the API server about each pod.
bool plugin_waits_for_server(const Start& start) {
  const std::string text =
      start.error && start.stage == PodStage::network ? lower_case(start.error->text) : "";
  return std::ranges::any_of(std::array{"https://", "dial tcp", "timeout", "timed out", "deadline"},
                             [&text](const char* sign) { return contains(text, sign); });
}

class PodMonitor : public Monitor {
 public:
  PodMonitor() : Monitor("pod") {}

 private:
  // What we have seen of a pod ourselves.
  struct History {
    Time first_seen;
    std::optional<Time> waiting_since;
    bool unwanted = false;
    std::map<std::string, std::string> has_run;  // The image of each container, by its name.
  };

  void probe(Context& context, const Runtime& runtime) override {
    const NodeView& node = context.node;
    if (!node.kubelet || !node.pods_settled) return;
    if (node.api.target && !node.pods_current) api_away_at_ = context.now;
    if (runtime.network_problem && !runtime.network_problem->empty()) network_down_at_ = context.now;
    if (runtime.listed_at != listed_at_) see_successes(context, runtime);
    if (node.kubelet->process.pid == 0 || probing() || !scan_.due(context, period(context))) return;

    const KubeletSettings& settings = node.kubelet->settings;
    PodScan request{settings.root_dir,
                    settings.static_pod_path,
                    node.kubelet->unit,
                    {node.kubelet->process.pid, runtime.process.pid},
                    errors_since(context)};
    for (const Container& container : runtime.inventory.containers) {
      if (container.state == ContainerState::running) request.skip.insert(container.pod_uid);
    }
    for (const Start& start : starts()) request.skip.erase(start.id);
    scan_.start(context, request, context.settings(checks::starts).timeout,
                [this, began = context.now](Context& later, Result<Scan>& scan) {
                  problem_ = scan_.error();
                  if (!scan) return;
                  accept(later, *scan, began);
                  folders_ = std::exchange(scan->folders, {});
                  manifests_ = std::exchange(scan->specs, {});
                  evaluate(later, true);
                });
  }

  bool probing() const override { return scan_.running() || list_.running() || leases_.running(); }

  // A start that took long succeeded when we first saw it running, and not when it was created.
  void see_successes(const Context& context, const Runtime& runtime) {
    const bool first = !std::exchange(listed_at_, runtime.listed_at);
    std::vector<std::size_t> up;
    const auto see = [&](const std::string& id, WallTime created, Time& latest) {
      if (std::ranges::binary_search(up_, up.emplace_back(std::hash<std::string>{}(id)))) return false;
      latest = std::max(latest, first ? context.now - std::max(context.wall - created, 0us) : context.now);
      return true;
    };
    for (const Sandbox& sandbox : runtime.inventory.sandboxes) {
      if (sandbox.ready) see(sandbox.id, sandbox.created, sandbox_started_);
    }
    for (const Container& container : runtime.inventory.containers) {
      if (container.state == ContainerState::running &&
          see(container.id, container.created, container_started_))
        history_of(context, container.pod_uid).has_run[container.name] = container.image;
    }
    std::ranges::sort(up);
    up_ = std::move(up);
  }

  History& history_of(const Context& context, const std::string& uid) {
    return history_.try_emplace(uid, History{context.now}).first->second;
  }

  std::map<std::string, PodFacts> gather(const NodeView& node, const Runtime& runtime) {
    std::map<std::string, PodFacts> pods;
    for (const auto& [uid, folders] : folders_) pods[uid] = {.name = folders.pod, .folders = &folders};
    for (const Sandbox& sandbox : runtime.inventory.sandboxes) {
      PodFacts& pod = pods[sandbox.pod_uid];
      pod.name = sandbox.pod;
      pod.sandbox_ready = pod.sandbox_ready || sandbox.ready;
    }
    for (const Container& container : runtime.inventory.containers) {
      const Container*& latest = pods[container.pod_uid].containers[container.name];
      if (latest == nullptr || latest->created < container.created) latest = &container;
    }
    for (const auto& [uid, pod] : node.pods) pods[uid].name = pod.name;
    for (const auto& [key, error] : errors_) {
      PodFacts& pod = pods[error.uid];
      pod.errors.push_back(&error);
      if (pod.name.empty()) pod.name = error.pod;
    }
    pods.erase("");
    for (auto& [uid, pod] : pods) {
      if (const Spec* manifest = find_manifest(node, uid, pod.name)) specs_.try_emplace(uid, *manifest);
      if (const auto spec = specs_.find(uid); spec != specs_.end()) pod.spec = &spec->second;
      pod.listed = node.pods_current && node.pods.contains(uid);
      if (pod.name.empty()) pod.name = uid;
    }
    const auto is_gone = [&pods](const auto& entry) { return !pods.contains(entry.first); };
    std::erase_if(history_, is_gone);
    std::erase_if(specs_, is_gone);
    return pods;
  }

  // The kubelet appends the node's name to the one in the manifest.
  const Spec* find_manifest(const NodeView& node, const std::string& uid, const std::string& name) const {
    for (const auto& [stem, spec] : manifests_) {
      if (is_static(uid) && node.kubelet && name == cat(stem, '-', node.kubelet->settings.node_name))
        return &spec;
    }
    return nullptr;
  }

  // A pod that was deleted stays so while the API server is away.
  bool is_unwanted(const Context& context, const std::string& uid) {
    const NodeView& node = context.node;
    bool& unwanted = history_of(context, uid).unwanted;
    if (const auto pod = node.pods.find(uid); pod != node.pods.end()) {
      unwanted = pod->second.deleted_at.has_value();
    } else if (node.pods_current) {
      unwanted = !is_static(uid);
    }
    return unwanted;
  }

  // A job may have come and gone between two lists. A start that failed leaves an exited container too.
  void see_finished(const PodFacts& pod, WallTime boot, Time scanned) {
    if (std::ranges::count(pod.errors, PodStage::start, &PodError::stage) > 0) return;
    for (const auto& [name, container] : pod.containers) {
      const Time created{container->created - boot};
      if (container->state != ContainerState::exited || created > scanned - 5s) continue;
      // Where the journal tells nothing, the next list of the pods still may.
      if (pod.errors.empty() && pod.sandbox_ready && pod.listed && created > specs_at_) continue;
      container_started_ = std::max(container_started_, created);
      if (pod.spec != nullptr)
        sandbox_started_ = std::max(sandbox_started_, pod.spec->bound_at.value_or(Time{}));
    }
  }

  void add_history(const Context& context, const Runtime& runtime, const PodFacts& pod, Start& start) {
    History& history = history_of(context, start.id);
    history.waiting_since = history.waiting_since.value_or(context.now);
    if (start.since == Time{}) start.since = *history.waiting_since;
    start.has_run =
        start.container.empty() ? !history.has_run.empty() : history.has_run.contains(start.container);
    // A tag may have moved, so the id of the image decides where there is one.
    const auto own = pod.containers.find(start.container);
    const std::string id = own == pod.containers.end() ? "" : own->second->image;
    if (!id.empty() && start.stage == PodStage::start) {
      if (start.image.empty()) start.image = id;
      start.image_works = (start.has_run && history.has_run[start.container] == id) ||
                          std::ranges::any_of(runtime.inventory.containers, [&id](const Container& other) {
                            return other.image == id && other.state == ContainerState::running;
                          });
      return;
    }
    start.image_works =
        start.has_run || std::ranges::any_of(specs_, [&start](const auto& other) {
          return other.second.running &&
                 std::ranges::count(other.second.containers, start.image, &ContainerSpec::image) > 0;
        });
  }

  // Waits that come from the state of the cluster, or from a node that is still joining it.
  void excuse(const Context& context, bool agent_is_starting, Start& start) const {
    const bool no_network = start.error && start.error->reason == "NetworkNotReady";
    const bool network_is_broken = std::ranges::any_of(context.previous.findings, [](const Finding& finding) {
      return finding.reason.name == "NetworkNotReady" && finding.severity == Severity::critical;
    });
    const bool needs_network = start.stage == PodStage::network || start.stage == PodStage::admission;
    const bool reads_objects = start.stage == PodStage::admission || start.stage == PodStage::volumes ||
                               start.stage == PodStage::config;
    const bool needs_api = (!is_static(start.id) && reads_objects) || plugin_waits_for_server(start);
    const Time last = start.error ? start.error->last : context.now - 1s;
    if (needs_api && last <= api_away_at_) {
      start.own_fault = "the API server is away";
    } else if (!start.error && start.has_run && list_.error()) {
      start.own_fault = "it may have finished, and the API server does not say";
    } else if (needs_network && !network_is_broken &&
               (no_network || agent_is_starting || last <= network_down_at_)) {
      start.own_fault = "the node's network is not ready yet";
    }
    if (!start.own_fault.empty()) return;
    if (needs_api) start.since = std::max(start.since, api_away_at_);
    if (needs_network && !network_is_broken) start.since = std::max(start.since, network_down_at_);
  }

  void evaluate(Context& context, bool may_list) {
    const Runtime* runtime = kubelet_runtime(context.node);
    if (runtime == nullptr || !context.node.kubelet) return;
    const WallTime boot = context.wall - context.now.time_since_epoch();
    const std::map<std::string, PodFacts> pods = gather(context.node, *runtime);
    std::vector<Start> found;
    bool agent_is_starting = false;
    for (const auto& [uid, pod] : pods) {
      see_finished(pod, boot, scan_.started_at().value_or(context.now));
      std::optional<Start> start = find_start(pod, context.now, boot);
      if (is_unwanted(context, uid) || !start) {
        history_of(context, uid).waiting_since.reset();
        continue;
      }
      start->id = uid;
      start->name = pod.name;
      add_history(context, *runtime, pod, *start);
      // Until a network agent's image has arrived, other pods get no network.
      agent_is_starting = agent_is_starting || (pod.spec != nullptr && pod.spec->host_network &&
                                                start->stage == PodStage::image && !start->error);
      found.push_back(std::move(*start));
    }
    if (may_list && needs_specs(context, found)) return list_specs(context);
    for (Start& start : found) excuse(context, agent_is_starting, start);
    judge(context, std::move(found), {context.node.kubelet->settings.root_dir, runtime->root_dir});
    scan_leases(context);
  }

  // Whole pods are large, so they are listed only for a start that takes long, or a pod that was never
  // listed.
  bool needs_specs(const Context& context, const std::vector<Start>& found) {
    if (!context.node.pods_current || !context.node.api.target) return false;
    const Duration after = context.policy.duration(failing_after_key);
    const Duration stuck_after = context.policy.duration(stuck_after_key);
    const Duration age = context.now - list_.started_at().value_or(context.now - forever);
    if (age < after / 4) return false;
    if (!found.empty() && age >= (fault_.empty() ? stuck_after : after / 2)) return true;
    for (const Start& start : found) {
      const bool unlisted = history_of(context, start.id).waiting_since > specs_at_;
      if ((unlisted && context.now - start.since >= after / 8) ||
          (start.stage == PodStage::hook && !start.error))
        return true;
    }
    return std::ranges::any_of(context.node.pods, [&](const auto& pod) {
      return !specs_.contains(pod.first) &&
             context.now - history_of(context, pod.first).first_seen >= context.confirmation(stuck_after);
    });
  }

  void list_specs(Context& context) {
    list_.start(context, {context.node.api.target.value_or(ApiTarget{})},
                context.settings(checks::starts).timeout,
                [this, began = context.now](Context& later, Result<Scan>& list) {
                  if (list) {
                    specs_at_ = began;
                    specs_ = std::exchange(list->specs, {});
                    remember(later, std::exchange(list->errors, {}));
                  } else {
                    api_away_at_ = later.now;
                  }
                  evaluate(later, false);
                });
  }

  bool lacks_network() const { return !fault_.empty() && fault_.front().stage == PodStage::network; }

  void scan_leases(Context& context) {
    if (!lacks_network()) return;
    LeaseScan request{.before = fault_.front().since};
    for (const Runtime& runtime : context.node.runtimes) {
      for (const Sandbox& sandbox : runtime.inventory.sandboxes) request.sandboxes.insert(sandbox.id);
    }
    leases_.start(context, request, context.settings(checks::starts).timeout);
  }

  void explain(Finding& finding) const override {
    const Leases leases = leases_.reply().value_or(Leases{});
    if (!lacks_network() || leases.leaked == 0) return;
    const bool to_blame = contains(lower_case(finding.cause), "address") && finding.cause_subject.empty();
    const std::string fact =
        cat(leases.leaked, " of the ", count_of(leases.total, "lease"), " in ", leases.folder,
            leases.leaked == 1 ? " belongs" : " belong", " to no sandbox");
    if (!to_blame) return finding.evidence.push_back(fact);
    finding.cause += "; " + fact;
    finding.path = leases.folder;
    finding.remedy =
        cat("delete each file in ", leases.folder, " whose first line is not in `crictl pods -q`");
  }

  Probe<PodScan> scan_;
  Probe<SpecList> list_;
  Probe<LeaseScan> leases_;
  std::map<std::string, PodFolders> folders_;
  std::map<std::string, Spec> manifests_;  // By "namespace/name".
  std::map<std::string, History> history_;
  std::optional<Time> listed_at_;
  std::vector<std::size_t> up_;  // Hashes of the ids of the ready sandboxes and running containers, sorted.
  Time specs_at_{};
  Time api_away_at_{};
  Time network_down_at_{};
};

}  // namespace

std::unique_ptr<Monitor> make_pod_monitor() {
  return std::make_unique<PodMonitor>();
}

}  // namespace watchdog::starts
