#pragma once

#include <vector>

#include "checks/mounts/jobs.h"
#include "host/fd.h"

namespace watchdog::mounts {

// A child process that calls statfs on some mounts, one after another. Unlike a thread it can be killed,
// which frees the mount again, and if the kernel will not let it die it holds nothing else of ours.
//
// While it asks a file system, it locks the byte of `locks` that the device numbers. So only one process at a
// time can be stuck there, whichever worker or command started it.
class Prober {
 public:
  static Result<Prober> start(std::vector<ProbeTarget> targets, const Fd& locks, int namespace_pid);
  // The pid that is asking this file system now, or 0.
  static int asking(Device device, const Fd& locks);

  Prober(Prober&& other) noexcept = default;
  Prober& operator=(Prober&& other) = delete;
  ~Prober();

  int descriptor() const { return answers_.get(); }
  // Takes in what has arrived, without waiting.
  void collect(MountProbe::Reply& results);
  bool finished() const { return ended_ || answered_ == targets_.size(); }
  // The first is being asked.
  std::vector<ProbeTarget> unanswered() const;
  Duration silence() const;
  // Whether it waits for a FUSE connection that has not been initialized.
  bool awaits_fuse_init() const;

 private:
  Prober(int pid, Fd answers, std::vector<ProbeTarget> targets);

  int pid_;
  Fd answers_;
  std::vector<ProbeTarget> targets_;
  std::size_t answered_ = 0;
  bool ended_ = false;
  Time last_heard_;
};

}  // namespace watchdog::mounts
