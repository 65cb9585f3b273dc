#include "clients/systemd.h"

#include <systemd/sd-bus.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "host/unix_socket.h"

namespace watchdog {
namespace {

constexpr const char* manager_path = "/org/freedesktop/systemd1";
constexpr const char* manager_interface = "org.freedesktop.systemd1.Manager";

std::string unit_path(const std::string& unit) {
  char* encoded = nullptr;
  if (sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit.c_str(), &encoded) < 0) return manager_path;
  const std::unique_ptr<char, void (*)(void*)> owned(encoded, free);
  return encoded;
}

std::string read_text(sd_bus_message* message) {
  const char* value = nullptr;
  return message != nullptr && sd_bus_message_read(message, "s", &value) > 0 ? value : "";
}

std::vector<std::string> read_texts(sd_bus_message* message) {
  std::vector<std::string> texts;
  if (message == nullptr || sd_bus_message_enter_container(message, 'a', "s") <= 0) return texts;
  for (const char* value = nullptr; sd_bus_message_read(message, "s", &value) > 0;) texts.emplace_back(value);
  return texts;
}

std::vector<char*> c_strings(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Systemd::Systemd(Deadline deadline) : deadline_(deadline), bus_(nullptr, sd_bus_close_unref) {
  Result<Fd> socket = connect_unix("/run/systemd/private", deadline);
  const bool through_broker = socket.failed_with(ErrorKind::denied);
  if (through_broker) socket = connect_unix("/run/dbus/system_bus_socket", deadline);
  if (!socket) {
    failure_ = Error{socket.error().kind, cat("cannot reach systemd: ", socket.error().message)};
    return;
  }
  sd_bus* bus = nullptr;
  int status = sd_bus_new(&bus);
  bus_.reset(bus);
  if (status >= 0) status = sd_bus_set_fd(bus, socket->get(), socket->get());
  if (status >= 0) socket->release();
  if (status >= 0) status = sd_bus_set_bus_client(bus, through_broker ? 1 : 0);
  if (status >= 0) status = sd_bus_start(bus);
  // sd_bus_call() would wait 90 s for the handshake, whatever its own timeout.
  while (status >= 0 && sd_bus_is_ready(bus) <= 0) {
    status = deadline.passed() ? -ETIMEDOUT : sd_bus_process(bus, nullptr);
    if (status == 0) status = sd_bus_wait(bus, static_cast<std::uint64_t>(deadline.left().count()));
  }
  if (status < 0) failure_ = errno_error("cannot reach systemd", -status);
}

Systemd::Message Systemd::new_call(const std::string& path, const char* interface, const char* method,
                                   const std::vector<std::string>& arguments) {
  sd_bus_message* call = nullptr;
  if (failure_) return {call, sd_bus_message_unref};
  int status = sd_bus_message_new_method_call(bus_.get(), &call, "org.freedesktop.systemd1", path.c_str(),
                                              interface, method);
  for (const std::string& argument : arguments) {
    if (status >= 0) status = sd_bus_message_append(call, "s", argument.c_str());
  }
  if (status < 0) failure_ = errno_error(method, -status);
  return {call, sd_bus_message_unref};
}

Systemd::Message Systemd::send(const Message& call) {
  sd_bus_message* reply = nullptr;
  if (failure_) return {reply, sd_bus_message_unref};
  sd_bus_error error{};
  // A timeout of 0 would mean the default of 25 s.
  const auto timeout = static_cast<std::uint64_t>(std::max<Duration>(deadline_.left(), 1us).count());
  if (const int status = sd_bus_call(bus_.get(), call.get(), timeout, &error, &reply); status < 0) {
    failure_ = errno_error("systemd", -status);
    if (error.message != nullptr) failure_->message = cat("systemd: ", error.message);
    if (sd_bus_error_has_name(&error, SD_BUS_ERROR_UNKNOWN_PROPERTY) > 0)
      failure_->kind = ErrorKind::unimplemented;
  }
  sd_bus_error_free(&error);
  return {reply, sd_bus_message_unref};
}

Systemd::Message Systemd::get(const std::string& path, const char* interface, const char* property) {
  Message reply = send(new_call(path, "org.freedesktop.DBus.Properties", "Get",
                                {cat("org.freedesktop.systemd1.", interface), property}));
  if (reply && sd_bus_message_enter_container(reply.get(), 'v', nullptr) <= 0) reply.reset();
  return reply;
}

void Systemd::forgive_unknown_property() {
  if (failure_ && failure_->kind == ErrorKind::unimplemented) failure_.reset();
}

std::string Systemd::text(const std::string& unit, const char* interface, const char* property) {
  return read_text(get(unit_path(unit), interface, property).get());
}

std::uint64_t Systemd::number(const std::string& unit, const char* interface, const char* property) {
  const Message reply = get(unit_path(unit), interface, property);
  std::uint64_t wide = 0;
  std::uint32_t narrow = 0;
  if (!reply || sd_bus_message_read(reply.get(), "t", &wide) > 0) return wide;
  const bool read = sd_bus_message_read(reply.get(), "u", &narrow) > 0 ||
                    sd_bus_message_read(reply.get(), "i", &narrow) > 0;
  return read ? narrow : 0;
}

bool Systemd::flag(const std::string& unit, const char* property) {
  const Message reply = get(unit_path(unit), "Unit", property);
  int value = 0;
  return reply && sd_bus_message_read(reply.get(), "b", &value) > 0 && value != 0;
}

std::vector<std::string> Systemd::names(const std::string& unit, const char* property) {
  return read_texts(get(unit_path(unit), "Unit", property).get());
}

std::string Systemd::job_type(const std::string& unit) {
  const Message reply = get(unit_path(unit), "Unit", "Job");
  std::uint32_t id = 0;
  const char* path = nullptr;
  if (!reply || sd_bus_message_read(reply.get(), "(uo)", &id, &path) <= 0 || id == 0) return "";
  std::string type = read_text(get(path, "Job", "JobType").get());
  if (!failure_ || failure_->kind == ErrorKind::timeout) return type;
  // The job ended between the two calls. The caller's view is a moment old, so it still counts as pending.
  failure_.reset();
  return "unknown";
}

std::vector<std::string> Systemd::start_command(const std::string& unit) {
  const Message reply = get(unit_path(unit), "Service", "ExecStart");
  if (!reply || sd_bus_message_enter_container(reply.get(), 'a', nullptr) <= 0 ||
      sd_bus_message_enter_container(reply.get(), 'r', nullptr) <= 0 ||
      sd_bus_message_skip(reply.get(), "s") < 0) {
    return {};
  }
  return read_texts(reply.get());
}

std::vector<std::string> Systemd::environment(const std::string& unit) {
  return read_texts(get(unit_path(unit), "Service", "Environment").get());
}

std::vector<std::string> Systemd::environment_files(const std::string& unit) {
  const Message reply = get(unit_path(unit), "Service", "EnvironmentFiles");
  std::vector<std::string> paths;
  if (!reply || sd_bus_message_enter_container(reply.get(), 'a', nullptr) <= 0) return paths;
  for (const char* path = nullptr; sd_bus_message_read(reply.get(), "(sb)", &path, nullptr) > 0;)
    paths.emplace_back(path);
  return paths;
}

std::vector<std::string> Systemd::stream_paths(const std::string& socket_unit) {
  const Message reply = get(unit_path(socket_unit), "Socket", "Listen");
  std::vector<std::string> paths;
  if (!reply || sd_bus_message_enter_container(reply.get(), 'a', nullptr) <= 0) return paths;
  const char* type = nullptr;
  for (const char* address = nullptr; sd_bus_message_read(reply.get(), "(ss)", &type, &address) > 0;) {
    if (std::string_view(type) == "Stream" && address[0] == '/') paths.emplace_back(address);
  }
  return paths;
}

bool Systemd::is_stopping() {
  return read_text(get(manager_path, "Manager", "SystemState").get()) == "stopping";
}

std::vector<LoadedUnit> Systemd::loaded_units(const std::vector<std::string>& names) {
  const Message call = new_call(manager_path, manager_interface, "ListUnitsByPatterns", {});
  if (call) {
    sd_bus_message_append_strv(call.get(), nullptr);
    sd_bus_message_append_strv(call.get(), c_strings(names).data());
  }
  const Message reply = send(call);
  std::vector<LoadedUnit> units;
  if (!reply || sd_bus_message_enter_container(reply.get(), 'a', nullptr) <= 0) return units;
  const char* name = nullptr;
  const char* load_state = nullptr;
  const char* active_state = nullptr;
  const char* job = nullptr;
  while (sd_bus_message_read(reply.get(), "(ssssssouso)", &name, nullptr, &load_state, &active_state, nullptr,
                             nullptr, nullptr, nullptr, &job, nullptr) > 0) {
    // Between two automatic restarts, a service is inactive for a moment.
    const bool starting =
        std::string_view(active_state) == "inactive" && std::string_view(job).ends_with("start");
    if (std::string_view(load_state) != "not-found")
      units.push_back({name, starting ? "activating" : active_state});
  }
  return units;
}

std::string Systemd::enqueue(const char* method, const std::string& unit, const char* mode) {
  const Message reply = send(new_call(manager_path, manager_interface, method, {unit, mode}));
  const char* job = nullptr;
  return reply && sd_bus_message_read(reply.get(), "o", &job) > 0 ? job : "";
}

std::optional<std::string> Systemd::wait_for_job(const std::string& job, Deadline deadline) {
  while (!failure_ && !deadline.passed()) {
    sd_bus_message* received = nullptr;
    int status = sd_bus_process(bus_.get(), &received);
    const Message message(received, sd_bus_message_unref);
    if (status == 0) status = sd_bus_wait(bus_.get(), static_cast<std::uint64_t>(deadline.left().count()));
    if (status < 0 && status != -EINTR) failure_ = errno_error("systemd", -status);
    const char* path = nullptr;
    const char* result = nullptr;
    if (message && sd_bus_message_is_signal(received, manager_interface, "JobRemoved") > 0 &&
        sd_bus_message_read(received, "uoss", nullptr, &path, nullptr, &result) > 0 && path == job) {
      return result;
    }
  }
  return std::nullopt;
}

void Systemd::start_transient(const TransientService& service) {
  const Message call =
      new_call(manager_path, manager_interface, "StartTransientUnit", {service.name, "fail"});
  if (failure_) return;
  int status = 0;
  const auto check = [&status](int result) { status = std::min(status, result); };
  const auto set = [&](const char* property, const char* type, auto... values) {
    check(sd_bus_message_append(call.get(), "(sv)", property, type, values...));
  };
  check(sd_bus_message_open_container(call.get(), 'a', "(sv)"));
  set("Description", "s", service.description.c_str());
  set("PartOf", "as", 1, service.part_of.c_str());
  set("After", "as", 1, service.part_of.c_str());
  // It must not wait for a boot that the wedged daemon may be holding up.
  set("DefaultDependencies", "b", 0);
  set("Conflicts", "as", 1, "shutdown.target");
  set("CollectMode", "s", "inactive-or-failed");
  set("Restart", "s", "on-failure");
  set("RestartForceExitStatus", "(aiai)", 0, 3, SIGHUP, SIGINT, SIGTERM);
  set("StartLimitIntervalUSec", "t", static_cast<std::uint64_t>(Duration(1h).count()));
  set("StartLimitBurst", "u", 5U);
  if (service.time_limit > 0s)
    set("RuntimeMaxUSec", "t", static_cast<std::uint64_t>(service.time_limit.count()));
  set("OOMScoreAdjust", "i", -999);
  set("NoNewPrivileges", "b", 1);
  set("StandardOutputFileDescriptor", "h", service.output);
  // The fd wins over StandardOutput=, but if both settings were "journal", errors would go to the fd too.
  set("StandardOutput", "s", "null");
  set("StandardError", "s", "journal");

  check(sd_bus_message_open_container(call.get(), 'r', "sv"));
  check(sd_bus_message_append(call.get(), "s", "ExecStart"));
  check(sd_bus_message_open_container(call.get(), 'v', "a(sasb)"));
  check(sd_bus_message_open_container(call.get(), 'a', "(sasb)"));
  check(sd_bus_message_open_container(call.get(), 'r', "sasb"));
  check(sd_bus_message_append(call.get(), "s", service.command.at(0).c_str()));
  check(sd_bus_message_append_strv(call.get(), c_strings(service.command).data()));
  check(sd_bus_message_append(call.get(), "b", 0));
  for (int open = 5; open > 0; --open) check(sd_bus_message_close_container(call.get()));
  check(sd_bus_message_append(call.get(), "a(sa(sv))", 0));
  if (status < 0) failure_ = errno_error("StartTransientUnit", -status);
  send(call);
}

void Systemd::reset_failed(const std::string& unit) {
  send(new_call(manager_path, manager_interface, "ResetFailedUnit", {unit}));
}

}  // namespace watchdog
