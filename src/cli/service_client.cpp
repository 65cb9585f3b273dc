#include "cli/service_client.h"

#include <thread>

#include "base/text.h"
#include "daemon/control_socket.h"
#include "host/unix_socket.h"

namespace watchdog {
namespace {

Result<Json> exchange(const Json& request, Deadline deadline) {
  const Result<Fd> socket = connect_unix(control_socket_path, deadline);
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
  Result<Json> reply = exchange(request, deadline);
  while (!reply) {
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
    std::this_thread::sleep_for(100ms);
    reply = exchange(request, deadline);
  }
  const Json& refusal = (*reply)["error"];
  if (!refusal.is_null())
    return Error{(*reply)["denied"].boolean() ? ErrorKind::denied : ErrorKind::failed, refusal.text()};
  return reply;
}

}  // namespace watchdog
