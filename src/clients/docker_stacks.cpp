#include "clients/docker_stacks.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "base/text.h"
#include "clients/docker.h"

namespace watchdog {
namespace {

constexpr std::size_t max_described = 2;
constexpr std::size_t max_description_size = 400;

// The functions of package daemon that keep a container locked while they call something that can block.
constexpr std::string_view lock_holders =
    "handleContainerExit killWithSignal containerStart containerPause containerUnpause containerArchivePath "
    "containerExtractToDir containerStatPath containerCopy ContainerChanges ContainerRename ConnectToNetwork "
    "DisconnectFromNetwork handleProbeResult setHostConfig update";

// By a part of the path of a package that the goroutine has called. The first match counts.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> subsystems{{
    {"/volume/drivers.", "a volume plugin"},
    {"/logger", "the log driver"},
    {"/libnetwork", "the network driver"},
    {"/pkg/plugins.", "a plugin"},
    {"/graphdriver", "the storage driver"},
    {"/containerd/", "containerd"},
    {"/sys/mount.", "a mount or unmount"},
    {"os.", "the file system"},
}};

struct Goroutine {
  std::string_view state;
  std::int64_t minutes = 0;
  std::vector<std::string_view> frames;  // "path/package.(*Type).function", the innermost first.
};

// Each begins with "goroutine 7 [select, 2 minutes]:", and has two lines for each frame.
std::vector<Goroutine> parse_goroutines(std::string_view stacks) {
  std::vector<Goroutine> goroutines;
  for (const std::string_view line : split(stacks, "\n")) {
    if (line.starts_with("goroutine ")) {
      const std::vector<std::string_view> parts = split(line, "[,]");
      const std::vector<std::string_view> age = split(parts.size() > 2 ? parts[2] : "");
      goroutines.push_back(
          {parts.size() > 1 ? parts[1] : "", age.empty() ? 0 : parse_integer(age[0]).value_or(0)});
    } else if (!goroutines.empty() && !line.starts_with('\t') && line.ends_with(')')) {
      goroutines.back().frames.push_back(line.substr(0, line.rfind('(')));
    }
  }
  return goroutines;
}

std::string_view package_of(std::string_view frame) {
  return base_name(frame).substr(0, base_name(frame).find('.'));
}

std::string_view function_of(std::string_view frame) {
  return frame.substr(frame.rfind('.') + 1);
}

bool is_go_runtime(std::string_view frame) {
  return frame.starts_with("runtime.") || frame.starts_with("sync.") || frame.starts_with("internal/");
}

// `frames` runs from the function that matched down to where it is blocked.
std::string describe(const std::vector<std::string_view>& frames, std::string_view state) {
  std::vector<std::string> calls;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    if (index < 2 || index + 1 == frames.size() || package_of(frames[index]) != package_of(frames[index - 1]))
      calls.push_back(cat(package_of(frames[index]), '.', function_of(frames[index])));
  }
  const auto subsystem = std::ranges::find_if(subsystems, [&](const auto& entry) {
    return std::ranges::any_of(frames, [&](std::string_view frame) {
      return entry.first.starts_with('/') ? contains(frame, entry.first) : frame.starts_with(entry.first);
    });
  });
  return shorten(cat(subsystem == subsystems.end() ? "" : cat(" for ", subsystem->second), " in ",
                     join(calls, " > "), " [", state, ']'),
                 max_description_size);
}

std::string describe_callers(std::string_view stacks, std::string_view functions, std::string_view who) {
  const std::vector<std::string_view> names = split(functions);
  std::map<std::string, std::int64_t> waits;
  for (const Goroutine& goroutine : parse_goroutines(stacks)) {
    std::vector<std::string_view> frames;
    for (const std::string_view frame : goroutine.frames) {
      if (is_go_runtime(frame)) continue;
      if (function_of(frame) == "autoRemove") break;  // Its caller has released the lock.
      frames.insert(frames.begin(), frame);
      if (package_of(frame) != "daemon" || std::ranges::count(names, function_of(frame)) == 0) continue;
      const bool locking = contains(goroutine.state, "semacquire") || contains(goroutine.state, "Mutex");
      if (locking && (frames.size() == 1 || contains(frames.back(), "container.(*State)."))) break;
      std::int64_t& minutes = waits[describe(frames, goroutine.state)];
      minutes = std::max(minutes, goroutine.minutes);
      break;
    }
  }
  std::multimap<std::int64_t, std::string, std::greater<>> longest_first;
  for (const auto& [wait, minutes] : waits) longest_first.emplace(minutes, wait);
  std::vector<std::string> described;
  for (const auto& [minutes, wait] : longest_first) {
    if (described.size() == max_described) break;
    described.push_back(cat(described.empty() ? who : "another",
                            minutes > 0 ? cat(" has waited ", minutes, " min") : " waits", wait));
  }
  return join(described, "; ");
}

}  // namespace

std::string read_docker_stacks(const Endpoint& docker, Deadline deadline) {
  // This path has no API version.
  return ask_docker({.socket = docker.socket}, {.target = "/debug/pprof/goroutine?debug=2"}, deadline)
      .value_or("");
}

std::string describe_lock_holders(std::string_view stacks) {
  const std::string holders = describe_callers(stacks, lock_holders, "the holder of a container's lock");
  // A removal holds the lock for only some of its steps.
  return holders.empty() ? describe_removals(stacks) : holders;
}

std::string describe_removals(std::string_view stacks) {
  return describe_callers(stacks, "cleanupContainer", "a removal");
}

}  // namespace watchdog
