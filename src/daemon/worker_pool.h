#pragma once

#include <map>
#include <set>
#include <vector>

#include "daemon/event_loop.h"
#include "engine/job.h"

namespace watchdog {

// Runs jobs in worker processes, one for each lane, and kills a worker whose job outlasts its deadline.
class WorkerPool {
 public:
  using OnReply = std::function<void(Result<std::string>)>;

  // With `lock_memory`, the workers that a restart needs cannot be paged out.
  WorkerPool(EventLoop& loop, bool lock_memory) : loop_(loop), lock_memory_(lock_memory) {}
  WorkerPool(WorkerPool&&) = delete;
  ~WorkerPool();

  // `on_reply` is called exactly once, from the event loop or from supervise().
  void submit(Job job, OnReply on_reply);
  // Enforces deadlines, reaps killed workers and ends idle workers. Returns when it next has something to do.
  Time supervise(Time now);

  bool is_running(std::string_view kind) const;
  // Killed workers that the kernel has not let go.
  std::size_t stuck_workers() const { return killed_.size(); }

 private:
  struct PendingJob {
    std::string key;  // Its kind and its target.
    Time deadline;
    OnReply on_reply;
  };
  struct Worker {
    int pid = 0;
    BufferedSocket stream;
    std::map<std::uint64_t, PendingJob> jobs;
    Time last_used;
  };

  Result<Worker*> worker_for(Lane lane);
  void receive(Lane lane);
  void kill_worker(Lane lane, Time now, const std::string& why);

  EventLoop& loop_;
  bool lock_memory_;
  std::uint64_t last_id_ = 0;
  std::map<Lane, Worker> workers_;
  std::map<int, std::set<std::string>> killed_;  // By pid: the jobs that it was stuck in.
  std::vector<std::pair<OnReply, Error>> refused_;
};

}  // namespace watchdog
