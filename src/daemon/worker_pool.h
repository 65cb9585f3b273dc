#pragma once

#include <map>
#include <set>
#include <vector>

#include "daemon/buffered_socket.h"
#include "engine/job.h"

namespace watchdog {

// Runs jobs in worker processes, one for each lane, and kills a worker whose job outlasts its deadline.
class WorkerPool {
 public:
  using OnReply = std::function<void(Result<std::string>)>;

  // A resident pool's busiest workers lock their memory.
  WorkerPool(EventLoop& loop, bool resident) : loop_(loop), resident_(resident) {}
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool();

  // `on_reply` is called exactly once, from the event loop or from tend().
  void submit(Job job, OnReply on_reply);
  // Enforces deadlines, reaps the dead and ends idle workers. Returns when it next has something to do.
  Time tend(Time now);

  bool is_running(std::string_view kind) const;
  // Killed workers that the kernel has not let go.
  std::size_t stuck_workers() const { return dying_.size(); }

 private:
  struct Running {
    std::string key;  // Its kind and its target.
    Time deadline;
    OnReply on_reply;
  };
  struct Worker {
    int pid = 0;
    std::unique_ptr<BufferedSocket> stream;
    std::map<std::uint64_t, Running> jobs;
    Time last_used;
  };

  Result<Worker*> worker_for(Lane lane);
  void receive(Lane lane);
  void retire(Lane lane, Time now, const std::string& why);

  EventLoop& loop_;
  bool resident_;
  std::uint64_t last_id_ = 0;
  std::map<Lane, Worker> workers_;
  std::map<int, std::set<std::string>> dying_;  // By pid: the jobs that it was stuck in.
  std::vector<std::pair<OnReply, Error>> refused_;
};

}  // namespace watchdog
