#include "checks/registry.h"

#include <algorithm>

#include "base/text.h"
#include "engine/keys.h"

namespace watchdog {
namespace {

Modules check_modules() {
  Modules modules;
#define WATCHDOG_ADD(name) add_##name##_module(modules);
  WATCHDOG_CHECKS(WATCHDOG_ADD)
#undef WATCHDOG_ADD
  return modules;
}

template <class T>
std::optional<T> find_named(std::span<const T> all, std::string_view name) {
  const auto found =
      std::ranges::find_if(all, [name](const T& it) { return equal_ignoring_case(it.name, name); });
  return found == all.end() ? std::nullopt : std::optional(*found);
}

}  // namespace

Modules all_modules() {
  Modules modules = check_modules();
  add_kubernetes_module(modules);
  add_metrics_module(modules);
  add_alerts_module(modules);
  const std::vector<Key> common = keys::common();
  modules.keys.insert(modules.keys.begin(), common.begin(), common.end());
  return modules;
}

std::span<const Reason> all_reasons() {
  static const std::vector<Reason> reasons = check_modules().reasons;
  return reasons;
}

std::span<const CheckInfo> all_checks() {
  static const std::vector<CheckInfo> checks = [] {
    std::vector<CheckInfo> found;
    for (const Reason& reason : all_reasons()) {
      if (std::ranges::count(found, reason.check) == 0) found.push_back(reason.check);
    }
    return found;
  }();
  return checks;
}

std::optional<Reason> Reason::named(std::string_view name) {
  return find_named(all_reasons(), name);
}

std::optional<CheckInfo> CheckInfo::named(std::string_view name) {
  return find_named(all_checks(), name);
}

}  // namespace watchdog
