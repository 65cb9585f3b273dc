#include "daemon/worker_pool.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "base/text.h"
#include "daemon/worker_protocol.h"
#include "host/deadline.h"

namespace watchdog {
namespace {

// A handler aims at its deadline itself, and on a loaded node is a little late.
constexpr Duration grace = 3s;

// The workers that a restart needs.
bool is_vital(Lane lane) {
  return lane == Lane::sockets || lane == Lane::host;
}

// The store's jobs come in short bursts. The other workers are asked at least once a minute, if at all.
Duration idle_timeout(Lane lane) {
  if (is_vital(lane)) return forever;
  return lane == Lane::store ? 15s : 2min;
}

}  // namespace

WorkerPool::~WorkerPool() {
  for (const auto& [lane, worker] : workers_) {
    kill(worker.pid, SIGKILL);
    killed_[worker.pid];
  }
  workers_.clear();
  refused_.clear();
  for (const Deadline deadline(500ms); !killed_.empty() && !deadline.passed(); supervise(boot_time_now())) {
    std::this_thread::sleep_for(1ms);
  }
}

void WorkerPool::submit(Job job, OnReply on_reply) {
  std::string key = cat(job.kind, " ", job.target);
  const bool still_stuck =
      std::ranges::any_of(killed_, [&](const auto& it) { return it.second.contains(key); });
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
                          PendingJob{std::move(key), now + job.timeout + grace, std::move(on_reply)});
  (*worker)->stream.send(frame(WorkOrder{last_id_, std::move(job)}));
}

Result<WorkerPool::Worker*> WorkerPool::worker_for(Lane lane) {
  if (const auto found = workers_.find(lane); found != workers_.end()) return &found->second;
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) < 0)
    return errno_error("cannot start a worker");
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  const Result<int> pid = spawn_worker(lane, theirs.get(), lock_memory_ && is_vital(lane));
  if (!pid) return pid.error();
  BufferedSocket stream(loop_, std::move(ours), [this, lane] { receive(lane); });
  return &workers_.emplace(lane, Worker{*pid, std::move(stream)}).first->second;
}

void WorkerPool::receive(Lane lane) {
  Worker& worker = workers_.at(lane);
  const bool alive = worker.stream.transfer();
  while (const std::optional<std::string> message = take_frame(worker.stream.received())) {
    Result<WorkReply> reply = wire::decode<WorkReply>(*message);
    auto job = worker.jobs.extract(reply ? reply->id : 0);
    if (job)
      job.mapped().on_reply(reply->error ? Result<std::string>(*reply->error) : std::move(reply->bytes));
  }
  if (!alive) kill_worker(lane, boot_time_now(), "its worker died");
}

void WorkerPool::kill_worker(Lane lane, Time now, const std::string& why) {
  Worker worker = std::move(workers_.extract(lane).mapped());
  kill(worker.pid, SIGKILL);
  std::set<std::string>& stuck = killed_[worker.pid];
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

Time WorkerPool::supervise(Time now) {
  Time next = now + forever;
  std::vector<Lane> finished;
  for (const auto& [lane, worker] : workers_) {
    Time end = worker.jobs.empty() ? worker.last_used + idle_timeout(lane) : now + forever;
    for (const auto& [id, job] : worker.jobs) end = std::min(end, job.deadline);
    if (now >= end) finished.push_back(lane);
    next = std::min(next, end);
  }
  for (const Lane lane : finished)
    kill_worker(lane, now, "its worker was replaced, because another job blocked");
  std::erase_if(killed_, [](const auto& entry) { return waitpid(entry.first, nullptr, WNOHANG) != 0; });
  if (!refused_.empty()) next = now;
  for (auto& [on_reply, error] : std::exchange(refused_, {})) on_reply(std::move(error));
  return next;
}

}  // namespace watchdog
