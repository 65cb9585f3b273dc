#include "host/abandon.h"

#include <future>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>

namespace watchdog {

Result<Done> run_or_abandon(const std::string& key, Duration timeout, std::function<void()> work) {
  static std::mutex mutex;
  static std::map<std::string, std::future<void>> abandoned;
  const Error stuck{ErrorKind::stuck, key + " is blocked in the kernel"};
  {
    const std::lock_guard lock(mutex);
    std::erase_if(abandoned,
                  [](const auto& entry) { return entry.second.wait_for(0s) == std::future_status::ready; });
    if (abandoned.contains(key)) return stuck;
  }
  std::packaged_task<void()> task(std::move(work));
  std::future<void> done = task.get_future();
  try {
    std::thread(std::move(task)).detach();
  } catch (const std::system_error&) {
    return Error{ErrorKind::local, "cannot start a thread"};
  }
  if (done.wait_for(timeout) == std::future_status::ready) return Done{};
  const std::lock_guard lock(mutex);
  abandoned[key] = std::move(done);
  return stuck;
}

}  // namespace watchdog
