#include "cli/queries.h"

#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "base/text.h"
#include "daemon/control_socket.h"
#include "daemon/runner.h"
#include "host/file.h"
#include "host/unix_socket.h"
#include "outputs/json_view.h"
#include "store/state_file.h"

namespace watchdog {
namespace {

Result<Json> exchange(const Json& request, Deadline deadline) {
  const bool as_root = geteuid() == 0 && exists(root_socket_path);
  const Result<Fd> socket = connect_unix(as_root ? root_socket_path : control_socket_path, deadline);
  if (!socket) return socket.error();
  if (const Result<Done> sent = send_all(socket->get(), request.dump() + "\n", deadline); !sent)
    return sent.error();
  std::string text;
  for (;;) {
    const Result<std::string> piece = receive_some(socket->get(), 65536, deadline);
    if (!piece) return piece.error();
    if (piece->empty()) break;
    text += *piece;
  }
  return text.empty() ? Error{ErrorKind::refused, "it closed the connection"} : Json::parse(text);
}

}  // namespace

Result<Json> ask_service(const Json& request, Duration timeout) {
  const Deadline deadline(timeout);
  for (;; std::this_thread::sleep_for(100ms)) {
    Result<Json> reply = exchange(request, deadline);
    if (reply && (*reply)["error"].is_null()) return reply;
    if (reply)
      return Error{(*reply)["denied"].boolean() ? ErrorKind::denied : ErrorKind::failed,
                   (*reply)["error"].text()};
    const ErrorKind kind = reply.error().kind;
    if (kind != ErrorKind::timeout && kind != ErrorKind::denied && !service_is_running()) {
      return Error{
          ErrorKind::not_found,
          "the service is not running; start it with `systemctl start runtime-watchdog`, or diagnose "
          "once with `runtime-watchdog check`"};
    }
    if (kind == ErrorKind::denied || deadline.passed()) {
      return Error{kind == ErrorKind::denied ? kind : ErrorKind::timeout,
                   cat("the service does not answer: ", reply.error().message)};
    }
  }
}

Diagnosed diagnose_once(const Policy& policy, const std::set<CheckInfo>& only) {
  // This leaves time to end the workers and to print, within the promised 15 s.
  const Time deadline = boot_time_now() + 13s;
  Runner runner(policy, {.once = true, .only = only});
  // One more step after they have settled, so that each check has seen the others' last findings.
  for (bool settled = false;;) {
    runner.step();
    const bool was_settled = std::exchange(settled, runner.engine().settled());
    if ((settled && was_settled) || boot_time_now() >= deadline) break;
    if (!settled) runner.wait(deadline);
  }
  return {runner.engine().final_report(), runner.engine().view()};
}

std::string operator_name() {
  for (const char* variable : {"SUDO_USER", "DOAS_USER"}) {
    const char* name = std::getenv(variable);
    if (name != nullptr && *name != '\0') return shorten(name, 64);
  }
  return "root";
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
  while (waiting > 0) loop.run_until(pool.supervise(boot_time_now()));
  return results;
}

}  // namespace watchdog
