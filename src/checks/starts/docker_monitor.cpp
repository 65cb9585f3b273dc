#include <algorithm>
#include <utility>

#include "base/text.h"
#include "checks/starts/keys.h"
#include "checks/starts/monitor.h"
#include "checks/starts/reasons.h"

namespace watchdog::starts {
namespace {

constexpr Duration watch_length = 5s;
constexpr std::size_t max_remembered = 500;

class DockerMonitor : public Monitor {
 public:
  explicit DockerMonitor(const std::string& runtime)
      : Monitor("container"), scan_(runtime), watch_(runtime) {}

 private:
  void probe(Context& context, const Runtime& runtime) override {
    watch(context, runtime);
    if (!scan_.due(context, period(context))) return;
    DockerScan request{runtime.endpoint,    runtime.root_dir,      runtime.unit,
                       runtime.process.pid, errors_since(context), !errors_.empty()};
    for (const Container& container : runtime.inventory.containers) {
      if (!container.pod_uid.empty()) continue;
      (container.state == ContainerState::running ? request.running : request.stopped)
          .push_back(container.id);
    }
    request.under_way = under_way_;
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

  // Only while starts fail whose containers are removed at once.
  void watch(Context& context, const Runtime& runtime) {
    const Duration period = context.period(watch_length);
    const Duration after = context.policy.duration(failing_after_key);
    const bool wanted = std::ranges::any_of(starts(), [&](const Start& start) {
      return !start.waiting && start.stage == PodStage::start && start.error &&
             context.now - start.error->last < 2 * after;
    });
    if (!wanted || period >= context.time_left() || !watch_.due(context, period)) return;
    watch_.start(context, {runtime.root_dir, watch_length},
                 watch_length + context.settings(checks::starts).timeout,
                 [this](Context&, Result<Scan>& seen) {
                   if (seen && watched_.size() < max_remembered) watched_.merge(seen->specs);
                 });
  }

  Start make_start(const std::string& id, Time since) const {
    Start start{.id = id, .name = id.substr(0, 12), .stage = PodStage::start, .since = since};
    const auto spec = specs_.find(id);
    start.settings_lost = spec == specs_.end() || spec->second.settings_lost;
    if (spec == specs_.end() || spec->second.containers.empty()) return start;
    start.name = spec->second.name;
    start.image = spec->second.containers.front().image;
    start.image_works = images_run_.contains(start.image);
    return start;
  }

  // Keeps the settings of a container that failed and is gone.
  void update_specs(Scan& scan) {
    for (const auto& [key, error] : errors_) {
      const auto fresh = scan.specs.find(error.uid);
      if (fresh != scan.specs.end() && !fresh->second.settings_lost) continue;
      auto kept = watched_.contains(error.uid) ? watched_.extract(error.uid) : specs_.extract(error.uid);
      if (kept) scan.specs[error.uid] = std::move(kept.mapped());
    }
    watched_.clear();
    specs_ = std::move(scan.specs);
    if (images_run_.size() > max_remembered) images_run_.clear();
    images_run_.merge(scan.images_run);
    for (const auto& [id, spec] : specs_) {
      if (spec.running && !spec.containers.empty()) images_run_.insert(spec.containers.front().image);
    }
  }

  void evaluate(Context& context, const DockerScan& request, Scan scan) {
    update_specs(scan);
    under_way_ = scan.under_way;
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
      if (error.stage == PodStage::create) start.name = "a new container";
    }
    judge(context, std::move(found), {request.root_dir});
  }

  Probe<DockerScan> scan_;
  Probe<DockerWatch> watch_;
  std::map<std::string, Spec> watched_;  // Since the last scan.
  std::map<std::string, Time> under_way_;
  std::set<std::string> images_run_;
};

}  // namespace

std::unique_ptr<Monitor> make_docker_monitor(const std::string& runtime) {
  return std::make_unique<DockerMonitor>(runtime);
}

}  // namespace watchdog::starts
