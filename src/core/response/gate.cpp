#include "core/response/gate.h"

#include "base/text.h"
#include "core/budgets.h"
#include "core/keys.h"
#include "core/response/requests.h"
#include "core/response/story.h"

namespace watchdog {
namespace {

constexpr Duration action_timeout = 15s;
// Each notify restarts us, so even unrelated incidents may not make a loop of it.
constexpr Budget notify_budget{5, 1h};

std::optional<Job> own_job(const Step& step, const Incident& incident, const Policy& policy) {
  switch (step.action) {
    case Action::start:
      return make_job(StartUnitRequest{step.unit}, step.unit, action_timeout);
    case Action::notify:
      return make_job(NotifyRequest{tell_story(incident)}, "", action_timeout);
    case Action::reboot_required:
      return make_job(SentinelRequest{policy.text(keys::reboot_sentinel), headline(incident.diagnosis)}, "",
                      action_timeout);
    case Action::reboot:
      return make_job(RebootRequest{}, "", action_timeout);
    default:
      return std::nullopt;
  }
}

Ruling hold(std::string why, bool hopeless) {
  return {Ruling::Kind::hold, std::move(why), hopeless};
}

Ruling judge_budget(const Move& move, const State& state, const Context& context) {
  const bool disruptive = move.step.action == Action::reboot || !move.offer.disruptive.empty();
  if (disruptive && state.lost_at && context.now < *state.lost_at + move.budget.window) {
    return hold(cat("the saved state was lost, so its budget counts as spent for ", move.budget.window),
                true);
  }
  const BudgetUse use = use_of(state, move.budget_name, move.budget, context.now);
  if (use.refills_in) return hold(cat("its budget of ", use.limit, " in ", use.window, " is spent"), true);
  if (move.step.action != Action::restart || use.used == 0) return {};

  constexpr std::int64_t most_doublings = 4;
  const Duration backoff =
      context.policy.duration(keys::backoff) * (1 << std::min(use.used - 1, most_doublings));
  const bool early = context.now < state.spent.at(move.budget_name).back() + backoff;
  return {early ? Ruling::Kind::wait : Ruling::Kind::go};
}

}  // namespace

std::optional<Move> plan_move(const Step& step, const Finding& finding, const Incident& incident,
                              const Rule& rule, const Policy& policy) {
  Move move{.step = step};
  if (std::optional<Job> job = own_job(step, incident, policy)) {
    move.offer = {.action = step.action, .job = std::move(*job), .unit = step.unit};
  } else if (const Offer* offer = find_offer(finding, step.action)) {
    move.offer = *offer;
  } else {
    return std::nullopt;
  }
  if (step.action == Action::reboot) {
    move.budget = reboot_budget(policy);
  } else if (step.action == Action::notify) {
    move.budget = notify_budget;
  } else if (info(step.action).needs_target || step.action == Action::start) {
    move.budget = rule.budget;
  } else {
    return move;
  }
  move.budget_name = budget_name(step.action, finding.reason, move.offer.unit);
  return move;
}

Ruling judge(const Move& move, const Incident& incident, const Rule& rule, const State& state,
             const Context& context, bool paid) {
  const Offer& offer = move.offer;
  if (!offer.due) return {Ruling::Kind::wait};
  if (!offer.hold.empty()) return hold(offer.hold, false);
  if (offer.risky && !rule.allow_risky) {
    return {Ruling::Kind::observe,
            cat("here it runs only if [Rule ", name_of(incident.diagnosis.reason), "] has AllowRisky=yes")};
  }
  if (!offer.disruptive.empty() && context.now < incident.opened_at + rule.disruptive_after) {
    const bool never = rule.disruptive_after >= forever;
    return hold(
        cat("it is disruptive (", offer.disruptive, "), and DisruptiveAfterSec is ", rule.disruptive_after),
        never);
  }
  if (!move.budget_name.empty() && !paid) {
    if (Ruling ruling = judge_budget(move, state, context); ruling.kind != Ruling::Kind::go) return ruling;
  }
  if (rule.observe) return {Ruling::Kind::observe, "Mode=observe"};
  return {};
}

}  // namespace watchdog
