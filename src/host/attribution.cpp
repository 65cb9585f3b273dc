#include "host/attribution.h"

#include "host/cgroup.h"
#include "host/proc.h"

namespace watchdog {

Attribution read_owner(int pid) {
  const std::string cgroup = read_systemd_cgroup(pid);
  return {.unit = service_of_cgroup(cgroup),
          .container = container_of_cgroup(cgroup),
          .pod_uid = pod_of_cgroup(cgroup)};
}

Attribution attribute_process(int pid) {
  Attribution process = read_owner(pid);
  process.pid = pid;
  process.name = read_process_name(pid);
  return process;
}

}  // namespace watchdog
