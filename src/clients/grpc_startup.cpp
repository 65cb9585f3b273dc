#include "clients/grpc_startup.h"

#include <absl/synchronization/mutex.h>
#include <grpc/grpc.h>
#include <sys/prctl.h>

#include <chrono>
#include <mutex>

// Not in gRPC's public headers. Weak, so that a release without it still links.
__attribute__((weak)) void grpc_timer_manager_set_threading(bool enabled);

// A channel on a socket that is already connected resolves no name, balances no load and dials nothing.
// With these empty, the linker leaves out the parts of gRPC that they would register. They are weak, so that
// gRPC's own win wherever it needs such a part for another reason.
// NOLINTBEGIN(readability-identifier-naming)
__attribute__((weak)) void grpc_resolver_dns_ares_init() {}
__attribute__((weak)) void grpc_resolver_dns_ares_shutdown() {}

namespace grpc_core {

class CoreConfiguration {
 public:
  class Builder;
};

__attribute__((weak)) void BuildClientChannelConfiguration(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void FaultInjectionFilterRegister(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterAresDnsResolver(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterChannelIdleFilters(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterFakeResolver(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterGrpcLbPolicy(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterHttpConnectHandshaker(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterHttpProxyMapper(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterNativeDnsResolver(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterOutlierDetectionLbPolicy(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterPickFirstLbPolicy(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterPriorityLbPolicy(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterRingHashLbPolicy(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterRlsLbPolicy(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterRoundRobinLbPolicy(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterSockaddrResolver(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterTCPConnectHandshaker(CoreConfiguration::Builder* /*unused*/) {}
__attribute__((weak)) void RegisterWeightedTargetLbPolicy(CoreConfiguration::Builder* /*unused*/) {}

}  // namespace grpc_core
// NOLINTEND(readability-identifier-naming)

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
