#include "daemon/log.h"

// Debian has no static spdlog or fmt, so both are compiled into this one file.
#define FMT_HEADER_ONLY
#include <poll.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <deque>

#include "base/text.h"
#include "host/unix_socket.h"
#include "outputs/message_id.h"

namespace watchdog {
namespace {

constexpr std::size_t max_queued_records = 200;

bool stderr_is_the_journal() {
  const char* stream = getenv("JOURNAL_STREAM");
  struct stat status {};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         cat(status.st_dev, ":", status.st_ino) == stream;
}

bool write_to_stderr(std::string_view line) {
  pollfd ready{STDERR_FILENO, POLLOUT, 0};
  // A pipe that is ready takes PIPE_BUF bytes without waiting.
  return poll(&ready, 1, 0) > 0 &&
         ::write(STDERR_FILENO, line.data(), std::min<std::size_t>(line.size(), PIPE_BUF)) >= 0;
}

class NonBlockingSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  // The journal fields of the next message, which spdlog has no way to carry.
  std::string fields;

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (queue_.size() == max_queued_records) {
      queue_.pop_front();
      ++dropped_;
    }
    if (!journal_.path.empty()) {
      queue_.push_back(
          cat(fields, "MESSAGE=", std::string_view(message.payload.data(), message.payload.size()), "\n"));
    } else {
      spdlog::memory_buf_t line;
      formatter_->format(message, line);
      queue_.emplace_back(line.data(), line.size());
    }
    flush_();
  }

  void flush_() override {
    const std::string_view prefix =
        !journal_.path.empty() ? "SYSLOG_IDENTIFIER=runtime-watchdog\nMESSAGE=" : "";
    if (dropped_ > 0 &&
        send(cat(prefix, count_of(dropped_, "log record"), " could not be written in time.\n")))
      dropped_ = 0;
    while (!queue_.empty() && send(queue_.front())) queue_.pop_front();
  }

  bool send(std::string_view entry) const {
    return !journal_.path.empty() ? journal_.send(entry) : write_to_stderr(entry);
  }

  DatagramSender journal_{stderr_is_the_journal() ? "/run/systemd/journal/socket" : ""};
  std::deque<std::string> queue_;
  std::size_t dropped_ = 0;
};

struct Level {
  spdlog::level::level_enum spdlog;
  int syslog;
};

Level level_of(LogLevel level) {
  constexpr std::array<Level, 5> levels{{{spdlog::level::debug, LOG_DEBUG},
                                         {spdlog::level::info, LOG_INFO},
                                         {spdlog::level::info, LOG_NOTICE},
                                         {spdlog::level::warn, LOG_WARNING},
                                         {spdlog::level::err, LOG_ERR}}};
  return levels.at(static_cast<std::size_t>(level));
}

}  // namespace

bool DatagramSender::send(std::string_view message) const {
  const Result<UnixAddress> address = unix_address(path);
  return address && sendto(socket.get(), message.data(), message.size(), MSG_NOSIGNAL, address->get(),
                           address->size) >= 0;
}

struct Log::Parts {
  std::shared_ptr<NonBlockingSink> sink = std::make_shared<NonBlockingSink>();
  spdlog::logger logger{"runtime-watchdog", sink};
};

Log::Log() : parts_(std::make_unique<Parts>()) {
  parts_->logger.set_pattern("%Y-%m-%dT%H:%M:%SZ %l: %v", spdlog::pattern_time_type::utc);
}

Log::~Log() = default;

// printable() leaves no newline, so that a name from a container cannot forge a field.
void Log::write(const LogRecord& record) {
  constexpr std::size_t longest_message = 32000;
  const Level level = level_of(record.level);
  std::string& fields = parts_->sink->fields;
  fields = cat("SYSLOG_IDENTIFIER=runtime-watchdog\nPRIORITY=", level.syslog, "\n");
  if (record.reason) fields += cat("MESSAGE_ID=", message_id(*record.reason), "\n");
  for (const auto& [name, value] : record.fields) fields += cat(name, "=", printable(value), "\n");
  parts_->logger.log(level.spdlog,
                     spdlog::string_view_t(shorten(printable(record.message), longest_message)));
}

void Log::flush() {
  parts_->logger.flush();
}

}  // namespace watchdog
