#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <memory>
#include <vector>

#include "engine/finding.h"
#include "engine/job.h"
#include "engine/node_view.h"
#include "engine/policy.h"

namespace watchdog {

enum class LogLevel { debug, info, notice, warning, error };

// The longest time between two steps. Waking up costs more than most probes, so on a calm node all the work
// is done in the steps that the list needs anyway.
inline constexpr Duration alert_tick = 1s;
inline constexpr Duration calm_tick = 5s;

// Bounds on the policy, for one run of the engine. The service has none.
struct RunLimits {
  Duration min_period{};
  Duration max_timeout = forever;
  int max_threshold = std::numeric_limits<int>::max();
  Duration max_confirmation = forever;
  Duration run_time = forever;
};

// The `check` command has 15 s, so it probes everything once and reports what it sees.
inline constexpr RunLimits single_pass{
    .min_period = forever, .max_timeout = 5s, .max_threshold = 1, .max_confirmation = 0s, .run_time = 12s};

// A check's whole world for one step: the time, the policy, what is known, and a way to ask for more.
class Context {
 public:
  using OnBytes = std::function<void(Context&, const Result<std::string>&)>;

  Context(const Policy& policy_in_force, NodeView& view, const Report& previous_report)
      : policy(policy_in_force), node(view), previous(previous_report) {}
  virtual ~Context() = default;

  Time now;
  WallTime wall;
  // As of the last step, every check passed and nothing was under way.
  bool calm = false;
  // True in the first step after a reload. A time that was planned from the old policy must be planned again.
  bool policy_changed = false;
  const Policy& policy;
  NodeView& node;
  const Report& previous;  // Every check's findings as of the last step.

  // `on_reply(Context&, Result<Request::Reply>)` is called exactly once, in a later step.
  template <class Request, class OnReply>
  void ask(const Request& request, std::string target, Duration timeout, OnReply on_reply) {
    start(make_job(request, std::move(target), timeout),
          [on_reply = std::move(on_reply)](Context& later, const Result<std::string>& bytes) {
            on_reply(later, wire::decode_result<typename Request::Reply>(bytes));
          });
  }

  // Each of these gives a value of the policy as the limits of this run leave it.
  CheckPolicy settings(const CheckInfo& check) const;
  Duration period(Duration wanted) const { return std::max(wanted, limits_.min_period); }
  Duration timeout(Duration wanted) const { return std::min(wanted, limits_.max_timeout); }
  int threshold(std::int64_t wanted) const {
    return static_cast<int>(std::min<std::int64_t>(wanted, limits_.max_threshold));
  }
  // How long a state has to be watched before it counts.
  Duration confirmation(Duration wanted) const { return std::min(wanted, limits_.max_confirmation); }
  // What is left of the run. Work that would take longer is not worth starting.
  Duration time_left() const {
    return limits_.run_time >= forever ? forever : started_ + limits_.run_time - now;
  }

  // Whether work that last began at `last` is due again. If not, there will be a step when it is.
  bool is_due(Time last, Duration every);

  // For work that falls due every `period` and is noticed only in a step: keeps it from being much late.
  void keep_pace(Duration period);

  virtual void start(Job job, OnBytes on_reply) = 0;
  // A step comes with every tick anyway; this asks for one sooner.
  virtual void wake_at(Time time) = 0;
  // See Check::settled(). True for a check that is not running.
  virtual bool has_settled(const CheckInfo& check) const = 0;
  virtual void record_latency(const CheckInfo& check, const std::string& runtime, Duration latency) = 0;
  virtual void log(LogLevel level, std::string message) = 0;

 protected:
  RunLimits limits_;
  Time started_;
};

// Decides what to probe, and what the answers mean. It does no I/O and reads no clock.
class Check {
 public:
  virtual ~Check() = default;

  // Several classes may share a name, if they do not report a status for the same runtime.
  virtual CheckInfo info() const = 0;
  // Called in every step, so it must be cheap when nothing is due.
  virtual void advance(Context& context) = 0;
  // Called in every step. A check that does not apply to this node adds nothing.
  virtual void report(const Context& context, Report& report) const = 0;
  // Called in place of advance() while the policy turns the check off. It takes back what it has written into
  // the view, which must not go on holding or allowing a repair.
  virtual void withdraw(NodeView& /*node*/) const {}
  // Whether it has probed everything once and its report is final, so that `check` may print it.
  virtual bool settled(const Context& context) const = 0;
};

using Checks = std::vector<std::unique_ptr<Check>>;

}  // namespace watchdog
