#include <systemd/sd-journal.h>

#include <memory>

#include "base/text.h"
#include "checks/list/probes/probes.h"
#include "host/fd.h"

namespace watchdog {

Result<std::uint32_t> count_unit_failures(const UnitFailuresProbe& probe, Deadline /*deadline*/) {
  // "Failed with result ...", which systemd logs for no exit that it takes for clean.
  constexpr const char* failure_message = "MESSAGE_ID=d9b373ed55a64feb8242e02dbe79a49c";
  sd_journal* journal = nullptr;
  int status = sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM);
  const std::unique_ptr<sd_journal, decltype(&sd_journal_close)> owner(journal, sd_journal_close);
  for (const std::string& match : {cat("_PID=1"), cat(failure_message), cat("UNIT=", probe.unit)}) {
    if (status >= 0) status = sd_journal_add_match(journal, match.c_str(), 0);
  }
  if (status >= 0) status = sd_journal_seek_tail(journal);
  if (status < 0) return errno_error("read the journal", -status);

  const Duration since = monotonic_now() - probe.within;
  std::uint32_t count = 0;
  std::uint64_t written = 0;
  // With no boot id to fill in, reading the time fails for an entry of an earlier boot.
  while (count < probe.max_count && sd_journal_previous(journal) > 0 &&
         sd_journal_get_monotonic_usec(journal, &written, nullptr) >= 0 &&
         Duration(static_cast<Duration::rep>(written)) >= since) {
    ++count;
  }
  return count;
}

}  // namespace watchdog
