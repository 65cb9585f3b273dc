// Reads Docker's files, since an inspect waits for the lock that a hanging start holds.
#include "clients/docker.h"

#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <tuple>

#include "base/text.h"
#include "checks/starts/probes/probes.h"
#include "clients/journal.h"
#include "clients/kubernetes/formats.h"
#include "host/fd.h"
#include "host/proc.h"
#include "kubelet/log.h"

namespace watchdog::starts {
namespace {

constexpr std::size_t max_containers = 200;
constexpr Duration lock_wait = 1s;
constexpr Duration daemon_startup = 1min;

// Fields of HostConfig that no start fails on, or that are read one by one. Each has a space on both sides.
constexpr std::string_view plain_fields =
    " AutoRemove CgroupnsMode ConsoleSize ContainerIDFile LogConfig MaskedPaths Memory MemorySwap "
    "MemorySwappiness"
    " ReadonlyPaths RestartPolicy ShmSize ";
constexpr std::string_view usual_values =
    " bridge crun default host json-file local none private runc shareable ";

std::vector<PodError> read_errors(const DockerScan& request, Deadline deadline) {
  const Time origin = boot_time_now() - monotonic_now();
  std::vector<PodError> errors;
  // The journald log driver files a container's output under Docker's unit, by another transport.
  std::ignore =
      read_journal({"_TRANSPORT=stdout", "_SYSTEMD_UNIT=" + request.unit}, [&](const JournalEntry& entry) {
        if (!entry.monotonic || origin + *entry.monotonic <= request.since) return false;
        std::optional<PodError> error = parse_docker_error(entry.field("MESSAGE"));
        if (error) {
          error->first = error->last = origin + *entry.monotonic;
          errors.push_back(std::move(*error));
        }
        return errors.size() < max_containers && !deadline.passed();
      });
  return errors;
}

// A creation that failed has no id. Those whose errors differ only in ids and numbers get the same one.
std::string make_up_id(std::string error) {
  std::erase_if(error, [](char letter) { return std::isxdigit(static_cast<unsigned char>(letter)) != 0; });
  std::string id = cat(std::hash<std::string>{}(error));
  id.resize(64, '0');
  return id;
}

Json read_json(const std::string& path) {
  return Json::parse(read_or_empty(path)).value_or({});
}

// Returns its config.v2.json.
Json add_spec(const std::string& root_dir, const std::string& id, Scan& scan) {
  const std::string folder = cat(root_dir, "/containers/", id);
  Json config = read_json(folder + "/config.v2.json");
  const Json host = read_json(folder + "/hostconfig.json");
  if (!config.is_null() && !host.is_null()) scan.specs[id] = parse_docker_container(config, host);
  return config;
}

// Docker keeps its last 256 events, which tell of containers that are gone.
void add_events(const DockerScan& request, Deadline deadline, Scan& scan) {
  const WallTime wall = wall_time_now();
  const Time now = boot_time_now();
  const std::string target =
      cat("/events?since=1&until=", format_decimal(to_seconds(wall.time_since_epoch()), 6),
          "&filters=", kubernetes::escape_url(R"({"type":["container"],"event":["create","start"]})"));
  add_docker_events(ask_docker(request.endpoint, {.target = target}, deadline).value_or(""), wall, now, scan);
}

// This profile counts equal stacks, so it is small. It does not say which container is being started.
Result<bool> is_starting_any(const Endpoint& docker, Deadline deadline) {
  const Result<std::string> profile =
      ask_docker({.socket = docker.socket}, {.target = "/debug/pprof/goroutine?debug=1"}, deadline);
  if (!profile) return profile.error();
  return contains(*profile, "(*Daemon).containerStart+");
}

// An inspect that waits for the lock stays in dockerd after we have left, so callers send none twice.
bool is_locked(const DockerScan& request, const std::string& id, Deadline deadline) {
  return deadline.left() >= 2 * lock_wait &&
         ask_docker(request.endpoint, {.target = cat("/containers/", id, "/json")}, Deadline(lock_wait))
             .failed_with(ErrorKind::timeout);
}

// A start writes nothing until it has mounted the image and has an address, but it holds the container's
// lock.
std::optional<Time> find_locked_since(const DockerScan& request, const std::string& id, Time saved,
                                      Time begun, Deadline deadline) {
  const auto known = request.under_way.find(id);
  // Any file that has been written since then shows that the start has moved on.
  if (known != request.under_way.end() && saved <= known->second + 1s && begun + 1s < known->second)
    return known->second;
  if (!is_locked(request, id, deadline)) return std::nullopt;
  return saved > request.since ? saved : boot_time_now();
}

void add_stopped(const DockerScan& request, const std::string& id, const Result<bool>& starting_any,
                 Deadline deadline, Scan& scan) {
  // A start writes these two files with its network, and the state when it has ended.
  const std::string folder = cat(request.root_dir, "/containers/", id);
  const std::optional<Time> saved = modified_at(folder + "/config.v2.json");
  if (!saved) return;
  const Time begun =
      std::max(modified_at(folder + "/hostname"), modified_at(folder + "/resolv.conf")).value_or(Time{});
  std::optional<Time> since;
  if (begun > std::max(*saved + 1ms, scan.daemons_started)) {
    // The files look the same after a start whose end could not be saved, as on a full disk.
    if (starting_any.value_or(true) && (request.under_way.contains(id) || is_locked(request, id, deadline)))
      since = begun;
  } else if (starting_any.value_or(false)) {
    since = find_locked_since(request, id, *saved, begun, deadline);
  }
  // As it starts, dockerd saves each container again, with an error of any age.
  const bool is_old = begun <= scan.daemons_started && *saved < scan.daemons_started + daemon_startup;
  if (!since && (*saved <= request.since || is_old)) return;
  const Json config = add_spec(request.root_dir, id, scan);
  const std::string& error = config["State"]["Error"].text();
  if (config["State"]["Running"].boolean()) return;
  if (since) {
    scan.under_way[id] = *since;
  } else if (!error.empty() && std::ranges::count(scan.errors, id, &PodError::uid) == 0) {
    scan.errors.push_back(
        {.uid = id, .stage = PodStage::start, .text = shorten_error(error), .first = *saved, .last = *saved});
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
  const auto add_word = [&spec](std::string_view word) {
    if (!word.empty()) spec.options.push_back({.value = shorten(word, 200)});
  };
  // Most images set these two, and an error about either names it.
  add_word(config["Config"]["WorkingDir"].text());
  for (const std::string_view part : split(config["Config"]["User"].text(), ":")) {
    const std::optional<std::int64_t> number = parse_integer(part);
    if (!number) add_word(part);
    if (number && (*number < 0 || *number > 65535)) add("User", config["Config"]["User"]);
  }
  for (const char* key : {"Domainname", "MacAddress"}) add(key, config["Config"][key]);
  if (config["Config"]["Hostname"].text().size() > 64) add("Hostname", config["ID"]);
  for (const Json& network : config["NetworkSettings"]["Networks"].items()) {
    add_word(network["NetworkID"].text());  // A network that was made again has the same name.
    if (!is_unset(network["IPAMConfig"])) add("IPAMConfig", config["ID"]);
  }
  return spec;
}

std::optional<PodError> parse_docker_error(std::string_view line) {
  if (!contains(line, "Handler for POST ")) return std::nullopt;
  // Handler for POST /v1.41/containers/ID/start returned error: TEXT
  // Newer versions have the route in the message, and the path and the text in fields.
  KubeletLogRecord record = parse_log_record(line);
  const std::string_view message = record.message;
  constexpr std::string_view marker = " returned error";
  const std::size_t end = message.find(marker);
  if (!message.starts_with("Handler for POST ") || end == std::string::npos) return std::nullopt;
  const std::string_view url = record.fields["request-url"];
  const std::vector<std::string_view> path =
      split(url.empty() ? message.substr(0, end) : url.substr(0, url.find('?')), "/");
  if (path.size() < 2) return std::nullopt;
  const std::string text =
      shorten_error(url.empty() ? message.substr(std::min(end + marker.size() + 1, message.size()))
                                : std::string_view(record.fields["error-response"]));
  const std::string_view parent = path[path.size() - 2];
  if (path.back() == "create" && parent == "containers")
    return PodError{.uid = make_up_id(text), .stage = PodStage::create, .text = text};
  if (path.size() < 3 || path.back() != "start" || !is_container_id(parent) ||
      path[path.size() - 3] != "containers")
    return std::nullopt;
  return PodError{.uid = std::string(parent), .stage = PodStage::start, .text = text};
}

void add_docker_events(std::string_view events, WallTime wall, Time now, Scan& scan) {
  for (const std::string_view line : split(events, "\n")) {
    const Json event = Json::parse(line).value_or({});
    const Json& about = event["Actor"]["Attributes"];
    const std::string& id = event["Actor"]["ID"].text();
    const std::string image = shorten(about["image"].text(), 200);
    if (event["Action"].text() == "start") {
      const Time time = now - std::max(wall - WallTime(Duration(event["timeNano"].integer() / 1000)), 0us);
      scan.last_start = std::max(scan.last_start, std::optional(time));
      scan.images_run.insert(image);
    } else if (std::ranges::count(scan.errors, id, &PodError::uid) > 0) {
      scan.specs.try_emplace(
          id, Spec{.name = about["name"].text(), .settings_lost = true, .containers = {{.image = image}}});
    }
  }
}

Result<Scan> scan_docker(const DockerScan& request, Deadline job_deadline) {
  const Deadline deadline = job_deadline.at_most(job_deadline.left() * 3 / 4);
  Scan scan{.daemons_started = started_at(request.pid)};
  if (!request.unit.empty()) scan.errors = read_errors(request, deadline.at_most(deadline.left() / 2));
  const Result<bool> starting_any =
      request.stopped.empty() ? false
                              : is_starting_any(request.endpoint, deadline.at_most(deadline.left() / 4));
  const Deadline for_stopped = deadline.at_most(deadline.left() * 3 / 4);
  for (const std::string& id : request.stopped) {
    if (scan.specs.size() >= max_containers || for_stopped.passed()) break;
    add_stopped(request, id, starting_any, for_stopped, scan);
  }
  for (const PodError& error : scan.errors) {
    if (!scan.specs.contains(error.uid)) add_spec(request.root_dir, error.uid, scan);
  }
  add_events(request, deadline.at_most(deadline.left() / 2), scan);
  if (scan.errors.empty() && scan.under_way.empty() && !request.has_errors) return scan;
  const Duration offset = wall_time_now().time_since_epoch() - boot_time_now().time_since_epoch();
  for (const std::string& id : request.running) {
    if (scan.specs.size() >= 2 * max_containers || deadline.passed()) break;
    if (const auto started =
            kubernetes::parse_timestamp(add_spec(request.root_dir, id, scan)["State"]["StartedAt"].text()))
      scan.last_start = std::max(scan.last_start, std::optional(Time{started->time_since_epoch() - offset}));
  }
  return scan;
}

Result<Scan> watch_docker(const DockerWatch& request, Deadline job_deadline) {
  const Deadline deadline = job_deadline.at_most(request.length);
  const std::string folder = request.root_dir + "/containers";
  const Fd inotify(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  const int top = inotify ? inotify_add_watch(inotify.get(), folder.c_str(), IN_CREATE) : -1;
  if (top < 0) return errno_error("watch " + folder);
  Scan scan;
  std::map<int, std::string> ids;  // By watch descriptor.
  std::array<char, 4096> buffer{};
  pollfd ready{.fd = inotify.get(), .events = POLLIN};
  while (!deadline.passed() && ::poll(&ready, 1, deadline.left_ms()) > 0) {
    const auto size =
        static_cast<std::size_t>(std::max(::read(ready.fd, buffer.data(), buffer.size()), ssize_t{0}));
    inotify_event event{};
    for (std::size_t at = 0; at < size; at += sizeof event + event.len) {
      std::memcpy(&event, &buffer[at], sizeof event);
      if (event.wd == top && event.len > 0 && ids.size() < max_containers) {
        // Docker saves each file by renaming it.
        const std::string id = &buffer[at + sizeof event];
        event.wd = inotify_add_watch(ready.fd, cat(folder, '/', id).c_str(), IN_MOVED_TO);
        if (event.wd >= 0) ids[event.wd] = id;
      }
      if (const auto id = ids.find(event.wd); id != ids.end()) add_spec(request.root_dir, id->second, scan);
    }
  }
  return scan;
}

}  // namespace watchdog::starts
