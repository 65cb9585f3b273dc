#include "checks/list/versions.h"

#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <set>

#include "base/text.h"
#include "host/abandon.h"
#include "host/file.h"
#include "host/handlers.h"
#include "host/process.h"
#include "host/subprocess.h"

namespace watchdog::list {
namespace {

constexpr std::size_t max_bundles = 32;
// A copy of known-bad-versions.conf, for a program that was not installed with its data.
constexpr std::string_view built_in_versions =
#include "checks/list/built_in_versions.inc"
    ;

// containerd notes in each bundle which binary it was configured to use; empty means runc.
std::set<std::string> oci_runtimes_of(const VersionedDaemon& daemon) {
  std::set<std::string> names;
  if (daemon.kind != RuntimeKind::crio) {
    const std::string folder = cat(daemon.state_dir, "/io.containerd.runtime.v2.task/",
                                   daemon.kind == RuntimeKind::docker ? "moby/" : "k8s.io/");
    std::vector<std::string> bundles = list_folder(folder).value_or({});
    bundles.resize(std::min(bundles.size(), max_bundles));
    for (const std::string& bundle : bundles) {
      const Result<std::string> name = read_file(cat(folder, bundle, "/runtime"));
      if (name) names.emplace(trim(*name).empty() ? "runc" : trim(*name));
    }
  }
  if (names.empty()) names.emplace("runc");
  if (daemon.kind == RuntimeKind::crio) names.emplace("crun");
  return names;
}

// We run it as root, so only root may have had a say in what it is.
bool is_trusted_program(const std::string& path) {
  struct stat file {};
  return path.starts_with('/') && stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode) &&
         (file.st_mode & S_IXUSR) != 0 && (file.st_mode & S_IWOTH) == 0 &&
         (file.st_uid == 0 || file.st_uid == geteuid());
}

std::string locate(const std::string& name, const std::string& search_path) {
  if (contains(name, "/")) return is_trusted_program(name) ? name : "";
  for (const std::string_view folder : split(search_path, ":")) {
    std::string path = cat(folder, '/', name);
    if (exists(path)) return is_trusted_program(path) ? path : "";
  }
  return "";
}

// Asks each OCI runtime that the daemons use for its version. One that does not tell is left out.
std::vector<InstalledProgram> find_oci_runtimes(const std::vector<VersionedDaemon>& daemons,
                                                Deadline deadline) {
  std::vector<InstalledProgram> found;
  std::map<std::string, std::string> banners;
  for (const VersionedDaemon& daemon : daemons) {
    if (daemon.kind == RuntimeKind::cri_dockerd) continue;
    const std::string search_path =
        read_environment_variable(daemon.process.pid, "PATH").value_or(std::string(usual_path));
    // A dead mount over a bundle must not get the worker killed.
    const auto names = read_or_abandon(cat("the bundles of ", daemon.runtime), deadline.left() / 4,
                                       [daemon] { return oci_runtimes_of(daemon); });
    for (const std::string& name : names.value_or({})) {
      const std::string path = locate(name, search_path);
      if (path.empty()) continue;
      if (!banners.contains(path))
        banners[path] = run_program({.command = {path, "--version"}}, deadline).output.value_or("");
      if (const std::optional<InstalledProgram> program = parse_banner(banners[path])) {
        found.push_back({daemon.runtime, program->component, program->version, path});
      }
    }
  }
  return found;
}

}  // namespace

std::optional<InstalledProgram> parse_banner(std::string_view banner) {
  for (const std::string_view line : split(banner, "\r\n")) {
    const std::vector<std::string_view> words = split(line);
    if (words.size() >= 3 && (words[0] == "runc" || words[0] == "crun") && words[1] == "version") {
      return InstalledProgram{.component = std::string(words[0]), .version = shorten(words[2], 64)};
    }
  }
  return std::nullopt;
}

BadVersionList load_bad_versions(const std::vector<std::string>& files) {
  BadVersionList list;
  list.add_file(built_in_versions, "the built-in list");
  for (const std::string& file : files) {
    const Result<std::string> text = read_file(file);
    if (text) {
      list.add_file(*text, file);
    } else if (!text.failed_with(ErrorKind::not_found)) {
      list.mistakes.push_back(text.error().message);
    }
  }
  return list;
}

void add_version_handler(Handlers& handlers) {
  handlers.add<VersionsRequest>([](const VersionsRequest& request, Deadline deadline) -> Result<Versions> {
    // A handler that is late gets its worker killed, and with it every other job there.
    return Versions{load_bad_versions({"/usr/share/runtime-watchdog/known-bad-versions.conf",
                                       "/etc/runtime-watchdog/known-bad-versions.conf"}),
                    find_oci_runtimes(request.daemons, deadline.at_most(deadline.left() - 300ms))};
  });
}

}  // namespace watchdog::list
