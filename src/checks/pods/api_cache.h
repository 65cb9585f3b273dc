#pragma once

#include "checks/pods/requests.h"
#include "engine/modules.h"
#include "engine/probe.h"

namespace watchdog::pods {

// Where the API server is, if the node has one. It is for the caller to heed Access=off.
std::optional<ApiTarget> find_api_target(const Policy& policy, const std::optional<Kubelet>& kubelet);

// Keeps the pods, the pause annotation and NodeView::api current, whichever checks are enabled.
class ApiCache : public Check {
 public:
  static ApiCache& add_to(Modules& modules);

  CheckInfo info() const override;
  void advance(Context& context) override;
  void report(const Context&, Report&) const override {}
  bool settled(const Context&) const override { return true; }

  // Has the next probe list the pods instead of trusting the watch.
  void confirm();
  Time confirmed_at() const { return confirmed_at_; }
  const PodStatus* find_status(const std::string& uid) const;  // As of confirmed_at().
  const std::vector<ApiPod>& deleted_pods() const { return deleted_pods_; }
  const std::string& problem() const { return problem_; }  // Why the pods are not current.
  Time reconnected_at() const { return reconnected_at_; }  // The end of the last outage.
  void add_gaps(const Context& context, std::vector<Gap>& gaps) const;

 private:
  class Saver;

  std::optional<ApiTarget> choose_target(const Context& context) const;
  void load(Context& context);
  void probe(Context& context, const ApiTarget& target);
  void accept(Context& context, const ClusterView& view);
  void see_node(const Context& context, const ApiNode& node);
  void see_readiness(Context& context, const NodeCondition& ready);
  void disconnect(Context& context);
  std::string pause_reason(const Context& context) const;

  Probe<ClusterProbe> cluster_;
  bool no_kubeconfig_ = false;  // In any of the usual places.
  bool watching_ = false;
  bool confirm_ = false;
  bool must_remove_conditions_ = false;
  std::string problem_;
  std::string node_problem_;
  Time reconnected_at_{};
  Time confirmed_at_{};
  std::uint64_t pods_version_ = 0;
  std::vector<ApiPod> deleted_pods_;
  std::map<std::string, PodStatus> statuses_;
  std::optional<NodeCondition> ready_;
  bool watch_interrupted_ = false;  // Since `ready_` was seen.

  Probe<LoadMemory> load_;
  Memory memory_;  // Its `not_ready` is filled in from the view when it is saved.
  bool unsaved_ = false;
};

}  // namespace watchdog::pods
