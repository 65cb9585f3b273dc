#pragma once

#include <deque>
#include <map>

#include "checks/resources/starvation.h"
#include "engine/check.h"

namespace watchdog::resources {

// Whether a check of this daemon is missing its answers.
bool is_failing(const Context& context, std::string_view daemon);

// Looks closely at a daemon while it fails a check or shows strain, and leaves it alone otherwise.
class StarvationWatch {
 public:
  void advance(Context& context, const std::vector<Daemon>& daemons);
  void observe(const Usage& usage);
  void report(Report& report) const;
  bool explains_a_failure() const;
  bool settled(const Context& context) const;

  // The same as NodeView::shortages.
  std::map<std::string, std::string> shortages(const Context& context) const;

 private:
  struct Watched {
    Daemon daemon;
    Cadence probes;
    bool strained = false;
    std::optional<Time> failing_since;
    bool failed = false;
    bool awaits_probe = false;  // No probe has ended since it began to fail.

    std::optional<Starvation> starvation;
    bool raised = false;
    Time first_seen;
    Time last_seen;
    std::deque<bool> recent;           // Whether each of the last few probes found it starved.
    std::optional<Time> confirmed_at;  // When the starvation was last severe enough to make a call time out.
    bool explains = false;             // It is confirmed, and nothing else accounts for the failure.

    Cadence surveys;
    std::string consumers;
  };

  void advance(Context& context, Watched& watched);
  void probe(Context& context, Watched& watched);
  static void record(const Context& context, Watched& watched, const Result<Waits>& waits);
  void survey_consumers(Context& context, Watched& watched, Bottleneck bottleneck);
  Watched* find(const Daemon& daemon);

  std::map<std::string, Watched> watched_;
};

}  // namespace watchdog::resources
