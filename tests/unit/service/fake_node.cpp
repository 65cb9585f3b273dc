#include "fake_node.h"

#include <algorithm>
#include <stdexcept>

#include "checks/list/progress.h"
#include "engine/repairs.h"

namespace watchdog {

FakeNode::FakeNode(const std::string& policy, bool once) : Simulation({add_list_module}, policy, once) {
  containerd.runtime = {.endpoint = {RuntimeKind::containerd, "/run/containerd/containerd.sock"},
                        .unit = "containerd.service"};
  containerd.list.cri = CriApi::v1;
  docker.runtime = {.endpoint = {RuntimeKind::docker, "/run/docker.sock"},
                    .unit = "docker.service",
                    .depends_on = containerd.runtime.endpoint.socket};
  for (FakeDaemon* daemon : {&containerd, &docker}) {
    daemon->runtime.own_main_process = true;
    daemon->unit = {.load_state = "loaded", .type = "notify", .kill_mode = "process", .other_processes = 1};
    daemon->list.inventory = Inventory{{{.id = "web", .state = ContainerState::running}}};
    start_anew(*daemon);
    daemon->started = daemon->ready_at = {};
  }

  on<DiscoverRequest>([this](const DiscoverRequest&) {
    Discovered found{.kubelet = kubelet, .shutting_down = containerd.unit.system_stopping};
    for (const FakeDaemon* daemon : {&containerd, &docker}) {
      if (daemon->installed) found.runtimes.push_back(daemon->runtime);
    }
    return found;
  });
  on<UnitProbe>([this](const UnitProbe& probe) { return unit_of(by_unit(probe.unit)); });
  on<UnitFailuresProbe>([this](const UnitFailuresProbe& probe) {
    const auto count = std::ranges::count_if(by_unit(probe.unit).logged_failures,
                                             [&](Time failure) { return failure + probe.within >= now(); });
    return std::min(static_cast<std::uint32_t>(count), probe.max_count);
  });
  on<ListProbe>([this](const ListProbe& probe) { return list(probe); });
  on<PingProbe>([this](const PingProbe& probe) -> Result<Done> {
    FakeDaemon& daemon = at(probe.endpoint);
    ++daemon.connections;
    if (daemon.connect_error) return *daemon.connect_error;
    reply_after(std::max<Duration>(daemon.frozen_until - now(), daemon.ping_takes));
    return Done{};
  });
  on<list::ActivityProbe>([this](const list::ActivityProbe& probe) {
    const FakeDaemon& daemon = probe.process == docker.runtime.process ? docker : containerd;
    list::Activity activity{.queued = daemon.starved ? now().time_since_epoch() : 0s,
                            .blocked = daemon.blocked};
    activity.cpu = now().time_since_epoch() * daemon.millicores / 1000;
    activity.disk_bytes = now().time_since_epoch() / 1s * daemon.disk_bytes_a_second;
    return activity;
  });
  on<DockerInfoProbe>([this](const DockerInfoProbe&) {
    return DockerInfo{docker.live_restore, docker.version};
  });
  on<AutoRemoveProbe>([this](const AutoRemoveProbe&) { return docker.rm_containers; });
  on<RestartRequest>([this](const RestartRequest& request) -> Result<ActionReply> {
    FakeDaemon& daemon = by_unit(request.unit);
    ++daemon.restarts;
    if (restart_error) return *restart_error;
    start_anew(daemon);
    return ActionReply{"restarted"};
  });
}

void FakeNode::start_anew(FakeDaemon& daemon) {
  daemon.runtime.process = daemon.unit.main = {++last_pid_, 1};
  daemon.unit.active_state = "active";
  daemon.unit.sub_state = "running";
  daemon.unit.result = "success";
  daemon.started = now();
  daemon.ready_at = now() + daemon.start_takes;
  daemon.frozen_until = {};
  daemon.connect_error.reset();
}

void FakeNode::crash(FakeDaemon& daemon) {
  daemon.logged_failures.push_back(now());
  exit_cleanly(daemon);
}

void FakeNode::exit_cleanly(FakeDaemon& daemon) {
  start_anew(daemon);
  ++daemon.unit.restarts;
}

void FakeNode::stop(FakeDaemon& daemon) {
  daemon.runtime.process = daemon.unit.main = {};
  daemon.unit.active_state = "inactive";
}

void FakeNode::run_until_restarted(FakeDaemon& daemon, Duration limit) {
  const int before = daemon.restarts;
  for (const Time end = now() + limit; daemon.restarts == before && now() < end;) run_for(100ms);
}

UnitState FakeNode::unit_of(const FakeDaemon& daemon) const {
  UnitState unit = daemon.unit;
  unit.since_start = now() - daemon.started;
  if (now() < daemon.ready_at && unit.active_state == "active" && unit.type == "notify") {
    unit.active_state = "activating";
    unit.sub_state = "start";
    unit.job = "start";
  }
  return unit;
}

Result<ListReply> FakeNode::list(const ListProbe& probe) {
  FakeDaemon& daemon = at(probe.endpoint);
  if (probe.guard_pid != 0 && probe.guard_pid != daemon.unit.main.pid) return ListReply{.skipped = true};
  ++daemon.connections;
  if (now() < daemon.ready_at) return Error{ErrorKind::not_found, "no socket"};
  if (daemon.connect_error) return *daemon.connect_error;
  const Time thawed = std::max({daemon.frozen_until, containerd.frozen_until, now()});
  ListReply reply = daemon.list;
  reply.latency = thawed - now() + daemon.list_takes;
  reply_after(daemon.status_hangs && !probe.skip_status ? forever : reply.latency);
  if (daemon.list_error) return *daemon.list_error;
  return reply;
}

const CheckStatus& FakeNode::status_of(const FakeDaemon& daemon) const {
  for (const CheckStatus& status : report().checks) {
    if (status.runtime == name_of(daemon.runtime.endpoint.kind)) return status;
  }
  throw std::out_of_range("the report has no status for this daemon");
}

std::vector<Outcome> FakeNode::outcomes() const {
  std::vector<Outcome> result;
  for (const Incident& incident : incidents()) result.push_back(incident.outcome);
  return result;
}

}  // namespace watchdog
