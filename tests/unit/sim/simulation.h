#pragma once

#include <functional>
#include <map>
#include <memory>
#include <ostream>

#include "checks/registry.h"

namespace watchdog {

inline void PrintTo(const Reason& reason, std::ostream* out) {
  *out << reason.name;
}

class Engine;
struct Effects;

// The real engine with the given modules, in simulated time. The test stands in for the workers.
class Simulation {
 public:
  using AddModule = void (*)(Modules&);

  // `policy` is the text of a policy file. With `once`, the engine runs as it does for `check`.
  explicit Simulation(std::vector<AddModule> modules, const std::string& policy = "", bool once = false);
  ~Simulation();

  // `answer` is `Result<Request::Reply>(const Request&)`. It is called when the job starts, and may call
  // reply_after(). Actions that have no answer succeed; other such jobs end as ErrorKind::local.
  template <class Request, class Answer>
  void on(Answer answer) {
    answers_[std::string(Request::kind)] = [answer](const std::string& bytes) -> Result<std::string> {
      const Result<typename Request::Reply> reply = answer(*wire::decode<Request>(bytes));
      if (!reply) return reply.error();
      return wire::encode(*reply);
    };
  }
  // Delays the answer being given. Past the job's timeout, it becomes ErrorKind::timeout.
  void reply_after(Duration delay) { delay_ = delay; }

  void run_for(Duration duration);
  // Under `once`: runs until every check has settled, for at most a minute, and returns how long that took.
  Duration run_until_settled();
  // A new engine, with only what the old one had saved. The view of the node starts empty.
  void restart_watchdog();
  void set_policy(const std::string& policy);
  void jump_wall_clock(Duration by) { wall_offset_ += by; }

  Time now() const { return now_; }
  WallTime wall() const { return WallTime{now_.time_since_epoch() + wall_offset_}; }
  Engine& engine() { return *engine_; }
  NodeView& node();  // For the test to fill in what the absent modules would.
  const Report& report() const;
  const std::vector<Incident>& incidents() const;
  std::vector<Reason> reasons() const;

  struct Started {
    Time time;
    Job job;
  };
  const std::vector<Started>& jobs() const { return jobs_; }
  std::size_t count(std::string_view kind) const;
  std::size_t steps() const { return steps_; }
  // The kinds of the repair and escalation jobs that were started, in order. Dumps are left out.
  std::vector<std::string> repairs() const;
  // Each recorded action of each incident, as "restart:held".
  std::vector<std::string> records() const;

  State disk;  // What the store holds.
  bool systemd_obeys_trigger = true;

 private:
  struct Reply {
    std::uint64_t id;
    Result<std::string> bytes;
  };

  void step();
  void carry_out(Effects effects);

  std::vector<AddModule> modules_;
  Policy policy_;
  bool once_;
  std::unique_ptr<Engine> engine_;
  Time now_{1h};
  Time wake_{};
  Duration wall_offset_ = 24h * 365 * 56;
  Duration delay_{};
  std::map<std::string, std::function<Result<std::string>(const std::string&)>> answers_;
  std::multimap<Time, Reply> replies_;
  std::vector<Started> jobs_;
  std::size_t steps_ = 0;
};

}  // namespace watchdog
