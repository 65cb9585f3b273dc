#include "daemon/log.h"

#include <poll.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "base/text.h"
#include "host/unix_socket.h"
#include "outputs/message_id.h"

namespace watchdog {
namespace {

constexpr std::size_t max_queued_records = 200;
constexpr std::size_t max_message_size = 32000;

// Both are indexed by LogLevel.
constexpr std::array priorities{LOG_DEBUG, LOG_INFO, LOG_NOTICE, LOG_WARNING, LOG_ERR};
constexpr std::array level_names{"debug", "info", "info", "warning", "error"};

}  // namespace

bool DatagramSender::send(std::string_view message) const {
  const Result<UnixAddress> address = unix_address(path);
  return address && sendto(socket.get(), message.data(), message.size(), MSG_NOSIGNAL, address->get(),
                           address->size) >= 0;
}

Log::Log() {
  const char* stream = getenv("JOURNAL_STREAM");
  struct stat status {};
  if (stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
      cat(status.st_dev, ":", status.st_ino) == stream)
    journal_.path = "/run/systemd/journal/socket";
}

void Log::write(const LogRecord& record) {
  if (queue_.size() == max_queued_records) {
    queue_.pop_front();
    ++dropped_;
  }
  queue_.push_back(format(record));
  flush();
}

void Log::flush() {
  if (dropped_ > 0 &&
      send(format({LogLevel::warning, count_of(dropped_, "log record") + " could not be written in time."})))
    dropped_ = 0;
  while (!queue_.empty() && send(queue_.front())) queue_.pop_front();
}

// printable() leaves no newline, so that a name from a container cannot forge a field or a line.
std::string Log::format(const LogRecord& record) const {
  const auto level = static_cast<std::size_t>(record.level);
  const std::string message = shorten(printable(record.message), max_message_size);
  if (journal_.path.empty())
    return cat(format_utc(wall_time_now()), " ", level_names.at(level), ": ", message, "\n");
  std::string entry = cat("SYSLOG_IDENTIFIER=runtime-watchdog\nPRIORITY=", priorities.at(level), "\n");
  if (record.reason) entry += cat("MESSAGE_ID=", message_id(*record.reason), "\n");
  for (const auto& [name, value] : record.fields) entry += cat(name, "=", printable(value), "\n");
  return cat(entry, "MESSAGE=", message, "\n");
}

bool Log::send(const std::string& entry) const {
  if (!journal_.path.empty()) return journal_.send(entry);
  pollfd ready{STDERR_FILENO, POLLOUT, 0};
  // A pipe that is ready takes PIPE_BUF bytes without blocking.
  return poll(&ready, 1, 0) > 0 &&
         ::write(STDERR_FILENO, entry.data(), std::min<std::size_t>(entry.size(), PIPE_BUF)) >= 0;
}

}  // namespace watchdog
