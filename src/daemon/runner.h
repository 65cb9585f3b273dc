#pragma once

#include "daemon/worker_pool.h"
#include "engine/engine.h"

namespace watchdog {

// Connects the engine to real time and real workers.
class Runner {
 public:
  Runner(Policy policy, const EngineOptions& options, Modules modules = all_modules())
      : pool_(loop_, !options.once), engine_(std::move(modules), std::move(policy), options) {}

  // Steps the engine and starts its jobs. The rest of the effects are the caller's.
  Effects step();
  // Until something happens, the engine's next step is due, or `limit`.
  void wait(Time limit);

  // Makes the next wait() return at once.
  void step_now() { wake_ = {}; }

  EventLoop& loop() { return loop_; }
  WorkerPool& pool() { return pool_; }
  Engine& engine() { return engine_; }
  Time last_reply() const { return last_reply_; }

 private:
  EventLoop loop_;
  WorkerPool pool_;
  Engine engine_;
  Time wake_;
  Time last_reply_;
  std::size_t unanswered_ = 0;
};

}  // namespace watchdog
