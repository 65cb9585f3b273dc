#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/finding.h"

namespace watchdog {

// While a check is unknown, incidents that it raised for that runtime stay open and nothing is done about
// them: a finding that merely went out of sight is no proof.
struct CheckStatus {
  CheckInfo check;
  std::string runtime;
  Verdict verdict = Verdict::unknown;  // The engine turns healthy into unhealthy on a critical finding.
  std::optional<Duration> latency;
  int streak = 0;
  std::string detail;
  bool idle = false;  // There is nothing to probe, on purpose. It counts toward no verdict.
};

// A figure for the metrics. Label values must come from a bounded set.
struct Gauge {
  std::string name;  // Without the common prefix.
  std::string help;
  std::map<std::string, std::string> labels;
  double value = 0;
};

// Something that the watchdog would not see or could not repair, although the policy says that it should.
struct Gap {
  std::string kind;  // A metric label from a fixed set, such as "check-off".
  std::string message;
  std::string remedy;
};

struct Report {
  std::vector<CheckStatus> checks;
  std::vector<Finding> findings;
  std::vector<Gap> gaps;
  std::vector<Gauge> gauges;
};

// Whether a finding with this reason and runtime falls under the status.
bool covers(const CheckStatus& status, const Reason& reason, std::string_view runtime);

Verdict overall_verdict(const Report& report);

}  // namespace watchdog
