#pragma once

#include <algorithm>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "engine/probe.h"

// What the daemons have logged about a pod or container that does not end.
namespace watchdog {

// Such an error says only that somebody gave up waiting.
inline bool says_timeout(std::string_view error) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"deadline exceeded", "context canceled",
                                                                     "timed out", "timeout"},
                             [error](std::string_view words) { return contains(error, words); });
}

struct StopError {
  std::string daemon;        // "containerd" or "the kubelet"
  std::string text;          // Redacted and cut.
  bool is_specific = false;  // It is about a step of ending, and is no mere timeout.

  std::string quote() const { return cat(daemon, "'s last error: ", text); }
};

struct StopErrorQuery {
  std::vector<std::string> names;  // Ids, a pod's uid, and its "namespace/name".
  Time since{};
};

// For each query, the latest specific error that has one of its names, or else the latest of any kind.
struct StopErrorsProbe {
  static constexpr std::string_view kind = "stop-errors";
  static constexpr Lane lane = Lane::disks;
  using Reply = std::map<std::string, StopError>;

  std::map<std::string, std::string> daemons;  // By unit.
  std::map<std::string, StopErrorQuery> queries;
};

// Reads those errors from the journal while there are queries, and not otherwise.
class StopErrorWatch {
 public:
  explicit StopErrorWatch(const std::string& name) : probe_(name) {}

  void advance(Context& context, std::map<std::string, StopErrorQuery> queries) {
    std::erase_if(errors_, [&](const auto& entry) { return !queries.contains(entry.first); });
    for (const auto& [key, query] : queries) {
      if (errors_.try_emplace(key).second) probe_.hurry();
    }
    if (queries.empty() || !probe_.due(context, 15s)) return;
    StopErrorsProbe request{.queries = std::move(queries)};
    for (const Runtime& runtime : context.node.runtimes) request.daemons[runtime.unit] = runtime.name;
    if (context.node.kubelet) request.daemons.try_emplace(context.node.kubelet->unit, "the kubelet");
    request.daemons.erase("");
    // An error that was logged only once stays known after the journal has moved on.
    probe_.start(context, request, 5s, [this](Context&, const Result<StopErrorsProbe::Reply>& found) {
      for (const auto& [key, error] : found.value_or({})) {
        const bool says_less = !error.is_specific && find(key).value_or(error).is_specific;
        if (errors_.contains(key) && !says_less) errors_[key] = error;
      }
    });
  }

  std::optional<StopError> find(const std::string& key) const {
    return errors_.contains(key) ? errors_.at(key) : std::nullopt;
  }
  bool running() const { return probe_.running(); }

 private:
  Probe<StopErrorsProbe> probe_;
  std::map<std::string, std::optional<StopError>> errors_;
};

}  // namespace watchdog
