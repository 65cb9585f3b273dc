// Reads Docker's files, since an inspect waits for the lock that a hanging start holds.
#include "clients/docker.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "checks/starts/probes/probes.h"
#include "clients/journal.h"
#include "clients/kubernetes/formats.h"
#include "host/proc.h"
#include "kubelet/log.h"

namespace watchdog::starts {
namespace {

constexpr std::size_t max_containers = 200;

// Fields of HostConfig that no start fails on, or that are read one by one. Each has a space on both sides.
constexpr std::string_view plain_fields =
    " AutoRemove CgroupnsMode ConsoleSize ContainerIDFile LogConfig MaskedPaths Memory MemorySwap "
    "MemorySwappiness"
    " ReadonlyPaths RestartPolicy ShmSize ";
constexpr std::string_view usual_values = " bridge default host json-file local none private runc shareable ";

std::vector<PodError> read_errors(const DockerScan& request, Deadline deadline) {
  const Time origin = boot_time_now() - monotonic_now();
  std::vector<PodError> errors;
  // The journald log driver files a container's output under Docker's unit, by another transport.
  std::ignore =
      read_journal({"_TRANSPORT=stdout", "_SYSTEMD_UNIT=" + request.unit}, [&](const JournalEntry& entry) {
        if (!entry.monotonic || origin + *entry.monotonic <= request.since) return false;
        std::optional<PodError> error = parse_docker_error(entry.field("MESSAGE"));
        // Much about a creation is the caller's choice, and the log does not tell who called. Docker's folder
        // is not.
        if (error && (error->stage == PodStage::start || contains(error->text, request.root_dir + '/'))) {
          error->first = error->last = origin + *entry.monotonic;
          errors.push_back(std::move(*error));
        }
        return errors.size() < max_containers && !deadline.passed();
      });
  return errors;
}

Json read_json(const std::string& path) {
  return Json::parse(read_or_empty(path)).value_or({});
}

// Returns its config.v2.json.
Json add_spec(const DockerScan& request, const std::string& id, Scan& scan) {
  const std::string folder = cat(request.root_dir, "/containers/", id);
  Json config = read_json(folder + "/config.v2.json");
  if (!config.is_null())
    scan.specs[id] = parse_docker_container(config, read_json(folder + "/hostconfig.json"));
  return config;
}

// Docker keeps its last events, which tell of containers that are gone.
void add_events(const DockerScan& request, Deadline deadline, Scan& scan) {
  const WallTime wall = wall_time_now();
  const Time now = boot_time_now();
  const auto stamp = [&](Time time) {
    return format_decimal(to_seconds((wall - (now - time)).time_since_epoch()), 6);
  };
  const std::string target =
      cat("/events?since=", stamp(request.since - 1min), "&until=", stamp(now),
          "&filters=", kubernetes::escape_url(R"({"type":["container"],"event":["create","start"]})"));
  const std::string events = ask_docker(request.endpoint, {.target = target}, deadline).value_or("");
  for (const std::string_view line : split(events, "\n")) {
    const Json event = Json::parse(line).value_or({});
    const Json& about = event["Actor"]["Attributes"];
    const std::string& id = event["Actor"]["ID"].text();
    if (event["Action"].text() == "start") {
      const Time time = now - std::max(wall - WallTime(Duration(event["timeNano"].integer() / 1000)), 0us);
      scan.last_start = std::max(scan.last_start, std::optional(time));
    } else if (std::ranges::count(scan.errors, id, &PodError::uid) > 0) {
      scan.specs.try_emplace(
          id, Spec{.name = about["name"].text(), .containers = {{.image = about["image"].text()}}});
    }
  }
}

}  // namespace

Spec parse_docker_container(const Json& config, const Json& host) {
  Spec spec{.name = std::string(base_name(config["Name"].text())),
            .running = config["State"]["Running"].boolean(),
            .containers = {{.image = shorten(config["Config"]["Image"].text(), 200)}},
            .options = {{.value = shorten(config["Path"].text(), 200)}}};
  spec.owner = spec.containers.front().image;
  const auto add = [&spec](const std::string& name, const Json& value) {
    if (!is_unset(value) && !contains(usual_values, cat(' ', value.text(), ' ')))
      spec.options.push_back({.name = name, .value = cat('=', std::hash<std::string>{}(value.dump()))});
  };
  for (const std::string& key : host.keys()) {
    // A port that works for one container is taken for the next, so no other proves it.
    if (!contains(plain_fields, cat(' ', key, ' ')))
      add(key, key == "PortBindings" && !is_unset(host[key]) ? config["ID"] : host[key]);
  }
  if (host["Memory"].integer() < enough_memory) add("Memory", host["Memory"]);
  add("LogConfig", host["LogConfig"]["Type"]);
  for (const char* key : {"User", "WorkingDir", "MacAddress"}) add(key, config["Config"][key]);
  for (const Json& network : config["NetworkSettings"]["Networks"].items()) {
    if (!is_unset(network["IPAMConfig"])) add("IPAMConfig", config["ID"]);
  }
  return spec;
}

std::optional<PodError> parse_docker_error(std::string_view line) {
  if (!contains(line, "Handler for POST ")) return std::nullopt;
  // Handler for POST /v1.41/containers/ID/start returned error: TEXT
  const std::string message = parse_log_record(line).message;
  constexpr std::string_view marker = " returned error: ";
  const std::size_t end = message.find(marker);
  if (!message.starts_with("Handler for POST ") || end == std::string::npos) return std::nullopt;
  const std::vector<std::string_view> path = split(std::string_view(message).substr(0, end), "/");
  if (path.size() < 3) return std::nullopt;
  const std::string text = shorten_error(message.substr(end + marker.size()));
  const std::string_view parent = path[path.size() - 2];
  if (path.back() == "create" && parent == "containers")
    return PodError{.uid = std::string(64, '0'), .stage = PodStage::create, .text = text};
  if (path.back() != "start" || !is_container_id(parent) || path[path.size() - 3] != "containers")
    return std::nullopt;
  return PodError{.uid = std::string(parent), .stage = PodStage::start, .text = text};
}

Result<Scan> scan_docker(const DockerScan& request, Deadline job_deadline) {
  const Deadline deadline = job_deadline.at_most(job_deadline.left() * 3 / 4);
  Scan scan{.daemons_started = started_at(request.pid)};
  if (!request.unit.empty()) scan.errors = read_errors(request, deadline.at_most(deadline.left() / 2));
  for (const std::string& id : request.stopped) {
    if (scan.specs.size() >= max_containers || deadline.passed()) break;
    // A start writes the hostname as it begins, and the state when it has ended.
    const std::string folder = cat(request.root_dir, "/containers/", id);
    const std::optional<Time> saved = modified_at(folder + "/config.v2.json");
    const std::optional<Time> begun =
        std::max(modified_at(folder + "/hostname"), modified_at(folder + "/resolv.conf"));
    if (!saved) continue;
    const bool under_way = begun && *begun > std::max(*saved + 1ms, scan.daemons_started);
    if (!under_way && *saved <= request.since) continue;
    const Json config = add_spec(request, id, scan);
    const std::string& error = config["State"]["Error"].text();
    if (config["State"]["Running"].boolean()) continue;
    if (under_way) {
      scan.under_way[id] = *begun;
    } else if (!error.empty()) {
      scan.errors.push_back({.uid = id,
                             .stage = PodStage::start,
                             .text = shorten_error(error),
                             .first = *saved,
                             .last = *saved});
    }
  }
  if (scan.errors.empty() && scan.under_way.empty() && !request.has_errors) return scan;
  for (const PodError& error : scan.errors) {
    if (!scan.specs.contains(error.uid)) add_spec(request, error.uid, scan);
  }
  const Duration offset = wall_time_now().time_since_epoch() - boot_time_now().time_since_epoch();
  for (const std::string& id : request.running) {
    if (scan.specs.size() >= 2 * max_containers || deadline.passed()) break;
    if (const auto started =
            kubernetes::parse_timestamp(add_spec(request, id, scan)["State"]["StartedAt"].text()))
      scan.last_start = std::max(scan.last_start, std::optional(Time{started->time_since_epoch() - offset}));
  }
  add_events(request, deadline, scan);
  return scan;
}

}  // namespace watchdog::starts
