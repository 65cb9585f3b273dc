#include "checks/pods/causes.h"

#include <algorithm>

#include "checks/list/reasons.h"
#include "checks/mounts/reasons.h"
#include "checks/tasks/reasons.h"

namespace watchdog::pods {

void attach(const Finding& cause, Finding& finding) {
  if (!cause.subject.empty()) finding.cause_reason = cause.reason;
  finding.cause_subject = cause.subject;
  finding.cause = cause.cause.empty() ? cause.message : cause.message + ": " + cause.cause;
  finding.remedy = cause.remedy;
  finding.pid = cause.pid;
  finding.path = cause.path;
  finding.container = cause.container;
}

const Finding* find_runtime_outage(const Context& context) {
  return find_critical(context,
                       {reasons::RuntimeCrashLooping, reasons::RuntimeDown, reasons::RuntimeUnresponsive,
                        reasons::CriUnavailable, reasons::ListTooLarge});
}

const Finding* find_pod_fault(const Context& context, std::string_view pod_uid, Severity severity) {
  // The deepest first: a hung runc also stalls its shim, and a dead mount both.
  for (const Reason& reason : {reasons::MountHung, reasons::OciRuntimeHung, reasons::ShimUnresponsive,
                               reasons::CniHung, reasons::GhostContainer, reasons::MountBusy}) {
    for (const Finding& finding : context.previous.findings) {
      if (finding.reason != reason || finding.severity != severity) continue;
      if (finding.pod_uid == pod_uid || std::ranges::count(finding.affected_pod_uids, pod_uid) > 0)
        return &finding;
    }
  }
  return nullptr;
}

const Finding* find_critical(const Context& context, std::initializer_list<Reason> reasons) {
  for (const Reason& reason : reasons) {
    for (const Finding& finding : context.previous.findings) {
      if (finding.reason == reason && finding.severity == Severity::critical &&
          serves_kubelet(context.node, finding.runtime)) {
        return &finding;
      }
    }
  }
  return nullptr;
}

}  // namespace watchdog::pods
