#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "checks/kubelet/probes/probes.h"
#include "clients/journal.h"
#include "host/process.h"
#include "kubelet/config.h"
#include "kubelet/flags.h"

namespace watchdog::kubelet {

Result<UnitHistory> read_history(const HistoryProbe& request, Deadline /*deadline*/) {
  const Kubelet& kubelet = request.kubelet;
  UnitHistory history;
  Duration within = request.within;
  if (const auto runtime = read_process_stat(request.runtime.pid); runtime && runtime->id == request.runtime)
    within = std::min(within, age_of(*runtime));
  const std::vector<KubeletFlag> flags = parse_kubelet_flags(kubelet.arguments).value_or({});
  for (const char* flag : {"kubeconfig", "config"}) {
    const std::string path = absolute_path(last_value(flags, flag), kubelet.working_dir);
    if (struct stat file{}; stat(path.c_str(), &file) == 0) {
      const Duration age = wall_time_now() - WallTime(std::chrono::seconds(file.st_mtim.tv_sec) +
                                                      Duration(file.st_mtim.tv_nsec / 1000));
      if (age >= 0s) within = std::min(within, age);
    } else if (errno == ENOENT && !path.empty()) {
      history.missing_file = path;
    }
  }

  // "Failed with result ...", which systemd logs for no exit that it takes for clean.
  constexpr std::string_view unit_failed = "d9b373ed55a64feb8242e02dbe79a49c";
  const Time now = boot_time_now();
  const Duration monotonic = monotonic_now();
  const Result<Done> read = read_journal({"_PID=1", "UNIT=" + kubelet.unit}, [&](const JournalEntry& entry) {
    if (!entry.monotonic) return false;
    history.has_run = true;
    const Duration age = monotonic - *entry.monotonic;
    if (age > within) return false;
    if (entry.field("MESSAGE_ID") == unit_failed) history.exits.push_back(now - age);
    return true;
  });
  // Without a journal, /healthz still shows a kubelet that never comes up.
  if (!read && !read.failed_with(ErrorKind::not_found)) return read.error();
  return history;
}

}  // namespace watchdog::kubelet
