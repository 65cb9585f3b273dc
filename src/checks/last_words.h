#pragma once

#include "base/text.h"
#include "engine/probe.h"

namespace watchdog {

// How a service's last failed run ended. Both are empty if no run has failed lately.
struct LastWords {
  std::string line;  // Its panic or fatal error, redacted and cut. Empty if it logged none.
  std::string exit;  // In systemd's words, such as "Main process exited, code=killed, status=9/KILL".
};

struct LastWordsProbe {
  static constexpr std::string_view kind = "last-words";
  static constexpr Lane lane = Lane::disks;
  using Reply = LastWords;

  std::string unit;
  Duration within{};  // An earlier failure is ignored.
};

// Reads a daemon's last words from the journal for as long as it is failing, and not otherwise.
class LastWordsWatch {
 public:
  void advance(Context& context, const std::string& unit, bool failing, Duration within) {
    if (!failing || unit.empty()) return probe_.reset();
    if (!probe_) probe_.emplace(unit);
    if (probe_->due(context, 15s)) probe_->start(context, {unit, within}, context.timeout(10s));
  }

  // Gives the finding its cause, or adds evidence if it has one. Does nothing until the journal was read.
  void explain(Finding& finding) const {
    const LastWords words = probe_ ? probe_->reply().value_or(LastWords{}) : LastWords{};
    const auto add = [&finding](std::string text) {
      (finding.cause.empty() ? finding.cause : finding.evidence.emplace_back()) = std::move(text);
    };
    if (!words.line.empty()) add(cat("its last words: ", words.line));
    if (!words.exit.empty()) add(cat("systemd says: ", words.exit));
  }

  bool running() const { return probe_ && probe_->running(); }

 private:
  std::optional<Probe<LastWordsProbe>> probe_;
};

}  // namespace watchdog
