#pragma once

#include <map>
#include <string>
#include <vector>

#include "checks/lock_waits.h"
#include "host/deadline.h"

namespace watchdog {

// For each of these processes that waits for a flock, POSIX or OFD lock: who holds it. The wait may be that
// of a descendant in the same cgroup. A lock that one of those holds is left out, since a kill would free it.
// `guesses` is as in LockProbe.
std::map<int, LockWait> find_lock_waits(const std::vector<int>& pids, Deadline deadline,
                                        const std::map<int, std::string>& guesses = {});

// The pid in "1: FLOCK  ADVISORY  WRITE 42 00:19:7 0 EOF".
int pid_of_lock(std::string_view line);
// The descriptor in a thread's syscall file, "72 0x3 0x7 ...", if that call waits for a lock.
std::optional<std::int64_t> fd_of_lock_call(std::string_view call);

}  // namespace watchdog
