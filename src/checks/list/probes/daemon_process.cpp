#include <sys/stat.h>

#include <algorithm>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "checks/list/probes/probes.h"
#include "host/proc.h"

namespace watchdog {
namespace {

using Words = std::vector<std::string>;

// The value of `--name=value` or `--name value`.
std::string flag_value(const Words& arguments, std::string_view name, std::string fallback) {
  for (std::size_t index = 1; index < arguments.size(); ++index) {
    const std::string& argument = arguments[index];
    if (argument == name && index + 1 < arguments.size()) fallback = arguments[index + 1];
    if (argument.starts_with(cat(name, "="))) fallback = argument.substr(name.size() + 1);
  }
  return fallback;
}

// A plain string from a TOML file, which is all that we need of one. `table` is written without quotes, and
// is empty for the top level.
std::string toml_value(std::string_view toml, std::string_view table, std::string_view key,
                       std::string fallback) {
  std::string current;
  for (const std::string_view line : split(toml, "\n")) {
    if (trim(line).starts_with('[')) {
      current = line.substr(0, line.find(']'));
      std::erase_if(current, [](char letter) { return contains("[\"' \t", {&letter, 1}); });
    }
    const std::size_t equals = line.find('=');
    if (current != table || equals == std::string_view::npos || trim(line.substr(0, equals)) != key) continue;
    const std::string_view value = trim(line.substr(equals + 1));
    const std::size_t end = value.empty() ? std::string_view::npos : value.find(value[0], 1);
    if (end != std::string_view::npos && end > 1) fallback = value.substr(1, end - 1);
  }
  return fallback;
}

std::string text_or(const Json& value, const std::string& fallback) {
  return value.text().empty() ? fallback : value.text();
}

bool is_older_than(const std::string& path, ProcessId process) {
  struct stat file {};
  const Result<ProcessStat> stat_line = read_process_stat(process.pid);
  if (!stat_line || stat(path.c_str(), &file) < 0) return false;
  return WallTime(std::chrono::seconds(file.st_ctim.tv_sec) + Duration(file.st_ctim.tv_nsec / 1000)) <
         wall_time_now() - age_of(*stat_line);
}

void describe_containerd(Runtime& runtime, const Words& arguments) {
  const std::string path =
      flag_value(arguments, "--config", flag_value(arguments, "-c", "/etc/containerd/config.toml"));
  const std::string config = read_or_empty(path);
  runtime.root_dir = flag_value(arguments, "--root", toml_value(config, "", "root", runtime.root_dir));
  runtime.state_dir =
      normal_path(flag_value(arguments, "--state", toml_value(config, "", "state", runtime.state_dir)));
  std::string socket = runtime.endpoint.socket;
  for (const char* table : {"grpc", "plugins.io.containerd.server.v1.grpc"})
    socket = toml_value(config, table, "address", socket);
  runtime.endpoint.socket =
      normal_path(flag_value(arguments, "--address", flag_value(arguments, "-a", socket)));
}

bool embeds_containerd(const Words& arguments, const Json& config) {
  return config["features"]["embedded-containerd"].boolean() ||
         std::ranges::any_of(arguments, [](const std::string& argument) {
           return argument.ends_with("embedded-containerd") || argument.ends_with("embedded-containerd=true");
         });
}

void describe_docker(Runtime& runtime, const Words& arguments) {
  const std::string path = flag_value(arguments, "--config-file", "/etc/docker/daemon.json");
  const Result<std::string> text = read_file(path);
  const Json config = Json::parse(text.value_or("{}")).value_or({});
  runtime.root_dir = flag_value(arguments, "--data-root", text_or(config["data-root"], runtime.root_dir));
  runtime.state_dir =
      normal_path(flag_value(arguments, "--exec-root", text_or(config["exec-root"], runtime.state_dir)));
  const std::string own_containerd = runtime.state_dir + "/containerd/containerd.sock";
  runtime.depends_on = normal_path(flag_value(
      arguments, "--containerd",
      text_or(config["containerd"], exists(own_containerd) ? own_containerd : runtime.depends_on)));
  // It wins over the --containerd that packaged units pass.
  if (embeds_containerd(arguments, config)) runtime.depends_on = own_containerd;
  runtime.task_namespace =
      flag_value(arguments, "--containerd-namespace", config["containerd-namespace"].text());

  const bool by_flag = std::ranges::any_of(arguments, [](const std::string& argument) {
    return argument == "--live-restore" || argument == "--live-restore=true";
  });
  if (!by_flag && !text && !text.failed_with(ErrorKind::not_found)) return;
  runtime.live_restore_configured = by_flag || config["live-restore"].boolean();
  if (by_flag || is_older_than(path, runtime.process)) runtime.live_restore = runtime.live_restore_configured;
}

std::string choose_socket(const Endpoint& expected, const Words& sockets) {
  const auto has = [&sockets](const std::string& path) { return std::ranges::count(sockets, path) > 0; };
  if (has(expected.socket)) return expected.socket;
  const auto serves_api = [&](const std::string& socket) {
    if (expected.kind == RuntimeKind::containerd) return has(socket + ".ttrpc");
    return std::ranges::none_of(split("/nri metrics /libnetwork/ /swarm/ /containerd/containerd.sock"),
                                [&socket](std::string_view part) { return contains(socket, part); });
  };
  const auto found = std::ranges::find_if(sockets, serves_api);
  return found == sockets.end() ? "" : *found;
}

}  // namespace

Runtime usual_runtime(RuntimeKind kind) {
  switch (kind) {
    case RuntimeKind::containerd:
      return {.endpoint = {kind, "/run/containerd/containerd.sock"},
              .root_dir = "/var/lib/containerd",
              .state_dir = "/run/containerd"};
    case RuntimeKind::docker:
      return {.endpoint = {kind, "/run/docker.sock"},
              .root_dir = "/var/lib/docker",
              .state_dir = "/run/docker",
              .depends_on = "/run/containerd/containerd.sock"};
    case RuntimeKind::crio:
      return {.endpoint = {kind, "/run/crio/crio.sock"},
              .root_dir = "/var/lib/containers/storage",
              .state_dir = "/run/containers/storage"};
    case RuntimeKind::cri_dockerd:
      break;
  }
  return {.endpoint = {kind, "/run/cri-dockerd.sock"}, .depends_on = "/run/docker.sock"};
}

std::vector<std::string> listening_sockets(int pid) {
  std::set<std::string> open;
  for (const int fd : list_fds(pid)) open.insert(read_fd_link(pid, fd));
  constexpr std::string_view accepts_connections = "00010000";
  const std::string table = read_file(proc_path(pid, "net/unix"), 16 * mebibyte).value_or("");
  Words paths;
  for (const std::string_view line : split(table, "\n")) {
    const std::vector<std::string_view> fields = split(line, " ");
    if (fields.size() == 8 && fields[3] == accepts_connections && fields[7].starts_with('/') &&
        open.contains(cat("socket:[", fields[6], "]"))) {
      paths.push_back(normal_path(fields[7]));
    }
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::optional<int> count_docker_tasks(const Runtime& docker, const std::string& containerd_state_dir) {
  const std::string tasks = containerd_state_dir + "/io.containerd.runtime.v2.task/";
  std::optional<int> count;
  for (const std::string& name : list_folder(tasks).value_or({})) {
    if (!docker.owns_namespace(name)) continue;
    const auto bundles = list_folder(tasks + name);
    if (!bundles) return std::nullopt;
    count = count.value_or(0) + static_cast<int>(bundles->size());
  }
  return count;
}

std::optional<Runtime> describe_daemon(RuntimeKind kind, ProcessId process, const Words& arguments,
                                       const Words& sockets) {
  Runtime runtime = usual_runtime(kind);
  runtime.process = process;
  if (kind == RuntimeKind::containerd) describe_containerd(runtime, arguments);
  if (kind == RuntimeKind::docker) describe_docker(runtime, arguments);
  runtime.endpoint.socket = choose_socket(runtime.endpoint, sockets);
  if (runtime.endpoint.socket.empty()) return std::nullopt;
  return runtime;
}

}  // namespace watchdog
