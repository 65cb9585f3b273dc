#pragma once

#include "core/check.h"
#include "core/state.h"

namespace watchdog {

// One step of a rule, made concrete for one finding.
struct Move {
  Step step;
  Offer offer;
  std::string budget_name;  // Empty if it is free.
  Budget budget;
};

// Empty if the finding gives this step nothing to act on.
std::optional<Move> plan_move(const Step& step, const Finding& finding, const Incident& incident,
                              const Rule& rule, const Policy& policy);

struct Ruling {
  enum class Kind { go, wait, hold, observe };

  Kind kind = Kind::go;
  std::string why;
  bool hopeless = false;  // The hold will not end soon by itself, so the incident escalates.
};

// Applies the safety rules. With `paid`, the move's budget has been spent on it already.
Ruling judge(const Move& move, const Incident& incident, const Rule& rule, const State& state,
             const Context& context, bool paid);

}  // namespace watchdog
