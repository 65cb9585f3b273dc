#pragma once

#include "../sim/simulation.h"
#include "checks/list/requests.h"
#include "checks/list/unit.h"

namespace watchdog {

// A daemon and its unit, as the probes would see them.
struct FakeDaemon {
  Runtime runtime;
  UnitState unit;
  bool installed = true;
  Time started;
  Time frozen_until;
  Time ready_at;  // The unit is activating until then.
  Duration list_takes = 2ms;
  Duration ping_takes = 1ms;
  Duration start_takes = 1s;
  std::optional<Error> list_error;
  std::optional<Error> connect_error;
  ListReply list;
  bool status_hangs = false;
  std::int64_t millicores = 500;
  std::int64_t disk_bytes_a_second = 0;
  bool blocked = false;
  bool starved = false;
  bool live_restore = true;
  std::string version;
  int rm_containers = 0;
  std::vector<Time> logged_failures;
  int connections = 0;
  int restarts = 0;  // By the watchdog.
};

// containerd and Docker under the real daemon module.
class FakeNode : public Simulation {
 public:
  explicit FakeNode(const std::string& policy = "", bool once = false);

  void freeze(FakeDaemon& daemon, Duration length = forever) { daemon.frozen_until = now() + length; }
  void start_anew(FakeDaemon& daemon);
  // systemd starts the daemon again at once. Only a crash is logged as a failure.
  void exit_cleanly(FakeDaemon& daemon);
  void crash(FakeDaemon& daemon);
  static void stop(FakeDaemon& daemon);
  void run_until_restarted(FakeDaemon& daemon, Duration limit = 10min);

  const CheckStatus& status_of(const FakeDaemon& daemon) const;
  std::vector<Outcome> outcomes() const;

  FakeDaemon containerd;
  FakeDaemon docker;
  std::optional<Kubelet> kubelet;
  std::optional<Error> restart_error;

 private:
  FakeDaemon& by_unit(const std::string& unit) { return unit == docker.runtime.unit ? docker : containerd; }
  FakeDaemon& at(const Endpoint& endpoint) {
    return endpoint.kind == RuntimeKind::docker ? docker : containerd;
  }
  UnitState unit_of(const FakeDaemon& daemon) const;
  Result<ListReply> list(const ListProbe& probe);

  int last_pid_ = 100;
};

}  // namespace watchdog
