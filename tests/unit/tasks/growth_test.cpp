#include <gmock/gmock.h>
#include <malloc.h>

#include "busy_node.h"
#include "checks/exec/requests.h"
#include "checks/pods/requests.h"
#include "checks/starts/requests.h"
#include "outputs/kubernetes/reporters.h"

// AddressSanitizer has a heap of its own.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" __attribute__((weak)) std::size_t __sanitizer_get_current_allocated_bytes();

namespace watchdog::tasks {
namespace {

constexpr int pods_per_round = 12;
constexpr int faults_per_round = 4;

std::int64_t heap_in_use() {
  if (__sanitizer_get_current_allocated_bytes != nullptr)
    return static_cast<std::int64_t>(__sanitizer_get_current_allocated_bytes());
  return static_cast<std::int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
}

void add_other_modules(Modules& modules) {
  for (const auto add :
       {add_exec_module, add_pods_module, add_starts_module, add_kubernetes_module, add_metrics_module})
    add(modules);
}

// Each round replaces every pod, and freezes the shims of some.
class ChurningNode : public BusyNode {
 public:
  ChurningNode()
      : BusyNode(0,
                 "[Check tasks]\nPeriodSec=2s\nTimeoutSec=1s\nFailureThreshold=1\n"
                 "[Rule ShimUnresponsive]\nDisruptiveAfterSec=0\nBudget=1000/1h\n"
                 "[Watchdog]\nBackoffSec=0\n[Exec all]\nContainer=*\nCommand=true",
                 false, RuntimeKind::containerd, add_other_modules) {
    on<pods::ClusterProbe>([this](const auto&) {
      return pods::ClusterView{.pods = api_pods_, .node = ApiNode{.conditions = {{"Ready", "True"}}}};
    });
    on<pods::LoadMemory>([](const auto&) { return pods::Memory{}; });
    on<starts::PodScan>([](const auto&) { return starts::Scan{}; });
    on<exec::RunRequest>([](const auto&) { return exec::RunResult{}; });
    on<kubernetes::PostEvent>([](const auto&) { return Done{}; });
  }

  void run_rounds(int count) {
    discover();
    node().kubelet =
        Kubelet{.process = {100, 1}, .arguments = {"--kubeconfig=/k"}, .settings = {.kubeconfig = "/k"}};
    for (int round = 0; round < count; ++round) {
      replace_pods();
      run_for(12s);
    }
  }

  // What ending the engine frees, so that the simulation's own records do not count.
  std::int64_t end_engine_and_weigh_it() {
    const std::int64_t before = heap_in_use();
    restart_watchdog();
    return before - heap_in_use();
  }

 private:
  void replace_pods() {
    for (FakePod& pod : pods) pod.shim_alive = false;
    Inventory& inventory = runtime().inventory = {};
    api_pods_.clear();
    for (int index = 0; index < pods_per_round; ++index) {
      const FakePod& pod = pods.emplace_back(
          FakePod{.number = static_cast<int>(pods.size()), .shim_frozen = index < faults_per_round});
      inventory.sandboxes.push_back({pod.sandbox(), pod.name(), pod.uid(), true});
      inventory.containers.push_back(
          {pod.container(), pod.sandbox(), "app", pod.name(), pod.uid(), ContainerState::running});
      api_pods_.push_back({.uid = pod.uid(), .name = pod.name()});
      if (index % 2 == 0) api_pods_.back().deleted_at = now() + 10s;
    }
    runtime().listed_at = now();
  }

  std::vector<pods::ApiPod> api_pods_;
};

TEST(Growth, TheEngineIsNoLargerAfterTwiceAsManyPodsAndFaults) {
  ChurningNode node;
  node.run_rounds(30);
  const std::uint64_t first_incidents = node.disk.incident_count;
  ASSERT_GT(first_incidents, node.disk.incidents.size()) << "the warm-up must fill the list of incidents";
  const std::int64_t warm = node.end_engine_and_weigh_it();

  node.disk = {};
  node.run_rounds(60);
  ASSERT_GE(node.disk.incident_count, 2 * first_incidents - faults_per_round);
  const std::int64_t later = node.end_engine_and_weigh_it();

  EXPECT_GT(warm, 50'000);
  // One entry of a set for each pod would add 28 KB. The budget's times and malloc's caches add less.
  EXPECT_LT(later, warm + 15'000);
}

}  // namespace
}  // namespace watchdog::tasks
