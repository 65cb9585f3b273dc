#include "clients/journal.h"

#include <systemd/sd-journal.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <tuple>

#include "base/text.h"
#include "host/fd.h"
#include "kubelet/log.h"

namespace watchdog {
namespace {

// These bound the cost on a node that floods its log.
constexpr int max_entries = 20000;
constexpr std::size_t max_field_size = std::size_t{8} * 1024;
constexpr std::size_t max_errors = 1000;
constexpr std::size_t max_continuation_lines = 20;

}  // namespace

std::string JournalEntry::field(const std::string& name) const {
  const void* data = nullptr;
  std::size_t size = 0;
  if (sd_journal_get_data(journal, name.c_str(), &data, &size) < 0) return "";
  const std::string_view assignment(static_cast<const char*>(data), size);
  return std::string(assignment.substr(name.size() + 1, max_field_size));
}

// The journal is opened anew each time, since its mapped files would count as our memory.
Result<Done> read_journal(const std::vector<std::string>& matches,
                          const std::function<bool(const JournalEntry&)>& visit) {
  sd_journal* journal = nullptr;
  int status = sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM);
  const std::unique_ptr<sd_journal, decltype(&sd_journal_close)> owner(journal, sd_journal_close);
  if (status >= 0 && sd_journal_has_runtime_files(journal) <= 0 &&
      sd_journal_has_persistent_files(journal) <= 0) {
    return Error{ErrorKind::not_found, "there is no journal that we may read"};
  }
  for (const std::string& match : matches) {
    if (status >= 0) status = sd_journal_add_match(journal, match.data(), match.size());
  }
  if (status >= 0) status = sd_journal_set_data_threshold(journal, max_field_size);
  if (status >= 0) status = sd_journal_seek_tail(journal);
  if (status < 0) return errno_error("open the journal", -status);

  for (int count = 0; count < max_entries && sd_journal_previous(journal) > 0; ++count) {
    JournalEntry entry{.journal = journal};
    std::uint64_t usec = 0;
    if (sd_journal_get_realtime_usec(journal, &usec) >= 0) entry.time = WallTime(Duration(usec));
    // With no boot id to fill in, this fails for an entry of an earlier boot.
    if (sd_journal_get_monotonic_usec(journal, &usec, nullptr) >= 0) entry.monotonic = Duration(usec);
    if (!visit(entry)) break;
  }
  return Done{};
}

Result<std::vector<PodError>> read_pod_errors(const std::string& unit, Time since, const Deadline& deadline) {
  const Time origin = boot_time_now() - monotonic_now();
  std::vector<PodError> errors;
  std::map<std::tuple<std::string, PodStage, std::string>, std::size_t> places;
  std::vector<std::string> continuation;  // Each line of a record is an entry, and we meet the last first.
  const auto visit = [&](const JournalEntry& entry) {
    if (!entry.monotonic || origin + *entry.monotonic <= since) return false;
    std::string line = entry.field("MESSAGE");
    const bool begins = line.starts_with('{') || line.starts_with("time=") ||
                        (line.size() > 5 && parse_integer(line.substr(1, 4)) && line[5] == ' ');
    if (!begins && continuation.size() < max_continuation_lines) continuation.push_back(line);
    for (; begins && !continuation.empty(); continuation.pop_back()) line += '\n' + continuation.back();
    if (std::optional<PodError> error = begins ? parse_pod_error(line) : std::nullopt) {
      error->last = origin + *entry.monotonic;
      const auto [place, is_new] = places.try_emplace(
          {error->uid + error->pod, error->stage, error->container + error->reason}, errors.size());
      if (is_new) errors.push_back(*error);
      errors[place->second].first = error->last;
    }
    return errors.size() < max_errors && !deadline.passed();
  };
  const Result<Done> done = read_journal({"_SYSTEMD_UNIT=" + unit}, visit);
  if (!done) return done.error();
  return errors;
}

}  // namespace watchdog
