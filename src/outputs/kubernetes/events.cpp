#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "base/text.h"
#include "checks/pods/keys.h"
#include "checks/pods/reasons.h"
#include "engine/probe.h"
#include "outputs/kubernetes/reporters.h"

namespace watchdog::kubernetes {
namespace {

using namespace pods;

constexpr Duration reminder_period = 30min;  // The API server forgets an event after an hour.
constexpr Duration quiet_period = 5min;
constexpr Duration retry_period = 30s;
constexpr std::size_t queue_limit = 32;
constexpr std::size_t message_limit = 1000;
constexpr int max_attempts = 3;

struct Posted {
  Time at;
  Time last_seen;
};

struct IncidentProgress {
  std::size_t actions = 0;
  bool escalated = false;
};

class EventReporter : public Reporter {
 public:
  void advance(Context& context, const Overview& overview) override {
    const std::optional<ApiTarget>& target = context.node.api.target;
    if (!target || access_of(context.policy) != Access::write) {
      queue_.clear();
      newest_incident_.reset();
      return;
    }
    add_findings(context, overview.report);
    add_incidents(context, overview.state);
    post(context, *target);
  }

 private:
  void add_findings(const Context& context, const Report& report) {
    for (const Finding& finding : report.findings) {
      const bool critical = finding.severity == Severity::critical;
      // A new cause is news; a new duration in the message is not.
      const std::string key =
          cat(finding.subject, ' ', name_of(finding.reason), ' ', name_of(finding.severity), ' ',
              finding.cause_reason ? name_of(*finding.cause_reason) : "", ' ',
              finding.reason == reasons::PodStuckTerminating ? finding.pid : 0);
      const auto known = posted_.find(key);
      // Standing warnings are the same on every node of a fleet, and are posted once.
      const bool reminded = critical || finding.reason == reasons::PodStuckTerminating;
      if (known != posted_.end()) known->second.last_seen = context.now;
      if (known != posted_.end() && (!reminded || context.now < known->second.at + reminder_period)) continue;
      std::string message = finding.message;
      if (!finding.cause.empty()) message += "; cause: " + finding.cause;
      if (!finding.remedy.empty()) message += "; remedy: " + finding.remedy;
      const Event event{
          .pod_uid = finding.pod_uid, .reason = std::string(name_of(finding.reason)), .message = message};
      // A drain during an outage must leave room for the events of its cause.
      if (enqueue(context, event, critical && finding.cause_subject.empty()))
        posted_[key] = {context.now, context.now};
    }
    std::erase_if(posted_,
                  [&](const auto& posted) { return context.now > posted.second.last_seen + quiet_period; });
  }

  void add_incidents(const Context& context, const State& state) {
    // What happened before we started has been posted by our predecessor.
    std::map<std::string, IncidentProgress> open;
    for (const Incident& incident : state.incidents) {
      const bool is_new =
          newest_incident_ && std::cmp_greater(parse_integer(incident.id).value_or(0), *newest_incident_);
      const auto known = incidents_.find(incident.id);
      const IncidentProgress now{incident.actions.size(), incident.escalated.has_value()};
      if (is_new || (newest_incident_ && known != incidents_.end())) {
        add_progress(context, incident, is_new ? IncidentProgress{} : known->second);
      }
      if (!incident.ended) open[incident.id] = now;
    }
    incidents_ = std::move(open);
    newest_incident_ = state.incident_count;
  }

  void add_progress(const Context& context, const Incident& incident, const IncidentProgress& posted) {
    const auto add = [&](bool warning, const char* reason, const std::string& what) {
      const Diagnosis& diagnosis = incident.diagnosis;
      const std::string message = cat(name_of(diagnosis.reason), " (incident ", incident.id, "): ", what);
      enqueue(context,
              {.pod_uid = diagnosis.pod_uid, .warning = warning, .reason = reason, .message = message},
              diagnosis.severity == Severity::critical);
    };
    for (std::size_t index = posted.actions; index < incident.actions.size(); ++index) {
      const ActionRecord& action = incident.actions[index];
      if (action.action == name_of(Action::dump) || action.result == ActionResult::observed) continue;
      const bool done = action.result == ActionResult::done;
      add(!done,
          done                                  ? "RepairApplied"
          : action.result == ActionResult::held ? "RepairHeld"
                                                : "RepairFailed",
          cat(action.action, ": ", action.detail));
    }
    if (incident.escalated && !posted.escalated) add(true, "IncidentEscalated", incident.escalation_cause);
    if (incident.ended && incident.diagnosis.severity == Severity::critical) {
      add(false, "IncidentEnded", incident.proof.empty() ? "the finding has cleared" : incident.proof);
    }
  }

  // On the node, and on the pod as well if it still exists.
  bool enqueue(const Context& context, Event event, bool critical) {
    const auto pod = context.node.pods.find(event.pod_uid);
    const bool on_pod = pod != context.node.pods.end();
    const std::size_t count = on_pod ? 2 : 1;
    const Setting budget = context.policy.get(event_budget_key);
    std::erase_if(spent_, [&](Time time) { return time + budget.window <= context.now; });
    const auto limit = static_cast<std::size_t>(critical ? budget.number : budget.number / 2);
    if (spent_.size() + queue_.size() + count > limit || queue_.size() + count > queue_limit) return false;

    event.message = shorten(printable(event.message), message_limit);
    event.time = context.wall;
    if (on_pod) {
      queue_.push_back(event);
      queue_.back().pod = pod->second.name;
    }
    event.pod_uid.clear();
    queue_.push_back(std::move(event));
    return true;
  }

  void post(Context& context, const ApiTarget& target) {
    if (queue_.empty() || !context.node.pods_current || !post_.due(context, retry_period)) return;
    post_.start(context, {target, queue_.front()}, 10s, [this](Context& later, const Result<Done>& posted) {
      constexpr std::array lasting{ErrorKind::denied, ErrorKind::failed, ErrorKind::conflict,
                                   ErrorKind::not_found};
      const bool transient = !posted && std::ranges::count(lasting, posted.error().kind) == 0;
      if (transient && ++failures_ < max_attempts) return;
      if (!posted) later.log(LogLevel::info, "Cannot post an event: " + posted.error().message);
      if (!queue_.empty()) queue_.pop_front();
      if (!transient) post_.hurry();
      spent_.push_back(later.now);
      failures_ = 0;
    });
  }

  std::map<std::string, Posted> posted_;
  std::map<std::string, IncidentProgress> incidents_;
  std::optional<std::uint64_t> newest_incident_;
  std::deque<Event> queue_;
  std::vector<Time> spent_;
  Probe<PostEvent> post_;
  int failures_ = 0;
};

}  // namespace

std::unique_ptr<Reporter> make_event_reporter() {
  return std::make_unique<EventReporter>();
}

}  // namespace watchdog::kubernetes
