#pragma once

#include <map>

#include "explain/explanation.h"

namespace watchdog::explanation {

// The probes of one workload.
struct Inspection {
  Facts facts;
  Probe<ProcessesProbe> processes;
  Probe<pods::BlockedProcessProbe> blocked{"explain"};
  Probe<mounts::HolderSearch> mounts{"explain"};
  LockWatch locks{"explain"};

  bool running() const {
    return processes.running() || blocked.running() || mounts.running() || locks.running();
  }
};

// Runs beside the checks in a single pass. It finds one workload, reads its layers while the checks probe the
// node, and concludes once they have settled or the time is up.
class Explainer final : public Check {
 public:
  explicit Explainer(std::string query) : query_(std::move(query)) {}

  CheckInfo info() const override;
  void advance(Context& context) override;
  void report(const Context&, Report&) const override {}
  bool settled(const Context&) const override { return true; }

  // Null until it has concluded. Its `state` is "not-found" or "ambiguous" unless one workload matches.
  const Json& result() const { return result_; }

 private:
  void read_node(Context& context);
  void inspect(Context& context, const Workload& workload);
  bool is_inspecting() const;
  Json unread_layers(const Context& context) const;

  std::string query_;
  std::optional<Time> began_;
  Probe<PodObjectsProbe> objects_;
  Probe<RecordsProbe> records_;
  Probe<pods::PodFoldersProbe> folders_{"explain"};
  Probe<tasks::ProcessScanRequest> scan_{"explain"};
  // By pid. They outlive an inspection, since there is no time to wait twice for a silent shim.
  std::map<int, Probe<tasks::ShimProbe>> shims_;
  std::optional<Inspection> inspection_;
  Streak settled_;
  Json result_;
};

}  // namespace watchdog::explanation
