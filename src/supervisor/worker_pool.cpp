#include "supervisor/worker_pool.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "base/text.h"
#include "host/deadline.h"
#include "worker/protocol.h"

namespace watchdog {
namespace {

// A handler aims at its deadline itself, and on a loaded node is a little late.
constexpr Duration grace = 3s;
constexpr Duration idle_lifetime = 2min;

const char* name_of(Lane lane) {
  constexpr std::array names{"sockets", "host", "disks", "store", "network"};
  return names.at(static_cast<std::size_t>(lane));
}

// The workers that a restart needs.
bool is_vital(Lane lane) {
  return lane == Lane::sockets || lane == Lane::host;
}

// It gets none of our output: a stuck worker would hold the caller's pipe open for ever.
Result<int> spawn_worker(Lane lane, int socket, bool lock_memory) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, worker_socket);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&files, standard, "/dev/null", O_RDWR, 0);
  }
  posix_spawn_file_actions_addclosefrom_np(&files, worker_socket + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  std::array<const char*, 5> arguments{"runtime-watchdog", worker_argument, name_of(lane),
                                       lock_memory ? "locked" : nullptr};
  pid_t pid = 0;
  // Through /proc, so that it is this very binary even after an upgrade has replaced the file.
  const int status = posix_spawn(&pid, "/proc/self/exe", &files, &attributes,
                                 const_cast<char* const*>(arguments.data()), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (status != 0) return errno_error("cannot start a worker", status);
  return pid;
}

}  // namespace

WorkerPool::~WorkerPool() {
  for (const auto& [lane, worker] : workers_) {
    kill(worker.pid, SIGKILL);
    dying_[worker.pid];
  }
  workers_.clear();
  refused_.clear();
  for (const Deadline deadline(500ms); !dying_.empty() && !deadline.passed(); tend(boot_time_now())) {
    std::this_thread::sleep_for(1ms);
  }
}

void WorkerPool::submit(Job job, OnReply on_reply) {
  std::string key = cat(job.kind, " ", job.target);
  const bool still_stuck = std::any_of(dying_.begin(), dying_.end(),
                                       [&key](const auto& entry) { return entry.second.contains(key); });
  const Result<Worker*> worker =
      still_stuck ? Error{ErrorKind::stuck, cat("the last ", trim(key), " is still blocked in the kernel")}
                  : worker_for(job.lane);
  if (!worker) {
    refused_.emplace_back(std::move(on_reply),
                          Error{still_stuck ? ErrorKind::stuck : ErrorKind::local, worker.error().message});
    return;
  }
  const Time now = boot_time_now();
  (*worker)->last_used = now;
  (*worker)->jobs.emplace(++last_id_,
                          Running{std::move(key), now + job.timeout + grace, std::move(on_reply)});
  (*worker)->stream->send(frame(WorkOrder{last_id_, std::move(job)}));
}

Result<WorkerPool::Worker*> WorkerPool::worker_for(Lane lane) {
  if (const auto found = workers_.find(lane); found != workers_.end()) return &found->second;
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) < 0)
    return errno_error("cannot start a worker");
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  const Result<int> pid = spawn_worker(lane, theirs.get(), resident_ && is_vital(lane));
  if (!pid) return pid.error();
  Worker& worker = workers_[lane];
  worker.pid = *pid;
  worker.stream = std::make_unique<BufferedSocket>(loop_, std::move(ours), [this, lane] { receive(lane); });
  return &worker;
}

void WorkerPool::receive(Lane lane) {
  Worker& worker = workers_.at(lane);
  const bool alive = worker.stream->pump();
  while (const std::optional<std::string> message = take_frame(worker.stream->received())) {
    Result<WorkReply> reply = wire::decode<WorkReply>(*message);
    auto job = worker.jobs.extract(reply ? reply->id : 0);
    if (job)
      job.mapped().on_reply(reply->error ? Result<std::string>(*reply->error) : std::move(reply->bytes));
  }
  if (!alive) retire(lane, boot_time_now(), "its worker died");
}

void WorkerPool::retire(Lane lane, Time now, const std::string& why) {
  Worker worker = std::move(workers_.extract(lane).mapped());
  kill(worker.pid, SIGKILL);
  std::set<std::string>& stuck = dying_[worker.pid];
  for (auto& [id, job] : worker.jobs) {
    if (now < job.deadline) {
      job.on_reply(Error{ErrorKind::local, why});
    } else {
      stuck.insert(job.key);
      job.on_reply(Error{ErrorKind::stuck, cat(trim(job.key), " blocked past its deadline")});
    }
  }
}

bool WorkerPool::is_running(std::string_view kind) const {
  for (const auto& [lane, worker] : workers_) {
    for (const auto& [id, job] : worker.jobs) {
      if (job.key.starts_with(cat(kind, " "))) return true;
    }
  }
  return false;
}

Time WorkerPool::tend(Time now) {
  Time next = now + forever;
  std::vector<Lane> finished;
  for (const auto& [lane, worker] : workers_) {
    Time end = worker.jobs.empty() && !is_vital(lane) ? worker.last_used + idle_lifetime : now + forever;
    for (const auto& [id, job] : worker.jobs) end = std::min(end, job.deadline);
    if (now >= end) finished.push_back(lane);
    next = std::min(next, end);
  }
  for (const Lane lane : finished) retire(lane, now, "its worker was replaced, because another job blocked");
  std::erase_if(dying_, [](const auto& entry) { return waitpid(entry.first, nullptr, WNOHANG) != 0; });
  if (!refused_.empty()) next = now;
  for (auto& [on_reply, error] : std::exchange(refused_, {})) on_reply(std::move(error));
  return next;
}

}  // namespace watchdog
