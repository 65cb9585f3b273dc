#pragma once

#include "checks/list/requests.h"
#include "engine/probe.h"

namespace watchdog::list {

// Keeps NodeView's runtimes and kubelet up to date.
class Discovery {
 public:
  void advance(Context& context);
  // Asks for a full scan, at once.
  void refresh() { refresh_wanted_ = true; }

  // When the last full scan that succeeded began.
  std::optional<Time> full_scan_at() const { return full_scan_at_; }
  bool settled() const { return probe_.finished(); }
  const std::optional<Error>& error() const { return probe_.error(); }

 private:
  void merge(Context& context, Discovered found);
  void forget_vanished(Context& context, const std::set<std::string>& present);

  Probe<DiscoverRequest> probe_;
  bool refresh_wanted_ = true;
  bool kubelet_has_run_ = false;  // What its process showed is then better than what its unit says.
  std::optional<Time> full_scan_at_;
  std::string configured_;  // As last sent, to notice a change of policy.
  std::map<std::string, Time> missing_since_;
};

}  // namespace watchdog::list
