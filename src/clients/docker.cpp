#include "clients/docker.h"

#include "base/text.h"

namespace watchdog {

Result<std::string> ask_docker(const Endpoint& docker, HttpRequest request, Deadline deadline) {
  if (!docker.docker_api.empty()) request.target = cat("/v", docker.docker_api, request.target);
  if (!request.body.empty()) request.headers["Content-Type"] = "application/json";
  Result<HttpResponse> reply = http_request({.socket = docker.socket}, request, deadline);
  if (reply.failed_with(ErrorKind::not_found)) return Error{ErrorKind::refused, reply.error().message};
  if (!reply) return reply.error();
  if (reply->status < 400) return std::move(reply->body);
  const std::string message = Json::parse(reply->body).value_or({})["message"].text();
  ErrorKind kind = reply->status == 404 ? ErrorKind::not_found : ErrorKind::failed;
  if (reply->status == 401 || reply->status == 403) kind = ErrorKind::denied;
  return Error{kind, message.empty() ? cat("Docker answered with status ", reply->status) : message};
}

Result<Json> ask_docker_for_json(const Endpoint& docker, const HttpRequest& request, Deadline deadline) {
  const Result<std::string> body = ask_docker(docker, request, deadline);
  if (!body) return body.error();
  return Json::parse(*body);
}

}  // namespace watchdog
