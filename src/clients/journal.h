#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/time.h"

struct sd_journal;

namespace watchdog {

// Valid only inside the callback of read_journal().
struct JournalEntry {
  sd_journal* journal = nullptr;
  WallTime time;
  std::optional<Duration> monotonic;  // Compares with monotonic_now(). Unset for an entry of an earlier boot.

  // Empty if the entry has no such field. A value is cut at 8 KiB.
  std::string field(const std::string& name) const;
};

// Passes the matching entries of the system journal to `visit`, newest first, until it returns false or has
// had 20,000. A match is "FIELD=value": those on one field are alternatives, and those on different fields
// must all hold. Fails with ErrorKind::not_found if there is no journal that we may read.
Result<Done> read_journal(const std::vector<std::string>& matches,
                          const std::function<bool(const JournalEntry&)>& visit);

}  // namespace watchdog
