#include "checks/tasks/probes/bundles.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "host/abandon.h"
#include "host/proc.h"

namespace watchdog::tasks {
namespace {

constexpr Duration bundle_timeout = 1s;

std::string read_in(const std::string& folder, std::string_view name) {
  return std::string(trim(read_or_empty(cat(folder, '/', name))));
}

// An address with no scheme is an abstract socket, as before containerd 1.4.3.
std::string socket_at(std::string_view address) {
  if (const std::string_view path = without_unix_scheme(address); path != address) return std::string(path);
  return address.empty() || contains(address, "://") ? "" : cat('@', address);
}

// A dead mount over one bundle must not keep the caller from the others. That bundle reads as empty.
template <class Read>
auto read_bounded(const std::string& folder, Duration timeout, Read read) {
  const auto result = read_or_abandon(folder, timeout, [folder, read] { return read(folder); });
  // A node that has no PIDs left still needs its shims watched.
  return result.failed_with(ErrorKind::local) ? read(folder) : result.value_or({});
}

Bundle read_bundle_files(const std::string& folder) {
  Bundle bundle;
  if (const std::string text = read_in(folder, "bootstrap.json"); text.empty()) {
    bundle.socket = socket_at(read_in(folder, "address"));
  } else if (const Json bootstrap = Json::parse(text).value_or({}); bootstrap["protocol"].text() != "grpc") {
    bundle.socket = socket_at(bootstrap["address"].text());
    bundle.task_api = bootstrap["version"].integer() >= 3 ? 3 : 2;
  }
  const std::int64_t pid = parse_integer(read_in(folder, "init.pid")).value_or(0);
  if (pid > 0 && std::in_range<int>(pid)) bundle.init_pid = static_cast<int>(pid);
  const std::string runtime = read_in(folder, "runtime");
  bundle.sandboxed = contains(runtime, "runsc") || contains(runtime, "kata") || contains(runtime, "krun");
  return bundle;
}

}  // namespace

Bundle read_bundle(const std::string& folder) {
  return read_bounded(folder, bundle_timeout, read_bundle_files);
}

// A thread for each would wait for a CPU twice for every bundle, so that is done only if one of them blocks.
std::vector<Bundle> read_bundles(const std::string& parent, const std::vector<std::string>& ids,
                                 Deadline deadline) {
  const auto timeout = [deadline] { return std::min(bundle_timeout, deadline.left() / 4); };
  const auto read_each = [parent, ids](auto read) {
    std::vector<Bundle> bundles;
    bundles.reserve(ids.size());
    for (const std::string& id : ids) bundles.push_back(read(cat(parent, '/', id)));
    return bundles;
  };
  if (ids.size() > 1) {
    auto all = read_or_abandon(parent, timeout(), [read_each] { return read_each(read_bundle_files); });
    if (all && all->size() == ids.size()) return std::move(*all);
  }
  return read_each(
      [&](const std::string& folder) { return read_bounded(folder, timeout(), read_bundle_files); });
}

void learn_from(const Bundle& bundle, Shim& shim) {
  shim.sandboxed = shim.sandboxed || bundle.sandboxed;
  if (bundle.socket.empty()) return;
  // After an upgrade to containerd 2, a container that joins a 1.x shim has version 3 in its bundle.
  shim.task_api = shim.socket.empty() ? bundle.task_api : std::min(shim.task_api, bundle.task_api);
  shim.socket = bundle.socket;
}

BundlePod read_bundle_pod(const std::string& folder) {
  const auto read_spec = [](const std::string& bundle) { return read_in(bundle, "config.json"); };
  const Json spec = Json::parse(read_bounded(folder, bundle_timeout, read_spec)).value_or({});
  const auto annotation = [&spec](std::string_view name) {
    return spec["annotations"][cat("io.kubernetes.cri.sandbox-", name)].text();
  };
  if (annotation("name").empty()) return {};
  return {cat(annotation("namespace"), '/', annotation("name")), annotation("uid")};
}

std::vector<std::string> freezer_files(std::string_view proc_cgroup, CgroupLayout layout) {
  const CgroupPaths paths = parse_cgroup_paths(proc_cgroup, layout);
  const char* v2_mount = layout == CgroupLayout::v2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/unified";
  std::vector<std::string> files;
  if (!paths.v1_freezer.empty())
    files.push_back(cat("/sys/fs/cgroup/freezer", paths.v1_freezer, "/freezer.state"));
  if (!paths.v2.empty()) files.push_back(cat(v2_mount, paths.v2, "/cgroup.events"));
  return files;
}

bool is_frozen(const std::vector<std::string>& freezers) {
  return std::ranges::any_of(freezers, [](const std::string& file) {
    const std::string text = read_or_empty(file);
    return text.starts_with("FROZEN") || text.starts_with("FREEZING") || contains(text, "frozen 1");
  });
}

}  // namespace watchdog::tasks
