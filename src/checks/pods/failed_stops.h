#pragma once

#include <map>
#include <optional>
#include <string>

#include "checks/pods/requests.h"
#include "engine/probe.h"

namespace watchdog::pods {

// The pods that the kubelet, by its own log, tries to stop or unmount and cannot. That needs no API server,
// and also shows a pod that was force-deleted, is static, or has finished.
class FailedStopWatch {
 public:
  // `overdue` says whether some deleted pod is known to be late.
  void advance(Context& context, bool overdue);

  // By uid, as of the last read. A failure that the kubelet no longer repeats is left out.
  const std::map<std::string, FailedStop>& by_uid() const { return failures_; }
  bool running() const { return log_.running(); }

 private:
  void track_ending_pods(const Context& context);

  Probe<FailedStopsProbe> log_;
  std::map<std::string, FailedStop> failures_;
  std::optional<Time> listed_at_;
  std::size_t ending_digest_ = 0;
  Time ended_at_{};  // When the set of sandboxes that are stopped or unwanted last changed.
};

}  // namespace watchdog::pods
