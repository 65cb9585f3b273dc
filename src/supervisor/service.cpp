#include "supervisor/service.h"

#include <systemd/sd-daemon.h>

#include <csignal>

#include "base/text.h"
#include "core/keys.h"
#include "host/deadline.h"
#include "host/memory.h"
#include "report/json_view.h"
#include "supervisor/control_socket.h"
#include "supervisor/datagram.h"
#include "supervisor/log.h"
#include "supervisor/runner.h"
#include "worker/load_policy.h"

namespace watchdog {
namespace {

// Discovery alone ends a job more often than this, on any node. Silence for longer means that we are wedged.
constexpr Duration progress_window = 45s;
constexpr Duration stop_patience = 20s;
// The unit tells notify from a crash by this exit code.
constexpr int exit_escalated = 75;

// Workers inherit our environment, and must not speak for us.
std::string take_notify_socket() {
  const char* value = getenv("NOTIFY_SOCKET");
  std::string path = value == nullptr ? "" : value;
  unsetenv("NOTIFY_SOCKET");
  return path;
}

Policy effective(LoadedPolicy loaded, const ServiceOptions& options) {
  if (options.dry_run) loaded.policy.set(keys::mode, {.text = "observe", .origin = "--dry-run"});
  return std::move(loaded.policy);
}

Json refusal(std::string_view message, bool denied = false) {
  return Json::object().set("error", message).set("denied", denied);
}

class Service {
 public:
  Service(ServiceOptions options, const LoadedPolicy& policy)
      : options_(std::move(options)),
        runner_(effective(policy, options_), {.can_notify = systemd_.is_set()}) {
    facts_.policy_files = policy.files;
    for (const std::string& warning : policy.warnings) log_.write(LogLevel::warning, warning);
  }

  Result<int> run() {
    EventLoop& loop = runner_.loop();
    const std::array signals{loop.on_signal(SIGHUP, [this] { reload(); }),
                             loop.on_signal(SIGTERM, [this] { stop(); }),
                             loop.on_signal(SIGINT, [this] { stop(); })};
    // A full /run must not keep us from watching.
    if (const Result<Done> listening = control_.listen(); !listening) {
      log_.write(LogLevel::warning, cat("Commands cannot reach the service: ", listening.error().message));
    }
    std::uint64_t watchdog_microseconds = 0;
    if (sd_watchdog_enabled(1, &watchdog_microseconds) > 0)
      ping_period_ = Duration(static_cast<std::int64_t>(watchdog_microseconds / 4));
    keep_heap_small();
    lock_used_memory();
    log_.write(LogLevel::info, cat("Started in ", engine().current_policy().text(keys::mode), " mode."));
    systemd_.send("READY=1");

    while (!stop_by_ || (has_work_to_finish() && boot_time_now() < *stop_by_)) {
      const Effects effects = runner_.step();
      for (const LogRecord& record : effects.log) log_.write(record);
      log_.flush();
      trigger_wanted_ = trigger_wanted_ || effects.notify;
      const Time now = boot_time_now();
      control_.tend(now);
      tell_systemd(now);
      heap_.tend(now);
      runner_.wait(pinged_ + ping_period_);
    }
    return triggered_ ? exit_escalated : 0;
  }

 private:
  Engine& engine() { return runner_.engine(); }

  // Docker never ends an exec by itself, so one that we left would stay in its container.
  bool has_work_to_finish() { return !engine().at_rest() || runner_.pool().is_running("exec"); }

  void tell_systemd(Time now) {
    if (std::string line = status_line(engine(), facts_);
        line != status_line_ && systemd_.send(cat("STATUS=", line))) {
      status_line_ = std::move(line);
    }
    if (trigger_wanted_ && !triggered_ && engine().at_rest()) {
      // systemd answers with the watchdog signal, which is no crash this time.
      abort_signal_ = runner_.loop().on_signal(SIGABRT, [this] { stop_by_ = boot_time_now(); });
      triggered_ = systemd_.send("WATCHDOG=trigger");
    }
    // Early, if we are awake anyway.
    if (now < pinged_ + ping_period_ / 2) return;
    pinged_ = now;
    if (now < std::max(runner_.last_reply(), facts_.started) + progress_window) systemd_.send("WATCHDOG=1");
  }

  void stop() {
    if (stop_by_) return;
    systemd_.send("STOPPING=1");
    engine().stop_repairing();
    stop_by_ = boot_time_now() + stop_patience;
  }

  void reload() {
    const auto monotonic =
        std::chrono::duration_cast<Duration>(std::chrono::steady_clock::now().time_since_epoch());
    systemd_.send(cat("RELOADING=1\nMONOTONIC_USEC=", monotonic.count()));
    runner_.pool().submit(make_job(LoadPolicyRequest{options_.source}, "", 5s),
                          [this, own = ++reloads_](const Result<std::string>& bytes) {
                            if (own != reloads_) return;
                            adopt(wire::decode_result<LoadedPolicy>(bytes));
                            systemd_.send("READY=1");
                          });
  }

  void adopt(const Result<LoadedPolicy>& loaded) {
    facts_.policy_error = loaded ? "" : loaded.error().message;
    if (!loaded)
      return log_.write(LogLevel::error, cat("The last good policy stays in force: ", facts_.policy_error));
    for (const std::string& warning : loaded->warnings) log_.write(LogLevel::warning, warning);
    facts_.policy_files = loaded->files;
    engine().set_policy(effective(*loaded, options_));
    log_.write(LogLevel::info,
               cat("Reloaded the policy, in ", engine().current_policy().text(keys::mode), " mode."));
  }

  std::optional<Json> answer(const Json& request, bool from_root) {
    const std::string& command = request["command"].text();
    facts_.stuck_workers = runner_.pool().stuck_workers();
    if (command == "status") return status_json(engine(), facts_, boot_time_now(), from_root);
    if (!engine().loaded()) return std::nullopt;
    if (command == "incidents") return incidents_json(engine().state().incidents, from_root);
    if (command != "pause" && command != "resume") return refusal("the service does not know this command");
    if (!from_root) return refusal(cat("only root may ", command, " repairs"), true);
    const Duration length = std::clamp(Duration(request["microseconds"].integer()), Duration{}, forever);
    engine().pause(command == "pause" ? std::optional(boot_time_now() + length) : std::nullopt);
    log_.write(LogLevel::notice, command == "pause" ? cat("Repairs are paused for ", length, ".")
                                                    : "The pause command's hold has ended.");
    runner_.hurry();
    return Json::object().set("still_paused_by", engine().view().paused_by);
  }

  ServiceOptions options_;
  DatagramSender systemd_{take_notify_socket()};
  Log log_;
  Runner runner_;
  ControlSocket control_{runner_.loop(),
                         [this](const Json& request, bool root) { return answer(request, root); }};
  ServiceFacts facts_{.started = boot_time_now()};
  std::string status_line_;
  Duration ping_period_ = forever;
  Time pinged_;
  HeapTrimmer heap_{true};
  int reloads_ = 0;
  bool trigger_wanted_ = false;
  bool triggered_ = false;
  EventSource abort_signal_;
  std::optional<Time> stop_by_;
};

}  // namespace

Result<int> run_service(const ServiceOptions& options, const LoadedPolicy& policy) {
  const Result<Fd> lock = take_instance_lock();
  if (!lock) return lock.error();
  return Service(options, policy).run();
}

}  // namespace watchdog
