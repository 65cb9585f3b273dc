#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/result.h"
#include "base/time.h"

namespace watchdog {

// Runs work that may block without end on a thread of its own, and leaves that thread behind at the timeout.
// So `work` must own all that it uses. Fails with ErrorKind::stuck then, and at once for as long as the work
// that was left behind under this key has not returned. Fails with ErrorKind::local if no thread can be had.
Result<Done> run_or_abandon(const std::string& key, Duration timeout, std::function<void()> work);

// The same, for work that returns a value.
template <class Read>
auto read_or_abandon(const std::string& key, Duration timeout, Read read) -> Result<decltype(read())> {
  const auto value = std::make_shared<decltype(read())>();
  const Result<Done> done = run_or_abandon(key, timeout, [value, read] { *value = read(); });
  if (!done) return done.error();
  return std::move(*value);
}

}  // namespace watchdog
