#include "host/handlers.h"

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "checks/list/probes/last_words.h"
#include "checks/list/probes/probes.h"
#include "checks/list/versions.h"
#include "clients/systemd.h"
#include "host/locks.h"

namespace watchdog {
namespace {

bool guard_holds(const ListProbe& probe) {
  if (probe.guard_pid > 0 && kill(probe.guard_pid, 0) < 0 && errno == ESRCH) return false;
  if (probe.guard_unit.empty()) return true;
  Systemd systemd(Deadline(500ms));
  const std::string state = systemd.text(probe.guard_unit, "Unit", "ActiveState");
  return systemd.failure() || state == "active";
}

Result<ListReply> list_containers(const ListProbe& probe, Deadline deadline) {
  if (!guard_holds(probe)) return ListReply{.skipped = true};
  const Time began = boot_time_now();
  Result<ListReply> reply = probe.endpoint.kind == RuntimeKind::docker ? list_docker(probe, deadline)
                                                                       : list_over_grpc(probe, deadline);
  if (reply) reply->latency = boot_time_now() - began;
  return reply;
}

}  // namespace

void add_label(Container& container, std::string_view key, std::string_view value,
               const std::vector<std::string>& wanted) {
  if (key == "io.kubernetes.pod.uid") {
    container.pod_uid = value;
  } else if (key == "io.kubernetes.pod.namespace") {
    container.pod.insert(0, cat(value, "/"));
  } else if (key == "io.kubernetes.pod.name") {
    container.pod += value;
  } else if (key != "io.kubernetes.container.name" && std::ranges::find(wanted, key) != wanted.end()) {
    container.labels.emplace(key, shorten(value, 256));
  }
}

void add_list_handlers(Handlers& handlers) {
  list::add_version_handler(handlers);
  add_discover_handler(handlers);
  handlers.add<UnitProbe>([](const UnitProbe& probe, Deadline deadline) {
    Systemd systemd(deadline);
    return read_unit(systemd, probe.unit);
  });
  handlers.add<UnitFailuresProbe>(count_unit_failures);
  handlers.add<LastWordsProbe>(read_last_words);
  handlers.add<LockProbe>([](const LockProbe& probe, Deadline deadline) {
    return find_lock_waits(probe.pids, deadline, probe.guesses);
  });
  handlers.add<ListProbe>(list_containers);
  handlers.add<PingProbe>([](const PingProbe& probe, Deadline deadline) {
    return probe.endpoint.kind == RuntimeKind::docker ? ping_docker(probe.endpoint, deadline)
                                                      : ping_over_grpc(probe.endpoint, deadline);
  });
  handlers.add<list::ActivityProbe>(read_activity);
  handlers.add<DockerInfoProbe>(read_docker_info);
  handlers.add<AutoRemoveProbe>(count_auto_remove);
}

}  // namespace watchdog
