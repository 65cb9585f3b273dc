#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <mutex>
#include <thread>

#include "base/text.h"
#include "checks/registry.h"
#include "daemon/worker_protocol.h"
#include "explain/probes/probes.h"
#include "host/file.h"
#include "host/handlers.h"
#include "host/memory.h"
#include "host/unix_socket.h"

namespace watchdog {
namespace {

constexpr std::array lane_names{"sockets", "host", "disks", "store", "network"};
constexpr int worker_socket = 3;
// This many idle threads are kept, so that probes go on when the node can start no more.
constexpr std::size_t spare_threads = 6;
constexpr std::size_t max_threads = 300;

std::string receive(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t done = 0; done < size;) {
    const ssize_t more = recv(worker_socket, &bytes[done], size - done, 0);
    if (more < 0 && errno == EINTR) continue;
    if (more <= 0) _exit(0);
    done += static_cast<std::size_t>(more);
  }
  return bytes;
}

class Worker {
 public:
  explicit Worker(bool locked) : heap_(locked) {
#define WATCHDOG_ADD(name) add_##name##_handlers(handlers_);
    WATCHDOG_CHECKS(WATCHDOG_ADD)
#undef WATCHDOG_ADD
    for (const auto add : {add_action_handlers, add_store_handlers, add_kubernetes_handlers,
                           add_metrics_handlers, add_alerts_handlers, add_bundle_handlers})
      add(handlers_);
    add_explain_handlers(handlers_);
    handlers_.add<LoadPolicyRequest>(
        [](const LoadPolicyRequest& request, Deadline) { return load_policy(request.source); });
  }

  // The calling thread serves too.
  [[noreturn]] void run(bool with_spares) {
    if (!watch_socket(EPOLL_CTL_ADD)) _exit(1);
    std::unique_lock lock(mutex_);
    while (with_spares && threads_ <= spare_threads && start_thread()) {
    }
    for (;;) serve_one(lock);
  }

 private:
  // The kernel wakes one idle thread for an order, so no job is handed from one thread to another.
  bool watch_socket(int operation) const {
    epoll_event event{.events = EPOLLIN | EPOLLONESHOT};
    return epoll_ctl(epoll_.get(), operation, worker_socket, &event) == 0;
  }

  WorkOrder take_order() const {
    for (epoll_event event{}; epoll_wait(epoll_.get(), &event, 1, -1) != 1;) {
      if (errno != EINTR) _exit(1);
    }
    const Result<std::uint32_t> size = wire::decode<std::uint32_t>(receive(sizeof(std::uint32_t)));
    Result<WorkOrder> order = wire::decode<WorkOrder>(receive(size.value_or(0)));
    if (!order || !watch_socket(EPOLL_CTL_MOD)) _exit(1);
    return std::move(*order);
  }

  bool start_thread() {
    if (threads_ > max_threads) return false;
    try {
      std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      return false;
    }
    ++threads_;
    ++idle_;
    return true;
  }

  void serve() {
    std::unique_lock lock(mutex_);
    while (idle_ <= spare_threads + 1) serve_one(lock);
    --idle_;
    --threads_;
  }

  void serve_one(std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    const WorkOrder order = take_order();
    lock.lock();
    // One thread always stays idle, to take the next order.
    const bool can_run = idle_ > 1 || start_thread();
    if (can_run) --idle_;
    lock.unlock();
    reply(order.id, can_run ? handlers_.run(order.job)
                            : Error{ErrorKind::local, "the worker cannot start another thread"});
    lock.lock();
    if (can_run && ++idle_ == threads_) heap_.trim_if_due(boot_time_now());
  }

  void reply(std::uint64_t id, Result<std::string> result) {
    const std::string message =
        frame(result ? WorkReply{id, std::nullopt, std::move(*result)} : WorkReply{id, result.error()});
    const std::lock_guard lock(sending_);
    if (!send_all(worker_socket, message, Deadline(forever))) _exit(0);
  }

  Handlers handlers_;
  HeapTrimmer heap_;
  std::mutex mutex_;
  std::mutex sending_;
  Fd epoll_{epoll_create1(EPOLL_CLOEXEC)};
  std::size_t threads_ = 1;
  std::size_t idle_ = 1;
};

// Standard output goes too, or a stuck worker would hold the pipe of a command's caller open for ever.
bool close_all_except(int socket) {
  if (dup2(socket, worker_socket) < 0 || fcntl(worker_socket, F_SETFD, FD_CLOEXEC) < 0) return false;
  closefrom(worker_socket + 1);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    close(standard);
    if (open("/dev/null", O_RDWR) != standard) return false;
  }
  return true;
}

// The command line too, or `ps` and `systemctl status` would show the supervisor several times.
void rename_process(const std::string& name) {
  prctl(PR_SET_NAME, name.c_str());
  const std::size_t room = read_file("/proc/self/cmdline").value_or("").size();
  if (room <= name.size() || program_invocation_name == nullptr) return;
  std::fill_n(program_invocation_name, room, '\0');
  name.copy(program_invocation_name, name.size());
}

[[noreturn]] void run_worker(Lane lane, int socket, int supervisor, bool lock_memory) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != supervisor || !close_all_except(socket)) _exit(1);
  rename_process(cat("rw-", lane_names.at(static_cast<std::size_t>(lane))));
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  keep_heap_small();
  static Worker worker(lock_memory);
  if (lock_memory) lock_used_memory();
  worker.run(lock_memory);
}

}  // namespace

Result<std::string> Handlers::run(const Job& job) const {
  const auto handler = handlers_.find(job.kind);
  if (handler == handlers_.end()) return Error{ErrorKind::local, cat("there is no job named ", job.kind)};
  try {
    return handler->second(job.request, Deadline(job.timeout));
  } catch (const std::exception& problem) {
    return Error{ErrorKind::local, cat("the job ", job.kind, " failed: ", problem.what())};
  }
}

// There is no exec, which would wait for the disk, and have each worker relocate a megabyte of libraries
// anew. That is safe because the supervisor has one thread.
Result<int> spawn_worker(Lane lane, int socket, bool lock_memory) {
  const int supervisor = getpid();
  const int pid = fork();
  if (pid < 0) return errno_error("cannot start a worker");
  if (pid == 0) run_worker(lane, socket, supervisor, lock_memory);
  return pid;
}

}  // namespace watchdog
