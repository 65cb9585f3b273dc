#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/json.h"
#include "host/deadline.h"

namespace watchdog::kubernetes {

struct Collection {
  std::string kubeconfig;
  std::string target;  // With its field selector.
  bool metadata_only = false;
  // What to keep of an object; empty to leave it out.
  std::function<std::string(const Json&)> reduce;
  Duration batch_window{};  // How long the events of a watch may wait for each other.
};

// A local copy of a collection: listed from the API server's cache, and then watched.
class Watch : public std::enable_shared_from_this<Watch> {
 public:
  using Objects = std::map<std::string, std::string>;  // By uid.

  struct Snapshot {
    std::string problem;  // Why the copy may be out of date; empty if it is current.
    std::uint64_t version = 0;
    std::optional<Objects> objects;  // Unless the caller has this version, or nothing was ever listed.
    Duration clock_offset{};         // The server's time, less our time since boot.
  };

  explicit Watch(Collection collection) : collection_(std::move(collection)) {}

  // Keeps the copy current from a thread of its own, until stop().
  void start();
  void stop();
  void wait_for_first_list(Deadline deadline);

  // Lists now. A connection that has been black-holed looks just like a quiet one, and this tells them apart.
  bool list(Deadline deadline);
  void list_if_silent(Deadline deadline);

  Snapshot snapshot(std::uint64_t known_version);

 private:
  void run();
  bool watch();
  bool apply(const Json& event);
  bool fail(const Error& error);
  bool sleep(Duration duration);  // False once it has been stopped.

  const Collection collection_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool stopped_ = false;
  bool attempted_ = false;
  std::string problem_ = "no answer yet";
  Objects objects_;
  std::uint64_t version_ = 0;
  std::uint64_t events_ = 0;
  std::string resource_version_ = "0";
  Duration clock_offset_{};
  Time active_at_{};
};

// The wait after so many failures in a row. `jitter` is from 0 to 1.
Duration retry_delay(int failures, double jitter);

}  // namespace watchdog::kubernetes
