#pragma once

#include "checks/pods/recollection.h"

namespace watchdog::cluster {

// Where the API server is, if the node has one. It is for the caller to heed Access=off.
std::optional<ApiTarget> find_api_target(const Policy& policy, const std::optional<Kubelet>& kubelet);

// What the API server has told us, shared by the checks and reporters of this module. Each of them advances
// it, so that it works whichever of them are enabled. It writes the fields of NodeView about pods and pause.
class ApiCache {
 public:
  void advance(Context& context);
  // Has the next probe list the pods instead of trusting the watch.
  void confirm();
  void see_kubelet_starting(Time now) { catch_up_from_ = now; }

  bool attempted() const { return attempted_; }
  const std::optional<ApiTarget>& target() const { return target_; }
  const std::string& problem() const { return problem_; }  // Why the pods are not current.
  // Our first sight of the pods, the end of an outage or the kubelet's start, whichever came last.
  Time catch_up_from() const { return catch_up_from_; }
  Time reconnected_at() const { return reconnected_at_; }  // The end of the last outage.
  Time confirmed_at() const { return confirmed_at_; }
  const std::vector<ApiPod>& deleted_pods() const { return deleted_pods_; }
  const PodStatus* find_status(const std::string& uid) const;   // As of confirmed_at().
  const std::optional<ApiNode>& node() const { return node_; }  // Only while it is current.
  Time node_read_at() const { return node_read_at_; }
  const Recollection& recollection() const { return recollection_; }
  void add_gaps(const Context& context, std::vector<Gap>& gaps) const;

  // From the pods check: the subjects of stuck pods that another node would not end either.
  std::set<std::string> external_faults;
  // From the condition reporter: why its last write failed.
  std::string write_problem;

 private:
  std::optional<ApiTarget> choose_target(const Context& context) const;
  void probe(Context& context, const ApiTarget& target);
  void accept(Context& context, const ClusterView& view);
  void disconnect(Context& context);

  std::optional<ApiTarget> target_;
  Cadence cadence_;
  bool attempted_ = false;
  bool no_kubeconfig_ = false;  // In any of the usual places.
  bool watching_ = false;
  bool confirm_ = false;
  std::string problem_;
  std::string node_problem_;
  Time catch_up_from_{};
  Time reconnected_at_{};
  Time confirmed_at_{};
  std::uint64_t pods_version_ = 0;
  std::vector<ApiPod> deleted_pods_;
  std::map<std::string, PodStatus> statuses_;
  std::optional<ApiNode> node_;
  Time node_read_at_{};
  Recollection recollection_;
};

}  // namespace watchdog::cluster
