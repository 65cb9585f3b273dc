#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/time.h"
#include "engine/pod_error.h"
#include "host/deadline.h"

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

// The errors in the journal of the kubelet's unit after `since`: one for each pod, container and reason, the
// latest first. What has been read by the deadline is returned. Fails with ErrorKind::not_found if there is
// no journal.
Result<std::vector<PodError>> read_pod_errors(const std::string& unit, Time since, const Deadline& deadline);

}  // namespace watchdog
