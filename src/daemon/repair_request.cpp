#include "daemon/repair_request.h"

#include <algorithm>
#include <functional>

#include "base/text.h"

namespace watchdog {
namespace {

// Each approval changes it, so that a token serves only once.
std::string token_prefix(const Incident& incident) {
  return cat(incident.approval ? incident.approval->time.time_since_epoch().count() : 0, "-");
}

}  // namespace

Result<Json> answer_repair(Engine& engine, const Json& request) {
  const std::string& id = request["incident"].text();
  const std::vector<Incident>& incidents = engine.state().incidents;
  const auto incident = std::ranges::find(incidents, id, &Incident::id);
  if (incident == incidents.end())
    return invalid(cat("there is no incident \"", id, "\"; `runtime-watchdog incidents` lists them"));
  const std::string& token = request["token"].text();
  const std::string user = request["user"].text().empty() ? "root" : request["user"].text();
  if (!token.empty() && incident->approval && !token.starts_with(token_prefix(*incident))) {
    // A client sends its request again if the reply was lost.
    if (incident->approval->user == user) return Json::object();
    return invalid(
        cat(incident->approval->user, " has allowed a repair meanwhile, so nothing more is allowed"));
  }

  const Result<HeldRepair> held = engine.held_repair(*incident);
  if (held.failed_with(ErrorKind::unavailable)) return Json::object().set("not_yet", held.error().message);
  if (!held) return invalid(cat("incident ", id, " is left alone: ", held.error().message));
  const std::string shown = cat(held->scope, '\n', held->harm, '\n', join(held->containers, "\n"));
  const std::string expected = cat(token_prefix(*incident), std::hash<std::string>{}(shown));
  if (token.empty()) {
    Json reply = Json::object().set("incident", id).set("reason", name_of(incident->diagnosis.reason));
    reply.set("message", incident->diagnosis.message).set("action", held->action).set("held", held->why);
    reply.set("harm", held->harm).set("containers", Json::array_of(held->containers));
    return Json::object().set("repair", std::move(reply)).set("token", expected);
  }
  if (token != expected)
    return invalid("the repair is no longer the one that was shown, so nothing is allowed; ask again");
  engine.approve(id, *held, user);
  return Json::object();
}

}  // namespace watchdog
