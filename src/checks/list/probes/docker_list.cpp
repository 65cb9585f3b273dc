#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "checks/list/probes/probes.h"
#include "clients/http/http.h"
#include "host/proc.h"

namespace watchdog {
namespace {

Result<HttpResponse> get(const Endpoint& endpoint, const std::string& target, Deadline deadline) {
  Result<HttpResponse> response = http_request({.socket = endpoint.socket}, {.target = target}, deadline);
  if (!response || response->status == 200) return response;
  // An authorization plugin that turns us away says nothing about the daemon's health.
  const bool denied = response->status == 401 || response->status == 403;
  return Error{
      denied ? ErrorKind::denied : ErrorKind::failed,
      cat("GET ", target, " gave status ", response->status, ": ", shorten(trim(response->body), 300))};
}

// No one version serves both old and new daemons, so we speak the daemon's own.
Result<std::string> negotiate(const Endpoint& endpoint, Deadline deadline) {
  Result<HttpResponse> response = get(endpoint, "/_ping", deadline);
  if (!response) return response.error();
  const std::string& version = response->headers["api-version"];
  const bool plain = !version.empty() && version.size() < 10 &&
                     version.find_first_not_of("0123456789.") == std::string::npos;
  return plain ? version : std::string("1.24");
}

ContainerState docker_state(const std::string& state) {
  if (state == "running") return ContainerState::running;
  if (state == "paused") return ContainerState::paused;
  if (state == "created") return ContainerState::created;
  return state == "exited" || state == "dead" ? ContainerState::exited : ContainerState::unknown;
}

std::string name_in(const Json& listed) {
  const std::vector<Json>& names = listed["Names"].items();
  return names.empty() ? "" : std::string(base_name(names.front().text()));
}

Container to_container(const Json& listed, const ListProbe& probe) {
  constexpr std::int64_t latest = std::int64_t{1} << 40;
  Container container{
      .id = listed["Id"].text(),
      .name = name_in(listed),
      .state = docker_state(listed["State"].text()),
      .created =
          WallTime(std::chrono::seconds(std::clamp<std::int64_t>(listed["Created"].integer(), 0, latest)))};
  const Json& labels = listed["Labels"];
  for (std::size_t index = 0; index < labels.keys().size(); ++index)
    add_label(container, labels.keys()[index], labels.items()[index].text(), probe.labels);
  return container;
}

Result<ListReply> list_in(const std::string& api, const ListProbe& probe, Deadline deadline) {
  const Result<HttpResponse> response =
      get(probe.endpoint, cat("/v", api, "/containers/json?all=1"), deadline);
  if (!response) return response.error();
  const Result<Json> list = Json::parse(response->body);
  if (list.failed_with(ErrorKind::too_large)) return list.error();
  if (!list || list->type() != Json::Type::array)
    return Error{ErrorKind::invalid, "the list is not a JSON array"};
  if (list->items().size() > max_list_entries) return Error{ErrorKind::too_large, "the list is too long"};

  ListReply reply{.docker_api = api,
                  .bytes = std::ssize(response->body),
                  .digest = digest_of(join(probe.labels, " "), 0)};
  for (const Json& listed : list->items()) {
    reply.digest += digest_of(listed["Id"].text() + name_in(listed),
                              static_cast<std::uint64_t>(docker_state(listed["State"].text())));
  }
  if (reply.digest == probe.known_digest) return reply;
  reply.inventory.emplace();
  for (const Json& listed : list->items()) reply.inventory->containers.push_back(to_container(listed, probe));
  return reply;
}

}  // namespace

Result<ListReply> list_docker(const ListProbe& probe, Deadline deadline) {
  if (!probe.endpoint.docker_api.empty()) {
    // An error status may mean that another version of the daemon has taken over.
    Result<ListReply> reply = list_in(probe.endpoint.docker_api, probe, deadline);
    if (!reply.failed_with(ErrorKind::failed)) return reply;
  }
  const Result<std::string> api = negotiate(probe.endpoint, deadline);
  if (!api) return api.error();
  return list_in(*api, probe, deadline);
}

Result<Done> ping_docker(const Endpoint& endpoint, Deadline deadline) {
  const Result<HttpResponse> response =
      http_request({.socket = endpoint.socket}, {.target = "/_ping"}, deadline);
  if (!response) return response.error();
  return Done{};
}

Result<DockerInfo> read_docker_info(const DockerInfoProbe& probe, Deadline deadline) {
  const Result<HttpResponse> response =
      get(probe.endpoint, cat("/v", probe.endpoint.docker_api, "/info"), deadline);
  if (!response) return response.error();
  const Result<Json> info = Json::parse(response->body);
  if (!info) return info.error();
  return DockerInfo{(*info)["LiveRestoreEnabled"].boolean(), (*info)["ServerVersion"].text(),
                    (*info)["RuncCommit"]["ID"].text()};
}

Result<int> count_auto_remove(const AutoRemoveProbe& probe, Deadline deadline) {
  const Result<std::vector<std::string>> ids = list_folder(probe.root_dir + "/containers");
  int remapped = 0;
  // With userns-remap, the root is a folder called UID.GID.
  for (const std::string& name : list_folder(probe.root_dir).value_or({})) {
    if (split(name, ".").size() != 2 || name.find_first_not_of("0123456789.") != std::string::npos) continue;
    const Result<int> count = count_auto_remove({cat(probe.root_dir, '/', name)}, deadline);
    if (!count) return count.error();
    remapped += *count;
  }
  if (ids.failed_with(ErrorKind::not_found) && exists(probe.root_dir)) return remapped;
  if (!ids) return ids.error();
  return remapped + static_cast<int>(std::ranges::count_if(*ids, [&probe](const std::string& id) {
           const auto read = [&](std::string_view file) {
             return Json::parse(read_or_empty(cat(probe.root_dir, "/containers/", id, "/", file)))
                 .value_or({});
           };
           return read("hostconfig.json")["AutoRemove"].boolean() &&
                  read("config.v2.json")["State"]["Running"].boolean();
         }));
}

}  // namespace watchdog
