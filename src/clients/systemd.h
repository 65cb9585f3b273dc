#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "host/deadline.h"

struct sd_bus;
struct sd_bus_message;

namespace watchdog {

struct LoadedUnit {
  std::string name;
  std::string active_state;
};

// A short job that systemd runs outside our own service, again if it fails or is killed.
struct TransientService {
  std::string name;
  std::string description;
  std::vector<std::string> command;
  std::string part_of;    // A stop of this unit first stops the job, for good.
  int output = -1;        // The fd for its standard output. Its standard error goes to the journal.
  Duration time_limit{};  // For each run, if it is not 0.
};

// One connection to systemd, for one job on one thread. After the first failure, every call fails at once and
// reads give empty values, so a caller may make several and then look at failure().
class Systemd {
 public:
  // Through systemd's private socket where we may, so that a frozen D-Bus broker does not matter.
  explicit Systemd(Deadline deadline);

  const std::optional<Error>& failure() const { return failure_; }

  // Takes back a failure that only says that this systemd is too old for a property.
  void forgive_unknown_property();

  // `interface` is "Unit" or "Service".
  std::string text(const std::string& unit, const char* interface, const char* property);
  std::uint64_t number(const std::string& unit, const char* interface, const char* property);
  bool flag(const std::string& unit, const char* property);
  std::vector<std::string> names(const std::string& unit, const char* property);
  std::string job_type(const std::string& unit);
  std::vector<std::string> start_command(const std::string& unit);
  std::vector<std::string> environment(const std::string& unit);  // Its Environment=, as NAME=value.
  std::vector<std::string> environment_files(const std::string& unit);
  std::vector<std::string> stream_paths(const std::string& socket_unit);  // Its ListenStream= files.

  bool is_stopping();
  // Those that systemd has in memory, which include all that are enabled, running or failed.
  std::vector<LoadedUnit> loaded_units(const std::vector<std::string>& names);

  // StartUnit, StopUnit or RestartUnit. It returns the job's path as soon as the job is queued.
  std::string enqueue(const char* method, const std::string& unit, const char* mode);
  // The job's result, such as "done" or "failed", if it ends in time. Only the private socket tells.
  std::optional<std::string> wait_for_job(const std::string& job, Deadline deadline);
  void start_transient(const TransientService& service);
  void reset_failed(const std::string& unit);

 private:
  using Message = std::unique_ptr<sd_bus_message, sd_bus_message* (*)(sd_bus_message*)>;

  Message new_call(const std::string& path, const char* interface, const char* method,
                   const std::vector<std::string>& arguments);
  Message send(const Message& call);
  Message get(const std::string& path, const char* interface, const char* property);

  Deadline deadline_;
  std::unique_ptr<sd_bus, sd_bus* (*)(sd_bus*)> bus_;
  std::optional<Error> failure_;
};

}  // namespace watchdog
