#pragma once

#include "engine/probe.h"

namespace watchdog::list {

struct Activity {
  Duration cpu{};
  Duration queued{};  // How long its threads have waited for a CPU.
  std::int64_t disk_bytes = 0;
  bool blocked = false;  // A thread waits for a disk, a remote file system or a file lock.
};

struct ActivityProbe {
  static constexpr std::string_view kind = "activity";
  static constexpr Lane lane = Lane::host;
  using Reply = Activity;

  ProcessId process;
};

// Tells a deadlock from a slow list, by what the daemon does while its lists go unanswered.
class ProgressWatch {
 public:
  explicit ProgressWatch(std::string runtime) : probe_(std::move(runtime)) {}

  // Called in each round of a streak, which began at `since`.
  void sample(Context& context, ProcessId process, Time since);
  // What shows that the daemon has done no work for `length` of that streak. Empty if it may have.
  std::string describe_standstill(Time now, Time since, Duration length) const;

 private:
  struct Sample {
    Time time;
    Activity activity;
  };
  struct Samples {
    Time streak_began;
    Sample first;
    Sample last;
    int count = 0;
    int waiting = 0;
  };

  Probe<ActivityProbe> probe_;
  std::optional<Samples> samples_;
};

}  // namespace watchdog::list
