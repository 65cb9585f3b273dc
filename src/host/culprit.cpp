#include "host/culprit.h"

#include "host/abandon.h"
#include "host/cgroup.h"
#include "host/proc.h"

namespace watchdog {

Culprit read_owner(int pid) {
  const std::string cgroup = read_systemd_cgroup(pid);
  return {.unit = service_of_cgroup(cgroup),
          .container = container_of_cgroup(cgroup),
          .pod_uid = pod_of_cgroup(cgroup)};
}

Culprit read_culprit(int pid) {
  Culprit culprit = read_owner(pid);
  culprit.pid = pid;
  culprit.name = read_process_name(pid);
  // The read blocks while the process holds its memory lock.
  const std::string path = proc_path(pid, "cmdline");
  const std::vector<std::string> words =
      split_at_nul(read_or_abandon(path, 250ms, [path] { return read_or_empty(path); }).value_or(""));
  if (words.size() > 1 && !words[1].starts_with('-') && words[1].find_first_of(" =:@") == std::string::npos &&
      base_name(words[1]) != culprit.name && !words[1].empty())
    culprit.name += ' ' + shorten(words[1], 80);
  return culprit;
}

}  // namespace watchdog
