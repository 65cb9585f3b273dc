#pragma once

#include "checks/pods/node_requests.h"
#include "engine/check.h"

namespace watchdog::cluster {

// The pause annotation, the times that the node went NotReady, and whether it has conditions of ours. These
// outlast an outage of the API server and our own restart.
class Recollection {
 public:
  void advance(Context& context);
  void see_pause(const Context& context, std::optional<Pause> pause);
  void see_readiness(const Context& context, const NodeCondition& ready);
  void see_conditions(bool present);

  bool has_conditions() const { return has_conditions_.value_or(false); }
  bool loaded() const { return loading_.has_finished(); }
  const std::vector<Time>& not_ready() const { return not_ready_; }
  const std::string& last_complaint() const { return last_complaint_; }

 private:
  void load(Context& context);
  void save(Context& context);
  std::string pause_reason(const Context& context) const;

  std::optional<Pause> pause_;
  bool pause_seen_ = false;
  std::vector<Time> not_ready_;
  std::optional<NodeCondition> ready_;
  std::string last_complaint_;
  std::optional<bool> has_conditions_;
  bool unsaved_ = false;
  Cadence loading_;
  Cadence saving_;
};

}  // namespace watchdog::cluster
