#include <algorithm>
#include <utility>

#include "base/text.h"
#include "checks/starts/monitor.h"
#include "checks/starts/reasons.h"

namespace watchdog::starts {
namespace {

class DockerMonitor : public Monitor {
 public:
  explicit DockerMonitor(const std::string& runtime) : Monitor("container"), scan_(runtime) {}

 private:
  void probe(Context& context, const Runtime& runtime) override {
    if (!scan_.due(context, period(context))) return;
    DockerScan request{runtime.endpoint,    runtime.root_dir,      runtime.unit,
                       runtime.process.pid, errors_since(context), !errors_.empty()};
    for (const Container& container : runtime.inventory.containers) {
      if (!container.pod_uid.empty()) continue;
      (container.state == ContainerState::running ? request.running : request.stopped)
          .push_back(container.id);
    }
    // Behind cri-dockerd, the errors in Docker's journal are those of pods.
    if (context.node.kubelet && serves_kubelet(context.node, runtime.name)) request.unit.clear();
    scan_.start(context, request, context.settings(checks::starts).timeout,
                [this, began = context.now, request](Context& later, Result<Scan>& scan) {
                  problem_ = scan_.error();
                  if (!scan) return;
                  accept(later, *scan, began);
                  evaluate(later, request, std::exchange(*scan, {}));
                });
  }

  bool probing() const override { return scan_.running(); }

  Start make_start(const std::string& id, Time since) const {
    Start start{.id = id, .name = id.substr(0, 12), .stage = PodStage::start, .since = since};
    const auto spec = specs_.find(id);
    if (spec == specs_.end() || spec->second.containers.empty()) return start;
    start.name = spec->second.name;
    start.image = spec->second.containers.front().image;
    start.image_works = std::ranges::any_of(specs_, [&start](const auto& other) {
      return other.second.running &&
             std::ranges::count(other.second.containers, start.image, &ContainerSpec::image) > 0;
    });
    return start;
  }

  void evaluate(Context& context, const DockerScan& request, Scan scan) {
    for (const auto& [key, error] : errors_) scan.specs.insert(specs_.extract(error.uid));
    specs_ = std::move(scan.specs);
    container_started_ = sandbox_started_ = std::max(container_started_, scan.last_start.value_or(Time{}));

    std::vector<Start> found;
    found.reserve(scan.under_way.size() + errors_.size());
    for (const auto& [id, since] : scan.under_way) found.push_back(make_start(id, since));
    for (const auto& [key, error] : errors_) {
      if (scan.under_way.contains(error.uid) || error.last < container_started_) continue;
      Start& start = found.emplace_back(make_start(error.uid, error.first));
      start.error = error;
      start.stage = error.stage;
      start.waiting = std::ranges::count(request.stopped, error.uid) > 0;
      // A failed `docker run --rm` leaves only its error and the name of its image.
      if (!start.waiting && error.stage == PodStage::start) start.image_works = false;
      if (error.stage == PodStage::create)
        start = {.id = error.uid,
                 .name = "a new container",
                 .stage = error.stage,
                 .since = error.first,
                 .error = error,
                 .image_works = true,
                 .has_run = true,
                 .waiting = false};
    }
    judge(context, std::move(found), {request.root_dir});
  }

  Probe<DockerScan> scan_;
};

}  // namespace

std::unique_ptr<Monitor> make_docker_monitor(const std::string& runtime) {
  return std::make_unique<DockerMonitor>(runtime);
}

}  // namespace watchdog::starts
