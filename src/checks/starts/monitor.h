#pragma once

#include <memory>
#include <tuple>

#include "checks/starts/start.h"
#include "engine/probe.h"

namespace watchdog::starts {

// Judges the starts on one runtime. A subclass gathers them: the kubelet's pods, or Docker's containers.
class Monitor {
 public:
  virtual ~Monitor() = default;

  void advance(Context& context, const Runtime& runtime);
  void report(const Context& context, const Runtime& runtime, Report& report) const;
  bool settled(const Runtime& runtime) const;
  bool has_findings() const { return raised_ || !stuck_.empty(); }
  const std::vector<Start>& starts() const { return starts_; }

 protected:
  explicit Monitor(std::string_view noun) : noun_(noun) {}

  // Starts the probes that are due, and calls judge() when they have answered.
  virtual void probe(Context& context, const Runtime& runtime) = 0;
  virtual bool probing() const = 0;
  // Adds what is known of the cause, beyond the error.
  virtual void explain(Finding& /*finding*/) const {}

  Duration period(const Context& context) const;
  Time errors_since(const Context& context) const;  // Where the next scan has to begin.
  void remember(Context& context, std::vector<PodError> errors);
  void accept(Context& context, Scan& scan, Time began);
  void judge(Context& context, std::vector<Start> starts, std::vector<std::string> node_folders);

  std::map<std::tuple<std::string, PodStage, std::string>, PodError> errors_;
  std::map<std::string, Spec> specs_;
  Time sandbox_started_{};  // The latest successes.
  Time container_started_{};
  std::optional<Error> problem_;  // Why the last scan failed.
  std::vector<Start> fault_;      // The starts that fail alike because of the node, the oldest first.
  bool raised_ = false;

 private:
  bool has_lasted(const Context& context, const std::vector<Start>& fault) const;
  Finding describe_fault(const Context& context, const Runtime& runtime) const;
  Finding describe_stuck(const Context& context, const Runtime& runtime, const Start& start) const;

  std::string_view noun_;
  std::optional<Time> scanned_at_;
  bool judged_ = false;
  Time able_since_{};  // Until then a daemon was down or did not answer, which other checks report.
  Time failing_since_{};
  Streak lasted_;
  std::vector<Start> starts_;
  std::vector<Start> stuck_;
};

std::unique_ptr<Monitor> make_pod_monitor();
std::unique_ptr<Monitor> make_docker_monitor(const std::string& runtime);

}  // namespace watchdog::starts
