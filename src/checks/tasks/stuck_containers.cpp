#include "checks/tasks/stuck_containers.h"

#include <utility>
#include <vector>

#include "base/text.h"
#include "checks/common_cause.h"
#include "checks/mounts/reasons.h"
#include "checks/tasks/reasons.h"

namespace watchdog::tasks {
namespace {

Finding make(const Runtime& docker, const Workload& workload, std::string_view symptom, std::string cause,
             std::string remedy) {
  Finding finding = make_finding(reasons::ContainerStuckTerminating, "container/" + workload.id,
                                 cat(describe(workload), ' ', symptom), std::move(remedy));
  attribute(finding, docker, workload);
  finding.cause = std::move(cause);
  return finding;
}

}  // namespace

Finding stuck_container(const Context& context, const Runtime& docker, const Workload& workload,
                        const RecordStatus& status) {
  if (status.state == RecordState::removing) {
    return make(docker, workload, "is still being removed", status.detail,
                "let it finish; if it does not, restore the disk, mount or plugin that it waits for");
  }
  Finding finding = make(docker, workload, "does not end, although it was killed or has exited",
                         status.detail + ", where no signal can end it",
                         cat("see in /proc/", status.pid,
                             "/stack what it waits for, and restore that device or server, or reboot"));
  finding.pid = status.pid;
  // A pod has a finding of its own.
  if (workload.pod_uid.empty()) finding.severity = Severity::critical;
  for (const Finding& other : context.previous.findings) {
    if (other.reason != reasons::MountHung || other.severity != Severity::critical) continue;
    finding.cause_reason = other.reason;
    finding.cause_subject = other.subject;
  }
  return finding;
}

void report_dead_containers(const Runtime& docker, const std::map<std::string, std::string>& dead,
                            Report& report) {
  std::vector<Finding> findings;
  for (const auto& [id, error] : dead) {
    if (!is_listed(docker, id)) continue;
    findings.push_back(make(docker, identify(docker, id), "is dead: Docker could not remove it",
                            error.empty() ? "Docker has not kept the error" : "Docker's error: " + error,
                            "mend what the error names, then run: docker rm " + id));
  }
  if (findings.size() <= max_evidence) {
    report.findings.insert(report.findings.end(), findings.begin(), findings.end());
    return;
  }
  Finding& summary = report.findings.emplace_back(make_finding(
      reasons::ContainerStuckTerminating, "containers/" + docker.name,
      cat(findings.size(), " containers are dead: Docker could not remove them"),
      "mend what the error names, then run: docker rm $(docker ps -aq -f status=dead -f status=removing)"));
  summary.runtime = docker.name;
  summary.cause = "for example, " + findings.front().cause;
  add_victims(summary, findings);
}

}  // namespace watchdog::tasks
