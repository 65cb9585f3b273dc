#include "checks/list/probes/last_words.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/json.h"
#include "base/redact.h"
#include "clients/journal.h"

namespace watchdog {
namespace {

constexpr std::size_t max_quote_size = 600;
// Other goroutines log a little between the fatal error and the exit. An error before that was survived.
constexpr int max_records = 20;

// "E0131 12:00:00.000000  42 run.go:74] text"
bool is_klog(std::string_view line) {
  return line.size() > 5 && contains("IWEF", line.substr(0, 1)) && parse_integer(line.substr(1, 4)) &&
         contains(line, "] ");
}

// The first line that Go's runtime prints when it ends a process, such as "SIGSEGV: segmentation violation".
bool is_go_crash(std::string_view line) {
  return line.starts_with("panic: ") || line.starts_with("fatal error: ") || matches_glob("SIG???*: *", line);
}

struct Failure {
  std::string invocation;
  Duration time{};
  Duration previous{};  // When the run before it failed.
  std::string exit;
  bool killed = false;
};

// The unit's newest failure, from systemd's own entries.
Result<std::optional<Failure>> find_failure(const LastWordsProbe& probe) {
  const std::string process_exited = "98e322203f7a4ed290d09fe03c09fe15";
  const std::string unit_failed = "d9b373ed55a64feb8242e02dbe79a49c";
  const Duration since = monotonic_now() - probe.within;
  std::optional<Failure> failure;
  const Result<Done> read = read_journal(
      {"_PID=1", "UNIT=" + probe.unit, "MESSAGE_ID=" + process_exited, "MESSAGE_ID=" + unit_failed},
      [&](const JournalEntry& entry) {
        if (!entry.monotonic || (!failure && *entry.monotonic < since)) return false;
        const std::string invocation = entry.field("INVOCATION_ID");
        if (!failure) failure = Failure{.invocation = invocation, .time = *entry.monotonic};
        if (invocation != failure->invocation) {
          failure->previous = *entry.monotonic;
          return false;
        }
        // The oldest entry of the run stays: "Main process exited" says more than "Failed with result".
        failure->exit = text_after(entry.field("MESSAGE"), probe.unit + ": ");
        failure->killed = entry.field("EXIT_CODE") == "killed";
        return true;
      });
  if (!read) return read.error();
  return failure;
}

}  // namespace

void LastWordsFinder::consider(Rank rank, std::string_view text) {
  if (rank <= rank_) return;
  rank_ = rank;
  best_ = cat(text, indented_);
}

bool LastWordsFinder::add_record(std::string_view level, std::string_view text) {
  const std::string lower = lower_case(text);
  const bool ends_the_start = contains(lower, "command failed") || contains(lower, "failed to run") ||
                              contains(lower, "failed to start");
  if (level == "F" || level == "fatal" || level == "panic") consider(Rank::fatal, text);
  if (level == "E" || level == "error") consider(ends_the_start ? Rank::final_error : Rank::error, text);
  return ++records_ < max_records && rank_ != Rank::fatal;
}

bool LastWordsFinder::add_earlier(std::string_view line) {
  if (trim(line).empty()) return true;
  if (rank_ == Rank::fatal) {
    // "fatal error: newosproc" follows "runtime: failed to create new OS thread", which says more.
    if (!line.starts_with("runtime: ") && !line.starts_with("runtime/cgo: ")) return false;
    best_ = shorten(cat(line, "; ", best_), 2 * max_quote_size);
    return true;
  }
  if (line.starts_with(' ') || line.starts_with('\t')) {
    indented_ = shorten(cat(" ", trim(line), indented_), 2 * max_quote_size);
    return true;
  }

  bool go_on = true;
  const Json json = line.starts_with('{') ? Json::parse(line).value_or({}) : Json();
  if (is_klog(line)) {
    go_on = add_record(line.substr(0, 1), text_after(line, "] "));
  } else if (line.starts_with("time=") || line.starts_with("level=")) {
    const std::string_view from_level = text_after(line, "level=");
    go_on = add_record(from_level.substr(0, from_level.find(' ')), text_after(from_level, "msg="));
  } else if (!json["msg"].is_null()) {
    // The kubelet's JSON has no level. It gives a verbosity, "v", to all but its errors.
    const std::string error = json["err"].text() + json["error"].text();
    const bool is_error = json["level"].is_null() && json["v"].is_null();
    go_on = add_record(is_error ? "error" : json["level"].text(),
                       cat(json["msg"].text(), error.empty() ? "" : ": ", error));
  } else if (is_go_crash(line)) {
    consider(Rank::fatal, line);
    if (!function_.empty()) best_ += cat(" (in ", function_, ")");
  } else if (line.starts_with("Error: ")) {
    consider(Rank::fatal, line);  // A command line that was refused. The usage follows it.
  } else if (matches_glob("goroutine *[*]:", line)) {
    if (records_ == 0) rank_ = Rank::none;  // What looked like a message was a part of this stack.
  } else {
    if (matches_glob("*.*(*)", line) && !line.starts_with("runtime.") && indented_.starts_with(" "))
      function_ = line.substr(0, line.rfind('('));
    // dockerd and containerd print the error that ends them as plain text, after all their records.
    if (records_ == 0) consider(Rank::final_error, line);
  }
  indented_.clear();
  return go_on;
}

std::string LastWordsFinder::result(bool killed) const {
  if (rank_ == Rank::none || (killed && rank_ != Rank::fatal)) return "";
  return shorten(redact(best_), max_quote_size);
}

Result<LastWords> read_last_words(const LastWordsProbe& probe, Deadline deadline) {
  const Result<std::optional<Failure>> found = find_failure(probe);
  if (!found) return found.error();
  const Failure failure = found->value_or(Failure{});
  if (failure.time == Duration{}) return LastWords{};

  LastWordsFinder finder;
  // Docker's journald log driver files a container's output under Docker's unit, by another transport.
  const std::vector<std::string> matches{"_SYSTEMD_UNIT=" + probe.unit, "_TRANSPORT=stdout"};
  const Result<Done> read = read_journal(matches, [&](const JournalEntry& entry) {
    if (!entry.monotonic || *entry.monotonic <= failure.previous || deadline.passed()) return false;
    // journald may read a line after its writer has gone. The line may then have no invocation.
    const std::string invocation = entry.field("_SYSTEMD_INVOCATION_ID");
    if (invocation.empty() ? *entry.monotonic > failure.time + 1s : invocation != failure.invocation)
      return *entry.monotonic > failure.time;
    return finder.add_earlier(entry.field("MESSAGE"));
  });
  if (!read) return read.error();
  return LastWords{finder.result(failure.killed), failure.exit};
}

}  // namespace watchdog
