#pragma once

#include <sys/mman.h>

namespace watchdog {

// Keeps each page in memory once it has been used, so that a node short of memory does not page us out just
// when we are needed. Without CAP_IPC_LOCK it fails, and we run on unlocked.
inline void lock_used_memory() {
  mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
}

}  // namespace watchdog
