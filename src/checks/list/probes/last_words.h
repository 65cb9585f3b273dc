#pragma once

#include <string>
#include <string_view>

#include "checks/last_words.h"
#include "host/deadline.h"

namespace watchdog {

// Picks the line that says why a daemon ended. It knows Go's runtime, logrus, klog, JSON and plain text.
class LastWordsFinder {
 public:
  // Takes the log from its end backwards. Returns false once no earlier line can be a better one.
  bool add_earlier(std::string_view line);
  // A daemon that was killed had no say, so only a fatal line counts for it.
  std::string result(bool killed) const;

 private:
  enum class Rank { none, error, final_error, fatal };

  void consider(Rank rank, std::string_view text);
  bool add_record(std::string_view level, std::string_view text);

  Rank rank_ = Rank::none;
  std::string best_;
  std::string indented_;  // The indented lines that follow the next line to be added, and continue it.
  std::string function_;  // The innermost one of the stack that follows, outside Go's runtime.
  int records_ = 0;       // Lines in the format of a logging library.
};

Result<LastWords> read_last_words(const LastWordsProbe& probe, Deadline deadline);

}  // namespace watchdog
