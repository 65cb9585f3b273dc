#include "host/handlers.h"

#include "base/text.h"
#include "checks/registry.h"
#include "host/host_name.h"
#include "host/subprocess.h"
#include "outputs/json_view.h"
#include "remediation/alerts.h"

namespace watchdog {
namespace alerts {
namespace {

std::string message_for(const SendRequest& request, const std::string& node) {
  return Json::object()
             .set("event", name_of(request.event))
             .set("node", node)
             .set("mode", request.mode)
             .set("test", request.test)
             .set("repeat", request.repeat)
             .set("left_out", request.left_out)
             .set("incident", incidents_json({request.incident}).items().at(0))
             .dump() +
         "\n";
}

// On a sick node systemd or its bus may be frozen, or refuse a unit because /run is full. The exit code of
// systemd-run does not tell that from a failure of the command, so a trial comes first.
bool can_start_unit(const std::string& description, Deadline deadline) {
  const Deadline trial = deadline.at_most(std::min<Duration>(deadline.left() / 2, 10s));
  return static_cast<bool>(run_program({.command = {"true"}, .unit_description = description}, trial).output);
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

Result<std::string> send(const SendRequest& request, Deadline deadline) {
  if (request.command.empty()) return invalid("it has no command");
  if (find_program(request.command[0]).empty())
    return Error{ErrorKind::not_found, cat(printable(request.command[0]), " is missing or not executable")};
  std::string node = request.node.empty() ? host_name() : request.node;
  const std::string unit = cat("Alert ", request.alert, " of runtime-watchdog");
  const ProgramResult ran =
      run_program({.command = request.command,
                   .input = message_for(request, node),
                   .unit_description = can_start_unit(unit + " (trial)", deadline) ? unit : "",
                   .secrets = secrets_in(request.command)},
                  deadline);
  if (ran.output) return node;
  return Error{ErrorKind::failed,
               cat(ran.output.error().message, ran.errors.empty() ? "" : output_marker, ran.errors)};
}

}  // namespace
}  // namespace alerts

void add_alerts_handlers(Handlers& handlers) {
  handlers.add<alerts::SendRequest>(alerts::send);
}

}  // namespace watchdog
