#include "checks/exec/probes/journal.h"

#include <systemd/sd-journal.h>

#include <memory>

#include "base/text.h"
#include "host/fd.h"

namespace watchdog::exec {
namespace {

// These bound the cost on a node that floods its log.
constexpr int max_entries = 20000;
constexpr std::size_t longest_line = std::size_t{8} * 1024;

using Journal = std::unique_ptr<sd_journal, decltype(&sd_journal_close)>;

Result<Journal> open_journal(const std::vector<std::string>& units) {
  sd_journal* opened = nullptr;
  int code = sd_journal_open(&opened, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM);
  Journal journal(opened, sd_journal_close);
  if (code >= 0 && sd_journal_has_runtime_files(opened) <= 0 &&
      sd_journal_has_persistent_files(opened) <= 0) {
    return Error{ErrorKind::not_found,
                 "there is no journal that we may read, so exec errors are not counted"};
  }
  for (const std::string& unit : units) {
    if (code >= 0) code = sd_journal_add_match(opened, cat("_SYSTEMD_UNIT=", unit).c_str(), 0);
  }
  // Docker's journald log driver files a container's output under Docker's unit, by another transport.
  if (code >= 0) code = sd_journal_add_match(opened, "_TRANSPORT=stdout", 0);
  if (code >= 0) code = sd_journal_set_data_threshold(opened, longest_line);
  if (code >= 0) code = sd_journal_seek_tail(opened);
  if (code < 0) return errno_error("open the journal", -code);
  return journal;
}

std::string_view message_of(sd_journal* journal) {
  const void* data = nullptr;
  std::size_t size = 0;
  if (sd_journal_get_data(journal, "MESSAGE", &data, &size) < 0) return "";
  return std::string_view(static_cast<const char*>(data), size).substr(sizeof "MESSAGE", longest_line);
}

}  // namespace

// The journal is opened anew each time, since its mapped files would count as our memory.
Result<JournalErrors> read_exec_errors(const JournalRequest& request, Deadline deadline) {
  const Result<Journal> journal = open_journal(request.units);
  if (!journal) return journal.error();
  const Duration now = monotonic_now();
  const Deadline reading = deadline.at_most(1s);
  JournalErrors found{.position = request.position};
  for (int entries = 0; entries < max_entries && !reading.passed(); ++entries) {
    std::uint64_t written = 0;
    // With no boot id to fill in, this fails for an entry of an earlier boot.
    if (sd_journal_previous(journal->get()) <= 0 ||
        sd_journal_get_monotonic_usec(journal->get(), &written, nullptr) < 0) {
      break;
    }
    const Duration age = std::max(Duration{}, now - Duration(static_cast<Duration::rep>(written)));
    if (written <= request.position || age > request.window) break;
    found.position = std::max(found.position, written);
    if (std::optional<ExecError> error = parse_exec_error(message_of(journal->get()))) {
      found.errors.push_back({age, std::move(*error)});
      if (found.errors.size() == max_logged_errors) break;
    }
  }
  return found;
}

}  // namespace watchdog::exec
