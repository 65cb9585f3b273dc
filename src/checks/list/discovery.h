#pragma once

#include "checks/list/requests.h"
#include "engine/check.h"

namespace watchdog {

// Keeps NodeView's runtimes and kubelet up to date.
class Discovery {
 public:
  void advance(Context& context);
  // Asks for a full scan, at once.
  void refresh() { refresh_wanted_ = true; }

  // When the last full scan that succeeded began.
  std::optional<Time> full_scan_at() const { return full_scan_at_; }
  bool settled() const { return cadence_.has_finished(); }
  const std::string& problem() const { return problem_; }

 private:
  void merge(Context& context, Discovered found);
  void forget_vanished(Context& context, const std::set<std::string>& present);

  Cadence cadence_;
  bool refresh_wanted_ = true;
  std::optional<Time> full_scan_at_;
  std::string configured_;  // As last sent, to notice a change of policy.
  std::map<std::string, Time> missing_since_;
  std::string problem_;
};

}  // namespace watchdog
