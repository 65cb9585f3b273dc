#pragma once

#include <gmock/gmock.h>

#include <algorithm>

#include "../sim/simulation.h"
#include "base/text.h"
#include "checks/kubelet/healthz.h"
#include "checks/kubelet/pleg.h"
#include "checks/list/reasons.h"
#include "checks/list/unit.h"
#include "checks/mounts/reasons.h"
#include "checks/pods/requests.h"
#include "checks/resources/reasons.h"
#include "checks/tasks/reasons.h"
#include "engine/repairs.h"
#include "outputs/kubernetes/reporters.h"

namespace watchdog::pods {

using namespace kubelet;
using namespace kubernetes;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

// Stands in for discovery and for the checks of the other modules.
class Neighbours : public Check {
 public:
  static inline std::vector<Finding> findings;
  static inline NodeView view;

  CheckInfo info() const override { return checks::list; }
  void advance(Context& context) override {
    context.node.discovered = true;
    context.node.kubelet = view.kubelet;
    context.node.runtimes = view.runtimes;
    context.node.shortages = view.shortages;
  }
  void report(const Context&, Report& report) const override {
    for (const CheckInfo& check : {checks::list, checks::tasks, checks::mounts, checks::resources}) {
      report.checks.push_back({.check = check, .verdict = Verdict::healthy});
    }
    report.findings.insert(report.findings.end(), findings.begin(), findings.end());
  }
  bool settled(const Context&) const override { return true; }

  static void add(Modules& modules) { modules.checks.push_back(std::make_unique<Neighbours>()); }
};

// A healthy Kubernetes node, with an API server and a kubelet that a test can break.
struct Cluster : Simulation {
  explicit Cluster(const std::string& policy = "", bool once = false)
      : Simulation({Neighbours::add, add_pods_module, add_kubelet_module, add_kubernetes_module}, policy,
                   once) {
    findings.clear();
    view = {};
    view.kubelet = Kubelet{.process = {100, 1}, .unit = "kubelet.service", .arguments = {"--kubeconfig=/k"}};
    view.kubelet->settings.kubeconfig = "/k";
    view.runtimes = {{.name = "containerd", .unit = "containerd.service", .health = Health::answering},
                     {.name = "docker", .endpoint = {RuntimeKind::docker}, .health = Health::answering}};
    serve_api();
    serve_kubelet();
    on<PodFoldersProbe>([this](const auto&) -> Result<PodFoldersProbe::Reply> { return folders; });
    on<BlockedProcessProbe>([this](const auto&) -> Result<BlockedProcessProbe::Reply> { return blocked; });
    on<LoadMemory>([this](const auto&) -> Result<Memory> { return memory; });
    on<SaveMemory>([this](const SaveMemory& request) -> Result<Done> {
      memory = request.memory;
      return Done{};
    });
  }

  ApiPod& delete_pod(const std::string& name, Duration grace = 0s) {
    return pods.emplace_back(
        ApiPod{.uid = "uid-" + name, .name = "default/" + name, .deleted_at = now() + grace});
  }

  Finding& raise(const Reason& reason, const std::string& pod = "") {
    Finding finding =
        make_finding(reason, cat("other/", name_of(reason), pod), cat(name_of(reason), " is why"), "mend it");
    finding.pod_uid = pod.empty() ? "" : "uid-" + pod;
    finding.pid = 4242;
    finding.since = now();
    return findings.emplace_back(finding);
  }

  void freeze_runtime() {
    view.runtimes[0].health = Health::failing;
    raise(reasons::RuntimeUnresponsive).runtime = "containerd";
  }

  void thaw_runtime() {
    view.runtimes[0].health = Health::answering;
    findings.clear();
  }

  void set_ready(const std::string& status, const std::string& message = "") {
    api_node.conditions[0] = {"Ready", status, "", message, wall()};
  }

  std::vector<Finding> found(const Reason& reason) const {
    std::vector<Finding> matching = report().findings;
    std::erase_if(matching, [reason](const Finding& finding) { return finding.reason != reason; });
    return matching;
  }

  CheckStatus status(const CheckInfo& check) const {
    const auto match = std::ranges::find(report().checks, check, &CheckStatus::check);
    return match == report().checks.end() ? CheckStatus{} : *match;
  }

  bool escalated(const Reason& reason) const {
    return std::ranges::any_of(incidents(), [reason](const Incident& incident) {
      return incident.diagnosis.reason == reason && incident.escalated;
    });
  }

  NodeCondition whole_condition(const std::string& type) const {
    const auto match = std::ranges::find(api_node.conditions, type, &NodeCondition::type);
    return match == api_node.conditions.end() ? NodeCondition{.status = "absent"} : *match;
  }

  std::string condition(const std::string& type) const { return whole_condition(type).status; }

  std::vector<Finding>& findings = Neighbours::findings;
  NodeView& view = Neighbours::view;

  bool api_up = true;
  bool black_holed = false;  // The watch notices nothing, but a new request gets no answer.
  std::vector<ApiPod> pods;
  std::map<std::string, PodStatus> statuses;
  ApiNode api_node{.conditions = {{"Ready", "True"}}};
  std::vector<Event> events;
  int lists = 0;

  Result<HealthzReply> healthz = HealthzReply{.ok = true};
  Duration healthz_delay{};
  bool answers_pings = false;
  bool answers_on_main_port = false;
  UnitState unit{.load_state = "loaded", .active_state = "active", .main = {100, 1}, .since_start = 24h};
  bool may_read_metrics = false;
  std::optional<Time> last_relist;

  PodFoldersProbe::Reply folders;
  BlockedProcessProbe::Reply blocked;
  Memory memory;

 private:
  void serve_api() {
    on<ClusterProbe>([this](const ClusterProbe& request) -> Result<ClusterView> {
      lists += request.confirm ? 1 : 0;
      if (black_holed && request.confirm) api_up = false;
      if (!api_up) return ClusterView{.pods_problem = "refused", .node_problem = "refused"};
      return ClusterView{
          .pods = pods, .node = api_node, .readiness = {api_node.conditions[0]}, .statuses = statuses};
    });
    on<StopWatching>([](const auto&) -> Result<Done> { return Done{}; });
    on<PatchConditions>([this](const PatchConditions& patch) -> Result<Done> {
      std::erase_if(api_node.conditions, [&patch](const NodeCondition& old) {
        return std::ranges::count(patch.set, old.type, &NodeCondition::type) > 0 ||
               std::ranges::count(patch.remove, old.type) > 0;
      });
      api_node.conditions.insert(api_node.conditions.end(), patch.set.begin(), patch.set.end());
      return Done{};
    });
    on<PostEvent>([this](const PostEvent& request) -> Result<Done> {
      events.push_back(request.event);
      return Done{};
    });
  }

  void serve_kubelet() {
    on<HealthzProbe>([this](const HealthzProbe& request) -> Result<HealthzReply> {
      if (answers_on_main_port && request.port == 10250) return HealthzReply{.complaint = "HTTP 400"};
      if (request.port == 10250 && healthz_delay == 0s) return Error{ErrorKind::refused, "refused"};
      if (answers_pings && request.path == "/healthz/ping") return HealthzReply{.ok = true};
      reply_after(healthz_delay);
      return healthz;
    });
    on<UnitProbe>([this](const auto&) -> Result<UnitState> { return unit; });
    on<RelistProbe>([this](const auto&) -> Result<Duration> {
      if (!may_read_metrics) return Error{ErrorKind::denied, "HTTP 403"};
      return now() - last_relist.value_or(now());
    });
  }
};

}  // namespace watchdog::pods
