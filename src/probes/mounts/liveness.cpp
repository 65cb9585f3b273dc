#include "probes/mounts/liveness.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>

#include "base/text.h"
#include "host/file.h"
#include "host/process.h"
#include "probes/mounts/prober.h"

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
std::string standing_fault(Device device, const Fd& locks, Duration patience) {
  const int pid = Prober::asking(device, locks);
  if (pid <= 0) return {};
  const Result<ProcessStat> stat = read_process_stat(pid);
  if (!stat || age_of(*stat) < patience) return {};
  return cat("has not answered for ", age_of(*stat));
}

void collect_until(std::vector<Prober>& probers, Deadline deadline, MountProbe::Reply& faults) {
  while (true) {
    std::vector<pollfd> waiting;
    for (Prober& prober : probers) {
      prober.collect(faults);
      if (!prober.finished()) waiting.push_back({.fd = prober.descriptor(), .events = POLLIN});
    }
    if (waiting.empty() || deadline.passed()) return;
    poll(waiting.data(), waiting.size(), deadline.left_ms());
  }
}

// Shares out what is queued behind the mount that the first prober is waiting for.
void start_more(std::vector<Prober>& probers, const Fd& locks) {
  const std::vector<ProbeTarget> rest = probers.front().unanswered();
  std::vector<std::vector<ProbeTarget>> shares(std::min(rest.size(), max_probers) - 1);
  for (std::size_t i = 1; i < rest.size(); ++i) shares[(i - 1) % shares.size()].push_back(rest[i]);
  for (std::vector<ProbeTarget>& share : shares) {
    if (Result<Prober> prober = Prober::start(std::move(share), locks)) probers.push_back(std::move(*prober));
  }
}

}  // namespace

Result<MountProbe::Reply> probe_mounts(const MountProbe& request) {
  const Fd locks = open_locks();
  MountProbe::Reply faults;
  std::vector<ProbeTarget> targets;
  for (const ProbeTarget& target : request.targets) {
    if (std::string fault = standing_fault(target.device, locks, request.patience); !fault.empty()) {
      faults[target.device] = std::move(fault);
    } else {
      targets.push_back(target);
    }
  }
  if (targets.empty()) return faults;

  // One process serves a healthy node, however many mounts it has.
  const Deadline deadline(request.patience);
  Result<Prober> first = Prober::start(std::move(targets), locks);
  if (!first) return first.error();
  std::vector<Prober> probers;
  probers.push_back(std::move(*first));
  collect_until(probers, deadline.at_most(request.patience / 10), faults);
  if (!probers.front().finished()) start_more(probers, locks);
  collect_until(probers, deadline, faults);

  for (const Prober& prober : probers) {
    // A mount whose turn came late has not had its time.
    if (prober.finished() || prober.silence() < request.patience * 3 / 4) continue;
    faults.emplace(prober.unanswered().front().device, cat("does not answer within ", request.patience));
  }
  return faults;
}

}  // namespace watchdog::mounts
