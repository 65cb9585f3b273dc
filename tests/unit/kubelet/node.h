#pragma once

#include "../pods/cluster.h"
#include "checks/kubelet/certificate.h"
#include "checks/kubelet/lease.h"
#include "checks/kubelet/reasons.h"
#include "checks/kubelet/unit_watch.h"

namespace watchdog::pods {

inline const Error refused{ErrorKind::refused, "connection refused"};

// A Cluster whose kubelet also has a Lease, a certificate and a journal.
struct KubeletNode : Cluster {
  explicit KubeletNode(const std::string& policy = "", bool once = false) : Cluster(policy, once) {
    on<LeaseProbe>([this](const LeaseProbe& request) { return serve_lease(request); });
    on<CertificateProbe>([this](const auto&) -> Result<Validity> { return certificate; });
    on<LastWordsProbe>([](const auto&) -> Result<LastWords> { return LastWords{"checkpoint is corrupted"}; });
    on<HistoryProbe>([this](const auto&) -> Result<UnitHistory> { return history; });
    on<UnitProbe>([this](const auto&) -> Result<UnitState> {
      unit.since_start = now() - started;
      return unit;
    });
    on<RestartRequest>([this](const auto&) -> Result<ActionReply> {
      restarted_at = now();
      unit.restarts = 0;
      start();
      if (restart_helps) last_renewal.reset();
      return ActionReply{};
    });
  }

  void start() {
    started = now();
    unit.active_state = "active";
    unit.sub_state = "running";
    view.kubelet->process = unit.main = {++last_pid, 1};
    healthz = HealthzReply{.ok = true};
  }

  // With `restarts`, systemd waits to start it again.
  void exit(bool restarts) {
    history.exits.insert(history.exits.begin(), now());
    unit.active_state = restarts ? "activating" : "failed";
    unit.sub_state = restarts ? "auto-restart" : "failed";
    unit.result = "exit-code";
    view.kubelet->process = unit.main = {};
    healthz = refused;
  }

  void crash(int times, Duration run = 0s) {
    for (int count = 0; count < times; ++count) {
      exit(true);
      run_for(10s);
      ++unit.restarts;
      start();
      run_for(run);
    }
  }

  void disconnect() { last_renewal = wall(); }

  std::string name = "node-1";
  std::optional<WallTime> last_renewal;  // Unset while it is renewed.
  Duration lease_duration = 40s;
  Duration api_delay{};
  bool stores_writes = true;
  bool proxied = false;
  int real_writes = 0;
  bool restart_helps = true;
  Time restarted_at;
  Time started = now() - 24h;
  int last_pid = 100;
  UnitHistory history{.has_run = true};
  Validity certificate{wall() - 24h, wall() + 24h * 364};

 private:
  Result<Lease> serve_lease(const LeaseProbe& request) {
    reply_after(api_delay);
    if (!api_up) return refused;
    Lease lease{name, last_renewal.value_or(wall() - wall().time_since_epoch() % (lease_duration / 4)),
                lease_duration};
    if (request.late != lease.renewed && !lease.is_late(wall() - lease.renewed)) return lease;
    lease.proxied = proxied;
    real_writes += request.dry_run ? 0 : 1;
    lease.write_problem = stores_writes || request.dry_run ? "" : "HTTP 500: database space exceeded";
    return lease;
  }
};

}  // namespace watchdog::pods
