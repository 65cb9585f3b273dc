#include "cli/service_client.h"

#include "base/text.h"
#include "host/unix_socket.h"
#include "supervisor/control_socket.h"

namespace watchdog {

Result<Json> ask_service(const Json& request) {
  const Deadline deadline(5s);
  const Result<Fd> socket = connect_unix(control_socket_path, deadline);
  if (socket.failed_with(ErrorKind::not_found) || socket.failed_with(ErrorKind::refused)) {
    return Error{ErrorKind::not_found,
                 "the service is not running; start it with `systemctl start runtime-watchdog`, or diagnose "
                 "once with `runtime-watchdog check`"};
  }
  const auto silent = [](const Error& error) {
    return Error{error.kind, cat("the service does not answer: ", error.message)};
  };
  if (!socket) return silent(socket.error());
  if (const Result<Done> sent = send_all(socket->get(), request.dump() + "\n", deadline); !sent)
    return silent(sent.error());
  std::string text;
  for (;;) {
    const Result<std::string> piece = receive_some(socket->get(), 65536, deadline);
    if (!piece) return silent(piece.error());
    if (piece->empty()) break;
    text += *piece;
  }
  Result<Json> reply = Json::parse(text);
  if (!reply) return silent(reply.error());
  const Json& refusal = (*reply)["error"];
  if (!refusal.is_null())
    return Error{(*reply)["denied"].boolean() ? ErrorKind::denied : ErrorKind::failed, refusal.text()};
  return reply;
}

}  // namespace watchdog
