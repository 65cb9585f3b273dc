#include "engine/finding.h"

namespace watchdog {

Finding make_finding(const Reason& reason, std::string subject, std::string message, std::string remedy) {
  return {.reason = reason,
          .severity = reason.severity,
          .subject = std::move(subject),
          .message = std::move(message),
          .remedy = std::move(remedy)};
}

const ProposedAction* find_proposal(const Finding& finding, Action action) {
  for (const ProposedAction& proposal : finding.proposals) {
    if (proposal.action == action) return &proposal;
  }
  return nullptr;
}

bool covers(const CheckStatus& status, const Reason& reason, std::string_view runtime) {
  return status.check == reason.check &&
         (status.runtime == runtime || status.runtime.empty() || runtime.empty());
}

Verdict overall_verdict(const Report& report) {
  for (const Finding& finding : report.findings) {
    if (finding.severity == Severity::critical) return Verdict::unhealthy;
  }
  bool any = false;
  for (const CheckStatus& status : report.checks) {
    if (status.idle) continue;
    if (status.verdict != Verdict::healthy) return Verdict::unknown;
    any = true;
  }
  return any ? Verdict::healthy : Verdict::unknown;
}

}  // namespace watchdog
