#include "clients/grpc_startup.h"

#include <absl/synchronization/mutex.h>
#include <grpc/grpc.h>
#include <sys/prctl.h>

#include <chrono>
#include <mutex>

// Not in gRPC's public headers. Weak, so that a release without it still links.
__attribute__((weak)) void grpc_timer_manager_set_threading(bool enabled);

namespace watchdog {
namespace {

// gRPC aborts when it cannot start a thread, as on a node with no pids left, so it must start none later.
void initialize_grpc() {
  // Debian's Abseil is a debug build, which would record the order in which every two locks are taken.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc_init();
  // Each timer that fires would start one. We need none, since call_all() keeps the deadline itself.
  if (grpc_timer_manager_set_threading != nullptr) grpc_timer_manager_set_threading(false);
  // The first channel starts another timer thread, which would wake every second. It inherits this slack.
  prctl(PR_SET_TIMERSLACK,
        static_cast<unsigned long>(std::chrono::nanoseconds(std::chrono::minutes(1)).count()));
  // Its thread pool goes with the last channel, and would come back with every probe.
  [[maybe_unused]] static const grpc_channel* const keeper =
      grpc_lame_client_channel_create("", GRPC_STATUS_UNAVAILABLE, "");
  prctl(PR_SET_TIMERSLACK, 0UL);
}

}  // namespace

void start_grpc() {
  static std::once_flag initialized;
  std::call_once(initialized, initialize_grpc);
}

}  // namespace watchdog
