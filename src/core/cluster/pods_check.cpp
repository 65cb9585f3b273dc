#include <algorithm>

#include "base/text.h"
#include "core/cluster/checks.h"
#include "core/cluster/keys.h"
#include "core/cluster/stuck_pod.h"

namespace watchdog::cluster {
namespace {

constexpr Duration inspection_period = 30s;
constexpr Duration confirmation_period = 1min;
constexpr Duration second_look_under_once = 3s;

// A deleted pod that is overdue.
struct Overdue {
  Time noticed;
  Time unexplained_since;
  std::optional<Cause> last_cause;
  bool finalizers_only = false;
  bool raised = false;
};

class PodsCheck : public Check {
 public:
  explicit PodsCheck(std::shared_ptr<Link> link) : link_(std::move(link)) {}

  CheckName name() const override { return CheckName::pods; }

  void advance(Context& context) override {
    link_->advance(context);
    findings_.clear();
    undecided_ = false;
    if (!applies(context) || !context.node.pods_settled) return;
    track_overdue(context);
    if (context.node.pods_current) lingering_.clear();
    if (!overdue_.empty() || !context.node.pods_current) inspect(context);
    for (const ApiPod& pod : link_->deleted_pods()) {
      if (const auto found = overdue_.find(pod.uid); found != overdue_.end())
        judge(context, pod, found->second);
    }
    judge_lingering(context);
    if (context.once && !findings_.empty()) {
      others_.advance(context, {CheckName::list, CheckName::tasks, CheckName::mounts, CheckName::kubelet});
    }
  }

  void report(const Context& context, Report& report) const override {
    if (!applies(context)) return;
    const NodeView& node = context.node;
    CheckStatus status{.name = CheckName::pods};
    if (!node.pods_settled) {
      status.detail = "waiting for the API server";
    } else if (node.pods_current) {
      status.verdict = undecided_ ? Verdict::unknown : Verdict::healthy;
      status.detail =
          cat(count_of(node.pods.size(), "pod"), ", ", link_->deleted_pods().size(), " terminating");
    } else {
      status.verdict = link_->target() ? Verdict::unknown : Verdict::healthy;
      status.detail =
          cat("which pods are deleted cannot be known without the API server (", link_->problem(), ')');
    }
    report.checks.push_back(std::move(status));
    report.findings.insert(report.findings.end(), findings_.begin(), findings_.end());
    if (link_->target()) {
      report.gauges.push_back({.name = "api_server_up",
                               .help = "Whether the list of this node's pods is current.",
                               .value = node.pods_current ? 1.0 : 0.0});
    }
  }

  bool settled(const Context& context) const override {
    if (!context.node.discovered) return false;
    if (!applies(context)) return true;
    if (!context.node.pods_settled || undecided_ || folders_cadence_.running()) return false;
    if (!context.node.pods_current && !context.has_settled(CheckName::list)) return false;
    if (needs_second_look(context)) return false;
    return findings_.empty() || others_.done();
  }

 private:
  bool applies(const Context& context) const { return context.node.kubelet || link_->target(); }

  // A pod that is being torn down as it should be is gone by then.
  bool needs_second_look(const Context& context) const {
    return context.once && !lingering_.empty() && folder_looks_ < 2;
  }

  void track_overdue(Context& context) {
    if (link_->deleted_pods().empty()) return overdue_.clear();
    const Duration after = context.policy.duration(stuck_after_key);
    std::map<std::string, Overdue> overdue;
    for (const ApiPod& pod : link_->deleted_pods()) {
      if (!pod.deleted_at || context.now < *pod.deleted_at + after) continue;
      if (auto known = overdue_.extract(pod.uid)) {
        overdue.insert(std::move(known));
      } else if (!context.once || (folder_looks_ == 0 && !folders_cadence_.running())) {
        overdue[pod.uid] = {.noticed = context.now, .unexplained_since = context.now};
      }
    }
    overdue_ = std::move(overdue);
  }

  // Nothing is raised on the word of the watch alone, or before the pod's remains have been looked at.
  bool has_facts(const Context& context, const Overdue& overdue) const {
    if (overdue.raised) return true;
    const bool confirmed =
        context.once || link_->confirmed_at() >= overdue.noticed || !context.node.pods_current;
    return confirmed && folders_at_ >= overdue.noticed && processes_at_ >= overdue.noticed;
  }

  void inspect(Context& context) {
    const bool urgent =
        std::ranges::any_of(overdue_, [&](const auto& pod) { return !has_facts(context, pod.second); });
    const bool node_at_fault =
        std::ranges::any_of(overdue_, [](const auto& pod) { return !pod.second.finalizers_only; });
    const Duration since_confirmed = context.now - link_->confirmed_at();
    if (!context.once && context.node.pods_current &&
        since_confirmed >= (urgent          ? 5s
                            : node_at_fault ? confirmation_period
                                            : forever)) {
      link_->confirm();
    }
    const Duration period = urgent ? 2s : inspection_period;
    if (needs_second_look(context) && context.now >= folders_at_ + second_look_under_once)
      folders_cadence_.hurry();
    inspect_folders(context, period);
    if (urgent || node_at_fault) inspect_processes(context, period);
  }

  void inspect_folders(Context& context, Duration period) {
    const NodeView& node = context.node;
    const Runtime* runtime = kubelet_runtime(node);
    // Without the API server it is the runtime that says which pods live.
    const bool infer = !node.pods_current && runtime != nullptr && runtime->health == Health::answering;
    if (!infer) lingering_.clear();
    if ((!infer && overdue_.empty()) || !folders_cadence_.begin(context, period)) return;

    PodFoldersProbe request{.root_dir = node.kubelet.value_or(Kubelet{}).settings.root_dir};
    if (runtime != nullptr) {
      for (const Sandbox& sandbox : runtime->inventory.sandboxes) {
        if (sandbox.ready && !overdue_.contains(sandbox.pod_uid)) request.skip.insert(sandbox.pod_uid);
      }
    }
    context.ask(
        request, "", context.settings(CheckName::pods).timeout,
        [this, infer, started = context.now](Context&, const Result<PodFoldersProbe::Reply>& folders) {
          folders_cadence_.finish();
          folders_at_ = started;
          ++folder_looks_;
          folders_ = folders ? std::optional(*folders) : std::nullopt;
          if (infer) track_lingering(folders.value_or({}));
        });
  }

  void inspect_processes(Context& context, Duration period) {
    if (!processes_cadence_.begin(context, period)) return;
    BlockedProcessProbe request;
    for (const auto& [uid, overdue] : overdue_) {
      request.uids.insert(uid);
      if (context.once || overdue.finalizers_only) continue;
      for (std::string& id : find_remains(context.node, uid).ids) context.node.suspects.insert(std::move(id));
    }
    context.ask(request, "", context.settings(CheckName::pods).timeout,
                [this, started = context.now](Context&, const Result<BlockedProcessProbe::Reply>& blocked) {
                  processes_cadence_.finish();
                  processes_at_ = started;
                  blocked_ = blocked ? std::optional(*blocked) : std::nullopt;
                });
  }

  void track_lingering(const PodFoldersProbe::Reply& folders) {
    std::map<std::string, Time> lingering;
    for (const auto& [uid, folder] : folders) {
      if (!folder.has_run || folder.volumes.empty()) continue;
      lingering[uid] = lingering_.contains(uid) ? lingering_[uid] : folders_at_;
    }
    lingering_ = std::move(lingering);
  }

  Remains remains_of(const Context& context, const std::string& uid) const {
    Remains remains = find_remains(context.node, uid);
    if (folders_) {
      const PodFolder folder = folders_->contains(uid) ? folders_->at(uid) : PodFolder{};
      remains.volumes = folder.volumes;
      if (remains.pod.empty()) remains.pod = folder.pod;
    }
    remains.processes_known = blocked_.has_value();
    if (blocked_ && blocked_->contains(uid)) remains.blocked = blocked_->at(uid);
    return remains;
  }

  void judge(const Context& context, const ApiPod& pod, Overdue& overdue) {
    if (!has_facts(context, overdue)) {
      undecided_ = true;
      return;
    }
    const Remains remains = remains_of(context, pod.uid);
    Finding finding = stuck_finding(context, pod, remains);
    const bool current = context.node.pods_current;
    overdue.finalizers_only = only_finalizers_hold(context, pod, remains);
    const std::optional<Cause> cause = find_cause(context, pod.uid, remains);
    if (overdue.finalizers_only || cause || !current) overdue.unexplained_since = context.now;

    if (!current && find_pod_fault(context, pod.uid) == nullptr) {
      // The kubelet cannot report a pod gone either, so the outage itself may be all there is to it.
      overdue.raised = false;
      return;
    }
    if (overdue.finalizers_only) {
      blame_finalizers(pod, finding);
    } else if (cause) {
      attach(*cause, finding);
      overdue.last_cause = cause;
    } else if (!overdue.raised && is_catching_up(context)) {
      undecided_ = true;
      return;
    } else {
      explain_without_cause(context, pod, remains, overdue, finding);
    }
    overdue.raised = true;
    findings_.push_back(std::move(finding));
  }

  // After an outage the kubelet reconnects with a back-off of its own, of up to a minute.
  bool is_catching_up(const Context& context) const {
    return link_->current_since() != Time{} &&
           context.now < link_->current_since() + 2 * context.policy.duration(stuck_after_key);
  }

  static void explain_without_cause(const Context& context, const ApiPod& pod, const Remains& remains,
                                    const Overdue& overdue, Finding& finding) {
    const Duration patience = context.policy.duration(unexplained_after_key);
    const bool waited = context.now >= overdue.unexplained_since + patience;
    if (overdue.last_cause && !waited) {
      attach(*overdue.last_cause, finding);
      finding.cause += " (that is over now)";
      finding.remedy = "wait for the kubelet to try again, which it does within about two minutes";
      return;
    }
    list_ruled_out(context, pod, remains, finding);
    if (waited) finding.escalate_now = cat("no cause was found in ", patience);
  }

  void judge_lingering(const Context& context) {
    if (lingering_.empty()) return;
    const Duration after = context.once ? 1s : context.policy.duration(stuck_after_key);
    for (const auto& [uid, since] : lingering_) {
      if (folders_at_ < since + after || std::ranges::count(findings_, uid, &Finding::pod_uid) > 0) continue;
      const Remains remains = remains_of(context, uid);
      if (remains.running > 0) continue;
      Finding finding = lingering_finding(uid, remains.pod, remains, link_->problem());
      if (const auto cause = find_cause(context, uid, remains)) attach(*cause, finding);
      findings_.push_back(std::move(finding));
    }
  }

  std::shared_ptr<Link> link_;
  std::map<std::string, Overdue> overdue_;
  std::map<std::string, Time> lingering_;  // Since when.
  std::vector<Finding> findings_;
  bool undecided_ = false;
  Awaited others_;

  Cadence folders_cadence_;
  Time folders_at_{};
  std::uint64_t folder_looks_ = 0;
  std::optional<PodFoldersProbe::Reply> folders_;
  Cadence processes_cadence_;
  Time processes_at_{};
  std::optional<BlockedProcessProbe::Reply> blocked_;
};

}  // namespace

std::unique_ptr<Check> make_pods_check(std::shared_ptr<Link> link) {
  return std::make_unique<PodsCheck>(std::move(link));
}

}  // namespace watchdog::cluster
