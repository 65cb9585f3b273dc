#include "daemon/service.h"

#include <systemd/sd-daemon.h>

#include <csignal>

#include "base/text.h"
#include "daemon/control_socket.h"
#include "daemon/log.h"
#include "daemon/repair_request.h"
#include "daemon/runner.h"
#include "daemon/worker_protocol.h"
#include "engine/keys.h"
#include "host/deadline.h"
#include "host/file.h"
#include "host/memory.h"
#include "outputs/json_view.h"
#include "policy/show.h"

namespace watchdog {
namespace {

// Discovery alone gets a reply from a worker more often than this. If none comes, we are wedged ourselves,
// and stop pinging systemd's watchdog.
constexpr Duration progress_window = 45s;
constexpr Duration stop_timeout = 20s;
// Within the unit's TimeoutAbortSec=.
constexpr Duration abort_timeout = 4s;
// How long `status` waits for the saved state at a start.
constexpr Duration status_wait = 2s;
// By this exit code, the unit file tells an escalation to systemd from a crash.
constexpr int exit_escalated = 75;

// Workers inherit our environment, and must not speak for us.
std::string take_notify_socket() {
  const char* value = getenv("NOTIFY_SOCKET");
  std::string path = value == nullptr ? "" : value;
  unsetenv("NOTIFY_SOCKET");
  return path;
}

Json refusal(std::string_view message, bool denied = false) {
  return Json::object().set("error", message).set("denied", denied);
}

// The actions that have been started, and that a pause therefore cannot hold.
Json actions_under_way(const State& state) {
  Json actions = Json::array();
  for (const Incident& incident : state.incidents) {
    if (!incident.attempt || incident.attempt->action == name_of(Action::dump)) continue;
    actions.push(Json::object()
                     .set("incident", incident.id)
                     .set("action", incident.attempt->action)
                     .set("reason", name_of(incident.diagnosis.reason))
                     .set("subject", incident.subject)
                     .set_unless_empty("unit", incident.diagnosis.unit));
  }
  return actions;
}

class Service {
 public:
  Service(ServiceOptions options, const LoadedPolicy& policy)
      : options_(std::move(options)),
        runner_(accept_policy(policy), {.can_notify = !systemd_.path.empty()}) {}

  Result<int> run() {
    // A service whose lock has been deleted does not hold the new one yet.
    if (!exists(control_socket_path) && service_is_running())
      return Error{ErrorKind::unavailable, "another runtime-watchdog is already running on this node"};
    if (const Result<Done> locked = control_.lock(); !locked) return locked.error();
    EventLoop& loop = runner_.loop();
    const std::array signals{loop.on_signal(SIGHUP, [this] { reload(); }),
                             loop.on_signal(SIGTERM, [this] { stop(); }),
                             loop.on_signal(SIGINT, [this] { stop(); })};
    check_run_folder();
    std::uint64_t watchdog_microseconds = 0;
    if (sd_watchdog_enabled(1, &watchdog_microseconds) > 0)
      ping_period_ = Duration(static_cast<std::int64_t>(watchdog_microseconds / 4));
    keep_heap_small();
    lock_used_memory();
    log_.write({LogLevel::info, cat("Started in ", engine().current_policy().text(keys::mode), " mode.")});
    systemd_.send("READY=1");

    for (;;) {
      check_run_folder();
      const Effects effects = runner_.step();
      for (const LogRecord& record : effects.log) log_.write(record);
      if (engine().loaded() && !std::exchange(pause_was_read_, true)) log_pause();
      log_.flush();
      if (effects.notify) escalate_to_systemd();
      const Time now = boot_time_now();
      control_.serve(now);
      report_to_systemd(now);
      heap_.trim_if_due(now);
      if (stop_by_ && (!has_work_to_finish() || now >= *stop_by_)) break;
      runner_.wait(std::min(pinged_ + ping_period_, control_.wake_time()));
    }
    return escalated_ ? exit_escalated : 0;
  }

 private:
  Engine& engine() { return runner_.engine(); }

  // Returns the policy for the engine.
  Policy accept_policy(LoadedPolicy loaded) {
    for (const std::string& warning : loaded.warnings) log_.write({LogLevel::warning, warning});
    facts_.policy_files = loaded.files;
    if (options_.dry_run) loaded.policy.set(keys::mode, {.text = "observe", .origin = "--dry-run"});
    return std::move(loaded.policy);
  }

  // Docker never ends an exec by itself, so one that we left would stay in its container.
  bool has_work_to_finish() { return !engine().at_rest() || runner_.pool().is_running("exec"); }

  // A full or emptied /run must not keep us from watching.
  void check_run_folder() {
    Result<Done> reachable = control_.lock();
    if (reachable) reachable = control_.listen();
    std::vector<Gap> gaps;
    if (!reachable) {
      gaps.push_back({"control-socket", cat("commands cannot reach the service: ", reachable.error().message),
                      "make room in /run; until then, stop the service in place of `pause`"});
    }
    if (!facts_.policy_error.empty()) {
      gaps.push_back({"policy-refused",
                      "the policy on disk was refused, and would stop the service at its next start",
                      "run `runtime-watchdog policy check`, correct the policy and reload"});
    }
    engine().set_service_gaps(std::move(gaps));
  }

  void escalate_to_systemd() {
    // systemd answers with the watchdog signal, which is no crash this time.
    abort_signal_ = {};
    abort_signal_ = runner_.loop().on_signal(SIGABRT, [this] {
      engine().acknowledge_notify();
      engine().stop_repairing();
      escalated_ = true;
      stop_by_ = boot_time_now() + abort_timeout;
    });
    systemd_.send("WATCHDOG=trigger");
  }

  void report_to_systemd(Time now) {
    if (std::string line = status_line(engine(), facts_);
        line != status_line_ && systemd_.send(cat("STATUS=", line))) {
      status_line_ = std::move(line);
    }
    // A ping is sent early if we are awake anyway, which saves a wake-up.
    if (now < pinged_ + ping_period_ / 2) return;
    pinged_ = now;
    if (now < std::max(runner_.last_reply(), facts_.started) + progress_window) systemd_.send("WATCHDOG=1");
  }

  void stop() {
    if (stop_by_) return;
    systemd_.send("STOPPING=1");
    engine().stop_repairing();
    stop_by_ = boot_time_now() + stop_timeout;
  }

  void reload() {
    systemd_.send(cat("RELOADING=1\nMONOTONIC_USEC=", monotonic_now().count()));
    const auto on_loaded = [this, number = ++reloads_](const Result<std::string>& bytes) {
      if (number != reloads_) return;
      const Result<LoadedPolicy> loaded = wire::decode_result<LoadedPolicy>(bytes);
      facts_.policy_error = loaded ? "" : loaded.error().message;
      if (loaded) {
        engine().set_policy(accept_policy(*loaded));
        log_.write({LogLevel::info,
                    cat("Reloaded the policy, in ", engine().current_policy().text(keys::mode), " mode.")});
      } else {
        log_.write({LogLevel::error, cat("The last good policy stays in force: ", facts_.policy_error)});
      }
      finished_reloads_ = number;
      if (!stop_by_) systemd_.send("READY=1");
    };
    runner_.pool().submit(make_job(LoadPolicyRequest{options_.source}, "", 5s), on_loaded);
  }

  ControlSocket::Reply answer(const Json& request, bool from_root) {
    const std::string& command = request["command"].text();
    if (command == "status" || command == "incidents") {
      return [this, from_root, is_status = command == "status"]() -> std::optional<Json> {
        const Time now = boot_time_now();
        if (!engine().loaded() && (!is_status || now < facts_.started + status_wait)) return std::nullopt;
        if (!is_status && from_root) heap_.hurry();
        facts_.stuck_workers = runner_.pool().stuck_workers();
        return is_status ? status_json(engine(), facts_, now, from_root)
                         : incidents_json(engine().state().incidents, from_root);
      };
    }
    if (command == "policy" && from_root) {
      return [this] {
        return Json::object().set("policy", show_policy(engine().current_policy(), Shown::changes));
      };
    }
    if (command != "pause" && command != "resume" && command != "reload" && command != "repair")
      return [] { return refusal("the service does not know this command"); };
    if (!from_root) return [command] { return refusal(cat("only root may ", command), true); };
    if (command == "repair") return repair(request);
    if (command != "reload") {
      return pause(std::clamp(Duration(request["microseconds"].integer()), Duration{}, forever),
                   request["user"].text(), request["reason"].text());
    }
    reload();
    return [this, number = reloads_]() -> std::optional<Json> {
      if (finished_reloads_ < number) return std::nullopt;
      return Json::object().set_unless_empty("policy_error", facts_.policy_error);
    };
  }

  // The reply waits until an approval has been saved.
  ControlSocket::Reply repair(const Json& request) {
    return [this, request, reply = std::optional<Json>{}]() mutable -> std::optional<Json> {
      if (!reply && engine().loaded() && !stop_by_) {
        const Result<Json> answered = answer_repair(engine(), request);
        reply = answered ? *answered : refusal(answered.error().message);
        runner_.step_now();
      }
      return engine().keeper().all_settled() ? reply : std::nullopt;
    };
  }

  // Also at each start, since a pause may have been set while there was no service to log it.
  void log_pause() {
    const State& state = engine().state();
    const Duration left = state.paused_until.value_or(Time{}) - boot_time_now();
    if (left <= 0s) return;
    LogRecord record{LogLevel::notice,
                     cat("Repairs are paused for ", std::chrono::ceil<std::chrono::seconds>(left),
                         state.pause_user.empty() ? "" : " by ", state.pause_user,
                         state.pause_reason.empty() ? "." : ": ", state.pause_reason)};
    if (!state.pause_user.empty()) record.fields["PAUSE_USER"] = state.pause_user;
    if (!state.pause_reason.empty()) record.fields["PAUSE_REASON"] = state.pause_reason;
    log_.write(record);
  }

  // A length of 0 resumes. The reply waits for the save.
  ControlSocket::Reply pause(Duration length, const std::string& user, const std::string& reason) {
    return [this, length, user, reason, revision = StateKeeper::Revision{}]() mutable -> std::optional<Json> {
      const StateKeeper& keeper = engine().keeper();
      if (revision == 0 && keeper.loaded()) {
        revision = engine().pause(boot_time_now() + length, user, reason);
        log_pause();
        if (length == 0s)
          log_.write({LogLevel::notice,
                      cat("The pause command's hold has ended", user.empty() ? "" : ", by ", user, ".")});
        runner_.step_now();
      }
      if (revision == 0 || !keeper.settled(revision)) return std::nullopt;
      const bool in_run = keeper.survives_restart(revision);
      // A disk that is merely slow is waited for, unless /run has the change.
      if (!in_run && !keeper.disk_failed(revision)) return std::nullopt;
      if (!in_run)
        return refusal(cat("it is in force, but only until the service restarts: ", keeper.problem()));
      Json reply = Json::object().set("still_paused_by", engine().view().paused_by);
      if (!keeper.on_disk(revision))
        reply.set("state_error", keeper.problem().empty() ? "the disk is slow" : keeper.problem());
      return reply.set("under_way", actions_under_way(engine().state()));
    };
  }

  ServiceOptions options_;
  DatagramSender systemd_{take_notify_socket()};
  Log log_;
  ServiceFacts facts_{.started = boot_time_now()};
  Runner runner_;
  ControlSocket control_{runner_.loop(),
                         [this](const Json& request, bool root) { return answer(request, root); }};
  std::string status_line_;
  Duration ping_period_ = forever;
  Time pinged_;
  HeapTrimmer heap_{true};
  int reloads_ = 0;
  int finished_reloads_ = 0;
  bool pause_was_read_ = false;
  bool escalated_ = false;
  EventSource abort_signal_;
  std::optional<Time> stop_by_;
};

}  // namespace

Result<int> run_service(const ServiceOptions& options, const LoadedPolicy& policy) {
  return Service(options, policy).run();
}

}  // namespace watchdog
