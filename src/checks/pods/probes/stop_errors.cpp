// Reads from the journal why a pod or container does not end.
#include "checks/stop_errors.h"

#include <algorithm>

#include "base/redact.h"
#include "checks/pods/probes/probes.h"
#include "clients/journal.h"
#include "kubelet/log.h"

namespace watchdog::pods {
namespace {

constexpr std::size_t max_text_size = 600;
constexpr Duration max_reading = 2s;

bool mentions(std::string_view text, std::string_view words) {
  return std::ranges::any_of(split(words, ","),
                             [text](std::string_view word) { return contains(text, word); });
}

// The cause comes last, after the layers that have wrapped it.
std::string tidy(std::string_view error) {
  std::string text = redact(trim(error));
  if (text.size() <= max_text_size) return text;
  const std::size_t tail = text.size() - max_text_size * 2 / 3;
  return shorten(text, max_text_size / 3) + text.substr(std::min(text.find(' ', tail), tail + 80));
}

// A pod's name must not match one that it is the start of.
bool has_name(std::string_view line, const std::string& name) {
  return contains(line, contains(name, "/") ? cat('"', name, '"') : name);
}

}  // namespace

std::optional<StopError> parse_stop_error(std::string_view line) {
  KubeletLogRecord record = parse_log_record(line);
  const std::string error = record.fields["error"] + record.fields["err"];
  if (error.empty() && record.fields["level"] != "error" && !line.starts_with('E')) return std::nullopt;
  // It is judged by the step that failed, so that an error which we have never seen is quoted too.
  const std::string step = lower_case(record.message.substr(0, record.message.find(": ")));
  const std::string text = error.empty() ? record.message : error;
  // An exec's error may quote its command. The others are routine for a container that is ending.
  if (mentions(step, "exec,health check,probe,hook,metrics,stats,get status") ||
      mentions(text, "code = NotFound,when try to find,Exec lifecycle hook"))
    return std::nullopt;
  // The kubelet prints the whole spec of a container that it cannot start, with the values of its variables.
  if (mentions(text, "&Container{,&v1.")) return std::nullopt;
  const bool ends = mentions(step, "stop,kill,exit,delet,remov,destroy,clean,mount,teardown");
  return StopError{.text = tidy(text), .is_specific = ends && !says_timeout(text)};
}

Result<StopErrorsProbe::Reply> read_stop_errors(const StopErrorsProbe& request, Deadline deadline) {
  StopErrorsProbe::Reply found;
  if (request.daemons.empty()) return found;
  // Docker's journald log driver files a container's output under Docker's unit, by another transport.
  std::vector<std::string> matches{"_TRANSPORT=stdout"};
  for (const auto& [unit, daemon] : request.daemons) matches.push_back("_SYSTEMD_UNIT=" + unit);
  const Time origin = boot_time_now() - monotonic_now();
  const Deadline reading = deadline.at_most(max_reading);
  std::map<std::string, StopErrorQuery> open = request.queries;
  const Result<Done> done = read_journal(matches, [&](const JournalEntry& entry) {
    const std::string line = entry.field("MESSAGE");
    std::erase_if(open, [&](const auto& query) {
      if (!entry.monotonic || origin + *entry.monotonic < query.second.since) return true;
      const auto is_named = [&line](const std::string& name) { return has_name(line, name); };
      std::optional<StopError> error =
          std::ranges::any_of(query.second.names, is_named) ? parse_stop_error(line) : std::nullopt;
      const auto daemon = error ? request.daemons.find(entry.field("_SYSTEMD_UNIT")) : request.daemons.end();
      if (!error || daemon == request.daemons.end()) return false;
      error->daemon = daemon->second;
      if (error->is_specific || !found.contains(query.first)) found[query.first] = *error;
      return error->is_specific;
    });
    return !open.empty() && !reading.passed();
  });
  if (!done) return done.error();
  return found;
}

Result<FailedStopsProbe::Reply> read_failed_stops(const FailedStopsProbe& request, Deadline deadline) {
  const auto errors = read_pod_errors(request.unit, request.since, deadline.at_most(max_reading));
  if (!errors) return errors.error();
  FailedStopsProbe::Reply failures;
  for (const PodError& error : *errors) {
    if (error.uid.empty() || (error.stage != PodStage::stop && error.stage != PodStage::unmount)) continue;
    const bool unmount = error.stage == PodStage::unmount;
    FailedStop& failure =
        failures
            .try_emplace(error.uid, FailedStop{.unmount = unmount, .first = error.first, .last = error.last})
            .first->second;
    if (failure.pod.empty()) failure.pod = error.pod;
    if (failure.unmount != unmount) continue;
    failure.first = std::min(failure.first, error.first);
    // The pod's worker logs that its wait for the volumes timed out, and the volume's own error says why.
    if (failure.error.empty() || (says_timeout(failure.error) && !says_timeout(error.text)))
      failure.error = tidy(error.text);
  }
  return failures;
}

}  // namespace watchdog::pods
