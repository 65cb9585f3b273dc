#pragma once

#include <map>
#include <optional>
#include <set>

#include "checks/exec/probes/census.h"
#include "host/fd.h"

namespace watchdog::exec {

// ExecSync tells no pid. containerd's runc shim, though, keeps EXEC-ID.pid in the container's bundle for as
// long as the call behind that exec lasts. So ours is the one that began with our call, and ended with it.
class ShimWatch {
 public:
  // Nothing if the container has another kind of shim. Both arguments must outlive the watch.
  static std::optional<ShimWatch> open(const Census& census, const RunRequest& request);

  // Takes note of execs that begin or end, and waits at most this long for one to.
  void observe(Duration wait);

  // Each gives our command's session, if that is certain and its leader has ended.
  // While our call is overdue and still open, as it is when a child keeps the output open:
  std::optional<int> ours_while_overdue();
  // After the runtime has said how the command ended, which it did not before `earliest`:
  std::optional<int> ours_after_reply(Time earliest);
  // After we have hung up, which makes containerd drop the exec:
  std::optional<int> ours_after_hang_up(Time hang_up, Deadline deadline);

  // The sessions of execs that began during the watch, and have not ended or ran another command.
  std::set<int> other_sessions() const;

 private:
  struct Exec {
    int pid = 0;  // 0 if it was over before we could read it.
    std::optional<Time> exited;
    std::optional<Time> removed;
  };

  ShimWatch(const Census& census, const RunRequest& request, std::string bundle);

  void note(const std::string& file);
  void read_events();
  void note_other_commands();
  std::vector<int> oci_runtimes() const;
  bool is_starting_one() const;
  bool was_abandoned(const Exec& exec) const;

  const Census* census_;
  const RunRequest* request_;
  std::string bundle_;
  Fd events_;
  bool saw_all_ = false;  // Without inotify, a quick exec may come and go between two looks.
  std::set<std::string> earlier_;
  std::set<std::string> others_;  // The pid files of execs that were seen to run another command.
  std::map<std::string, Exec> execs_;
  std::optional<std::vector<const Exec*>> overdue_;  // Those open when ours had to be among them.
};

}  // namespace watchdog::exec
