#pragma once

#include "base/time.h"

namespace watchdog {

// Keeps each page in memory once it has been used, so that a node short of memory does not page us out just
// when we are needed. Without CAP_IPC_LOCK it fails, and we run on unlocked.
void lock_used_memory();

// Sets up malloc for a small process that lives long.
void keep_heap_small();

// Now and then gives the heap's free pages back. malloc alone keeps all below the last block in use, so one
// long list or mount table would count against us for good.
class HeapTrimmer {
 public:
  explicit HeapTrimmer(bool locked) : locked_(locked) {}
  void trim_if_due(Time now);
  // For work that takes much memory for a moment.
  void hurry() { next_ = {}; }

 private:
  bool locked_;
  Time next_;
};

}  // namespace watchdog
