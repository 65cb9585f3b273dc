#include "engine/policy.h"

#include "base/text.h"
#include "engine/keys.h"

namespace watchdog {
namespace {

std::string section_of(const Key& key, std::string_view instance) {
  return instance.empty() ? std::string(key.section) : cat(key.section, " ", instance);
}

const Setting* find(const Policy& policy, const Key& key, std::string_view instance) {
  const auto section =
      instance.empty() ? policy.sections.find(key.section) : policy.sections.find(section_of(key, instance));
  if (section == policy.sections.end()) return nullptr;
  const auto setting = section->second.find(key.name);
  return setting == section->second.end() ? nullptr : &setting->second;
}

template <class Words>
std::vector<Step> to_steps(const Words& words) {
  std::vector<Step> steps;
  for (const auto& word : words) {
    if (std::optional<Step> step = parse_step(word)) steps.push_back(std::move(*step));
  }
  return steps;
}

std::vector<Step> steps_of(const Policy& policy, const Key& key) {
  const Setting* setting = find(policy, key, "");
  return setting != nullptr ? to_steps(setting->words) : to_steps(split(key.text));
}

}  // namespace

Setting Policy::get(const Key& key, std::string_view instance) const {
  if (const Setting* setting = find(*this, key, instance)) return *setting;
  Setting fallback{.number = key.number, .window = key.window, .text = std::string(key.text)};
  if (key.kind == KeyKind::words || key.kind == KeyKind::command || key.kind == KeyKind::steps) {
    for (const std::string_view word : split(key.text)) fallback.words.emplace_back(word);
  }
  return fallback;
}

bool Policy::is_set(const Key& key, std::string_view instance) const {
  return find(*this, key, instance) != nullptr;
}

void Policy::set(const Key& key, Setting value, std::string_view instance) {
  sections[section_of(key, instance)][std::string(key.name)] = std::move(value);
}

std::vector<std::string> Policy::instances(std::string_view section) const {
  const std::string prefix = cat(section, " ");
  std::vector<std::string> names;
  for (auto entry = sections.lower_bound(prefix); entry != sections.end() && entry->first.starts_with(prefix);
       ++entry) {
    names.push_back(entry->first.substr(prefix.size()));
  }
  return names;
}

std::int64_t Policy::number(const Key& key, std::string_view instance) const {
  const Setting* setting = find(*this, key, instance);
  return setting != nullptr ? setting->number : key.number;
}

bool Policy::flag(const Key& key, std::string_view instance) const {
  return number(key, instance) != 0;
}

Duration Policy::duration(const Key& key, std::string_view instance) const {
  return Duration(number(key, instance));
}

std::string Policy::text(const Key& key, std::string_view instance) const {
  const Setting* setting = find(*this, key, instance);
  return setting != nullptr ? setting->text : std::string(key.text);
}

std::vector<std::string> Policy::words(const Key& key, std::string_view instance) const {
  return get(key, instance).words;
}

bool Policy::observing() const {
  return text(keys::mode) == "observe";
}

CheckPolicy Policy::check(const CheckInfo& check) const {
  const keys::CheckKeys& key = keys::of(check);
  return {flag(key.enabled), duration(key.period), duration(key.timeout),
          static_cast<int>(std::min<std::int64_t>(number(key.failure_threshold), 1'000'000))};
}

Rule Policy::rule(const Reason& reason) const {
  const keys::RuleKeys& key = keys::of(reason);
  const Setting budget = get(key.budget);
  return {.observe = observing() || text(key.mode) == "observe",
          .actions = steps_of(*this, key.actions),
          .allow_risky = flag(key.allow_risky),
          .disruptive_after = duration(key.disruptive_after),
          .budget = {budget.number, budget.window},
          .escalate = steps_of(*this, key.escalate),
          .escalate_after = duration(key.escalate_after)};
}

}  // namespace watchdog
