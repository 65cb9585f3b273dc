#include "checks/mounts/probes/liveness.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>

#include "base/text.h"
#include "checks/mounts/probes/prober.h"
#include "host/file.h"
#include "host/process.h"

namespace watchdog::mounts {
namespace {

constexpr std::size_t max_probers = 16;

// Without it the probes still work, so a full or read-only /run is no error.
Fd open_locks() {
  const std::string folder(run_folder);
  if (!make_folder(folder, 0755)) return {};
  return Fd(open((folder + "/mount-probes.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
}

// What an earlier probe that is still stuck on this file system tells; empty if there is none.
std::string standing_fault(Device device, const Fd& locks, Duration timeout) {
  const int pid = Prober::asking(device, locks);
  if (pid <= 0) return {};
  const Result<ProcessStat> stat = read_process_stat(pid);
  if (!stat || age_of(*stat) < timeout) return {};
  return cat("has not answered for ", age_of(*stat));
}

void collect_until(std::vector<Prober>& probers, Deadline deadline, MountProbe::Reply& results) {
  while (true) {
    std::vector<pollfd> waiting;
    for (Prober& prober : probers) {
      prober.collect(results);
      if (!prober.finished()) waiting.push_back({.fd = prober.descriptor(), .events = POLLIN});
    }
    if (waiting.empty() || deadline.passed()) return;
    poll(waiting.data(), waiting.size(), deadline.left_ms());
  }
}

// Shares out what is queued behind the mount that the first prober is waiting for.
void start_more(std::vector<Prober>& probers, const Fd& locks, int namespace_pid) {
  const std::vector<ProbeTarget> rest = probers.front().unanswered();
  std::vector<std::vector<ProbeTarget>> shares(std::min(rest.size(), max_probers) - 1);
  for (std::size_t i = 1; i < rest.size(); ++i) shares[(i - 1) % shares.size()].push_back(rest[i]);
  for (std::vector<ProbeTarget>& share : shares) {
    if (Result<Prober> prober = Prober::start(std::move(share), locks, namespace_pid))
      probers.push_back(std::move(*prober));
  }
}

}  // namespace

Result<MountProbe::Reply> probe_mounts(const MountProbe& request) {
  const Fd locks = open_locks();
  MountProbe::Reply results;
  std::vector<ProbeTarget> targets;
  for (const ProbeTarget& target : request.targets) {
    if (std::string fault = standing_fault(target.device, locks, request.timeout); !fault.empty()) {
      results[target.device] = {std::move(fault)};
    } else {
      targets.push_back(target);
    }
  }
  if (targets.empty()) return results;

  // One process serves a healthy node, however many mounts it has.
  const Deadline deadline(request.timeout);
  Result<Prober> first = Prober::start(std::move(targets), locks, request.namespace_pid);
  if (!first) return first.error();
  std::vector<Prober> probers;
  probers.push_back(std::move(*first));
  collect_until(probers, deadline.at_most(std::min<Duration>(request.timeout / 10, 500ms)), results);
  if (!probers.front().finished()) start_more(probers, locks, request.namespace_pid);
  collect_until(probers, deadline, results);

  for (const Prober& prober : probers) {
    // A mount whose turn came late has not had its time.
    if (prober.finished() || prober.silence() < request.timeout * 3 / 4) continue;
    results.emplace(prober.unanswered().front().device,
                    ProbeResult{.fault = cat("does not answer within ", request.timeout),
                                .awaits_server = prober.awaits_fuse_init()});
  }
  return results;
}

}  // namespace watchdog::mounts
