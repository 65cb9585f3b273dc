#include "checks/mounts/probes/visitor.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>
#include <thread>

#include "base/text.h"
#include "checks/mounts/probes/tables.h"
#include "host/fd.h"

namespace watchdog::mounts {

Result<Done> run_inside(const std::string& file, std::uint64_t id,
                        const std::function<Result<Done>(int proc)>& work) {
  const Fd target(open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (!target || fstat(target.get(), &status) != 0) return errno_error(printable(file));
  if (status.st_ino != id)
    return Error{ErrorKind::not_found, cat(printable(file), " is another namespace now")};
  const Fd proc(open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!proc) return errno_error("/proc");
  const bool is_ours = read_namespace(getpid()).value_or(0) == id;

  const auto enter_and_work = [&]() -> Result<Done> {
    if (unshare(CLONE_FS) != 0) return errno_error("unshare");
    if (!is_ours && setns(target.get(), CLONE_NEWNS) != 0) return errno_error("setns");
    return work(proc.get());
  };
  Result<Done> result = Done{};
  try {
    std::thread([&] { result = enter_and_work(); }).join();
  } catch (const std::system_error& error) {
    return Error{ErrorKind::local, cat("cannot start a thread: ", error.what())};
  }
  return result;
}

}  // namespace watchdog::mounts
