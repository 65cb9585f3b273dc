#pragma once

#include <functional>

#include "base/json.h"
#include "engine/finding.h"
#include "engine/state.h"

// What --json prints. The text forms are made from these too, so the two cannot differ.
namespace watchdog {

class Engine;
struct Prediction;

// What the supervisor knows and the engine does not.
struct ServiceFacts {
  Time started;
  std::vector<std::string> policy_files;
  std::string policy_error;
  std::size_t stuck_workers = 0;
};

// Evidence can hold a container's output, so only root gets it.
Json report_json(const Report& report, bool with_evidence = true,
                 const std::function<Prediction(const Finding&)>& predict = {});
Json status_json(const Engine& engine, const ServiceFacts& facts, Time now, bool with_evidence);
Json incidents_json(const std::vector<Incident>& incidents, bool with_evidence = true);

// For systemd's STATUS=. It changes only when something has happened.
std::string status_line(const Engine& engine, const ServiceFacts& facts);

}  // namespace watchdog
