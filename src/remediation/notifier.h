#pragma once

#include "remediation/context.h"

namespace watchdog {

// Carries out `notify`. systemd starts the OnFailure= units once for each failure of our unit, and not while
// they run. So summaries wait in Incident::notification, and all that wait go with the next failure.
class Notifier {
 public:
  // `enabled` is whether systemd is listening.
  Notifier(RemediationContext& shared, bool enabled) : shared_(shared), enabled_(enabled) {}

  // True when the supervisor is to send WATCHDOG=trigger.
  bool advance(Context& context);
  // systemd has answered the trigger with the watchdog signal.
  void acknowledge(const Context& context);

  // Our process is about to end, so no repair may start.
  bool triggered() const { return phase_ == Phase::triggered; }
  // Why summaries wait; empty if none does.
  const std::string& hold() const { return hold_; }

 private:
  enum class Phase { idle, saving, writing, written, triggered };

  void begin(Context& context);
  void write(Context& context);
  void record(const Context& context, ActionResult result, const std::string& detail);

  RemediationContext& shared_;
  bool enabled_;
  Phase phase_ = Phase::idle;
  std::vector<std::string> batch_;  // Incident ids.
  StateKeeper::Revision revision_ = 0;
  Time next_;  // When idle, the next attempt. When triggered, the timeout.
  std::string detail_;
  std::string hold_;
};

}  // namespace watchdog
