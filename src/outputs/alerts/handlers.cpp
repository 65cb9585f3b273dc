#include "host/handlers.h"

#include "base/text.h"
#include "checks/registry.h"
#include "host/host_name.h"
#include "host/process.h"
#include "host/subprocess.h"
#include "host/unix_socket.h"
#include "outputs/json_view.h"
#include "remediation/alerts.h"

namespace watchdog {
namespace alerts {
namespace {

std::string message_for(const SendRequest& request) {
  return Json::object()
             .set("event", name_of(request.event))
             .set("node", request.node.empty() ? host_name() : request.node)
             .set("mode", request.mode)
             .set("test", request.test)
             .set("repeat", request.repeat)
             .set("left_out", request.left_out)
             .set("incident", incidents_json({request.incident}).items().at(0))
             .dump() +
         "\n";
}

// systemd-run needs the bus, which on a sick node may be frozen or gone. A bare AUTH asks it only which
// methods it has. sd-bus would wait 90 s for that answer.
bool bus_answers(Deadline deadline) {
  const Result<Fd> bus = connect_unix(system_bus_socket, deadline);
  return bus && send_all(bus->get(), cat('\0', "AUTH\r\n"), deadline) &&
         !receive_some(bus->get(), 256, deadline).value_or("").empty();
}

// The pieces of the arguments, since an error may quote only the path of a URL or the value of an option.
std::vector<std::string> secrets_in(const std::vector<std::string>& command) {
  std::vector<std::string> secrets;
  for (std::size_t index = 1; index < command.size(); ++index) {
    const std::vector<std::string_view> pieces = split(command[index], " \t\n/:=?&@\"';");
    // A script for `sh -c` is made of common words, which its errors use too.
    const std::size_t shortest = contains(command[index], " ") ? 12 : 6;
    for (const std::string_view piece : pieces) {
      if (piece.size() >= shortest && !piece.starts_with('-')) secrets.emplace_back(piece);
    }
  }
  return secrets;
}

Result<Done> send(const SendRequest& request, Deadline deadline) {
  if (request.command.empty()) return invalid("it has no command");
  if (find_program(request.command[0]).empty())
    return Error{ErrorKind::not_found, cat(printable(request.command[0]), " is missing or not executable")};
  const bool own_unit = bus_answers(deadline.at_most(std::min<Duration>(deadline.left() / 2, 10s)));
  const ProgramResult ran =
      run_program({.command = request.command,
                   .environment = {cat("PATH=", usual_path)},
                   .input = message_for(request),
                   .unit_description = own_unit ? cat("Alert ", request.alert, " of runtime-watchdog") : "",
                   .secrets = secrets_in(request.command)},
                  deadline);
  if (ran.output) return Done{};
  return Error{ErrorKind::failed,
               cat(ran.output.error().message, ran.errors.empty() ? "" : output_marker, ran.errors)};
}

}  // namespace
}  // namespace alerts

void add_alerts_handlers(Handlers& handlers) {
  handlers.add<alerts::SendRequest>(alerts::send);
}

}  // namespace watchdog
