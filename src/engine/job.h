#pragma once

#include <string>

#include "base/time.h"
#include "base/wire.h"

namespace watchdog {

// Each lane is one worker process, so that what blocks one cannot hold up the others.
enum class Lane {
  sockets,  // Local daemons and systemd.
  host,     // /proc, cgroups, signals and configuration files.
  disks,    // Anything that touches a mount which may be dead.
  store,    // Our own state.
  network,  // The API server and the metrics listener.
};

// Everything that the core wants done, probe or repair, is a job. A request type is a plain struct with:
//
//   static constexpr std::string_view kind = "unit";
//   static constexpr Lane lane = Lane::sockets;
//   using Reply = UnitState;
//
// A handler that outlasts the timeout gets its worker killed, and the job ends as ErrorKind::stuck. Until
// that worker is really gone, further jobs of the same kind and target end so at once, and do not pile up.
struct Job {
  std::string kind;
  Lane lane = Lane::host;
  std::string target;
  Duration timeout{};
  std::string request;
};

template <class Request>
Job make_job(const Request& request, std::string target, Duration timeout) {
  return {std::string(Request::kind), Request::lane, std::move(target), timeout, wire::encode(request)};
}

// The Reply of every action.
struct ActionReply {
  std::string detail;      // What was done, for the incident's timeline.
  std::string attachment;  // Longer evidence, kept in a file beside the incident.
};

}  // namespace watchdog
