#pragma once

#include "checks/last_words.h"
#include "checks/list/unit.h"
#include "engine/probe.h"

namespace watchdog::kubelet {

struct UnitHistory {
  bool has_run = false;      // In this boot.
  std::vector<Time> exits;   // Its failures, newest first.
  std::string missing_file;  // The configuration or the kubeconfig that its flags name.
};

// Reads systemd's entries about the kubelet's unit from the journal. Failures from before its runtime started
// or its files were last written are left out, since whatever they had to do with is over.
struct HistoryProbe {
  static constexpr std::string_view kind = "kubelet-history";
  static constexpr Lane lane = Lane::disks;
  using Reply = UnitHistory;

  Kubelet kubelet;
  ProcessId runtime;
  Duration within{};
};

// Finds KubeletDown and KubeletCrashLooping. While a kubelet runs and answers, it probes nothing.
class UnitWatch {
 public:
  // `suspect` says that /healthz is failing.
  void advance(Context& context, bool suspect);
  std::vector<Finding> findings(const Context& context) const;
  bool settled(const Context& context) const;

  bool has_failed() const { return state_ && phase_of(*state_) == UnitPhase::crashed; }
  // What the kubelet of a node that has not joined a cluster waits for; empty on any other node.
  std::string awaited_file(const NodeView& node) const;

 private:
  void on_unit(Context& context, const Kubelet& kubelet, const UnitState& unit);
  bool is_looping(const Context& context) const;
  bool may_be_victim(const Context& context) const;
  Finding down_finding(const Context& context, const Kubelet& kubelet, const UnitState& unit) const;
  Finding loop_finding() const;

  Probe<UnitProbe> unit_{"kubelet-unit"};
  Probe<HistoryProbe> history_;
  LastWordsWatch last_words_;
  bool words_read_ = false;  // A finding waits for them, so that its first alert has them.
  std::string name_;
  ProcessId process_;
  bool changed_ = true;  // The unit has not been read for this process.
  // These two are set together, so that no finding rests on one of them alone.
  std::optional<UnitState> state_;
  UnitHistory past_;
  Time runtime_trouble_at_{};
};

}  // namespace watchdog::kubelet
