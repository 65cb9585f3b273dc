#include <systemd/sd-journal.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/text.h"
#include "bundle/redact.h"
#include "bundle/requests.h"
#include "host/fd.h"

namespace watchdog::bundle {
namespace {

constexpr std::size_t max_lines = 2000;
constexpr std::size_t max_entries_read = 20000;
constexpr std::size_t longest_line = 2000;

constexpr std::array<std::string_view, 10> kernel_complaints{
    "blocked for more than", "Out of memory", "out of memory", "oom-kill",  "soft lockup",
    "not responding",        "I/O error",     "-fs error",     "read-only", "waiting for lo to become free"};

std::string field_of(sd_journal* journal, const std::string& name) {
  const void* data = nullptr;
  std::size_t size = 0;
  if (sd_journal_get_data(journal, name.c_str(), &data, &size) < 0) return "";
  return std::string(std::string_view(static_cast<const char*>(data), size).substr(name.size() + 1));
}

// Each of these gives the text to keep of the current entry, or nothing.
std::string own_message(sd_journal* journal) {
  const std::string reason = field_of(journal, "REASON");
  if (quotes_commands(reason)) return cat(reason, ": ", withheld);
  return without_policy_text(field_of(journal, "MESSAGE"));
}

// Starts, stops and exits have an id. Complaints about a unit file, which quote its lines, have none.
std::string unit_event(sd_journal* journal) {
  return field_of(journal, "MESSAGE_ID").empty() ? "" : field_of(journal, "MESSAGE");
}

std::string kernel_complaint(sd_journal* journal) {
  const std::string message = field_of(journal, "MESSAGE");
  return std::ranges::any_of(kernel_complaints,
                             [&](std::string_view sign) { return contains(message, sign); })
             ? message
             : "";
}

// Matches on one field are alternatives; those on different fields must all hold.
std::string newest_lines(sd_journal* journal, const std::vector<std::string>& matches,
                         std::string (*keep)(sd_journal*)) {
  sd_journal_flush_matches(journal);
  for (const std::string& match : matches) {
    if (sd_journal_add_match(journal, match.data(), match.size()) < 0) return "";
  }
  sd_journal_seek_tail(journal);
  std::vector<std::string> lines;
  for (std::size_t read = 0;
       read < max_entries_read && lines.size() < max_lines && sd_journal_previous(journal) > 0; ++read) {
    const std::string message = keep(journal);
    std::uint64_t time = 0;
    if (message.empty() || sd_journal_get_realtime_usec(journal, &time) < 0) continue;
    lines.push_back(cat(format_utc(WallTime(Duration(time))), " ",
                        shorten(printable(redact(message)), longest_line), "\n"));
  }
  std::ranges::reverse(lines);
  return join(lines, "");
}

}  // namespace

Result<std::vector<Part>> read_journals(const std::vector<std::string>& units) {
  sd_journal* journal = nullptr;
  if (const int status = sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM); status < 0) {
    return errno_error("cannot open the journal", -status);
  }
  const std::unique_ptr<sd_journal, decltype(&sd_journal_close)> owner(journal, sd_journal_close);

  std::vector<std::string> about_units{"_PID=1", "UNIT=runtime-watchdog.service"};
  for (const std::string& unit : units) about_units.push_back("UNIT=" + unit);
  return std::vector<Part>{
      {"journal/runtime-watchdog.txt",
       newest_lines(journal, {"_SYSTEMD_UNIT=runtime-watchdog.service"}, own_message)},
      {"journal/units.txt", newest_lines(journal, about_units, unit_event)},
      {"journal/kernel.txt", newest_lines(journal, {"_TRANSPORT=kernel"}, kernel_complaint)}};
}

}  // namespace watchdog::bundle
