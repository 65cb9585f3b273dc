#include "host/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

namespace watchdog {
namespace {

constexpr Duration trim_period = 30s;

}  // namespace

void lock_used_memory() {
  mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
}

void keep_heap_small() {
  // One arena for all threads: they mostly wait, and each further arena keeps its own free pages.
  mallopt(M_ARENA_MAX, 1);
  // Whole lists and tables then go back to the kernel when they are freed.
  mallopt(M_MMAP_THRESHOLD, 48 * 1024);
}

void HeapTrimmer::trim_if_due(Time now) {
  if (now < next_) return;
  next_ = now + trim_period;
  // The kernel takes no locked page back.
  const std::size_t size = mallinfo2().arena;
  char* const heap = static_cast<char*>(sbrk(0)) - size;
  if (locked_) munlock(heap, size);
  malloc_trim(0);
  if (locked_) mlock2(heap, mallinfo2().arena, MLOCK_ONFAULT);
}

}  // namespace watchdog
