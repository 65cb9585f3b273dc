#include "cli/queries.h"

#include "base/text.h"
#include "cli/service_client.h"
#include "daemon/runner.h"
#include "host/deadline.h"
#include "outputs/json_view.h"
#include "store/state_file.h"

namespace watchdog {

Diagnosed diagnose_once(const Policy& policy, const std::set<CheckInfo>& only) {
  // This leaves time to end the workers and to print, within the promised 15 s.
  const Time cut_off = boot_time_now() + 13s;
  Runner runner(policy, {.once = true, .only = only});
  // One more step after they have settled, so that each check has seen the others' last findings.
  for (bool settled = false;;) {
    runner.step();
    const bool was_settled = std::exchange(settled, runner.engine().settled());
    if ((settled && was_settled) || boot_time_now() >= cut_off) break;
    if (!settled) runner.wait(cut_off);
  }
  return {runner.engine().final_report(), runner.engine().view()};
}

Result<Json> query_status() {
  return ask_service(Json::object().set("command", "status"));
}

Result<Json> query_incidents() {
  Result<Json> live = ask_service(Json::object().set("command", "incidents"));
  if (live) return live;
  const Result<State> saved = run_job(PeekState{}, 3s);
  if (!saved) return saved.error();
  return incidents_json(saved->incidents);
}

std::vector<Result<std::string>> run_jobs(const std::vector<Job>& jobs) {
  std::vector<Result<std::string>> results(jobs.size(), Error{});
  std::size_t waiting = jobs.size();
  EventLoop loop;
  WorkerPool pool(loop, false);
  for (std::size_t index = 0; index < jobs.size(); ++index) {
    pool.submit(jobs[index], [&, index](Result<std::string> reply) {
      results[index] = std::move(reply);
      --waiting;
    });
  }
  while (waiting > 0) loop.run_until(pool.tend(boot_time_now()));
  return results;
}

}  // namespace watchdog
