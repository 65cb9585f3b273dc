#include <algorithm>

#include "base/text.h"
#include "engine/keys.h"
#include "outputs/message_id.h"
#include "policy/schema.h"
#include "reference.h"

namespace watchdog::reference {
namespace {

constexpr std::size_t columns = 100;
constexpr std::size_t catalog_columns = 76;

std::string commented(const Key& key) {
  return cat("#", key.name, "=", default_of(key), "\n");
}

std::string explained(const Key& key) {
  return wrap(key.help, "# ", columns) + commented(key);
}

// What all checks or all rules have is explained at the first of them, and afterwards shown where it differs.
std::string section_text(const SectionSchema& section, const std::vector<Key>& shared) {
  std::string text;
  for (const Key& key : section.keys) {
    const auto first = std::ranges::find(shared, key.name, &Key::name);
    if (first == shared.end() || first->section == key.section) {
      text += explained(key);
    } else if (default_varies(key) &&
               (key.kind != KeyKind::budget || default_of(key) != default_of(*first))) {
      text += commented(key);
    }
  }
  return text;
}

std::string heading(const SectionSchema& section) {
  if (section.takes_instance()) return cat("#[", section.name, " NAME]\n");
  std::string about;
  const std::string_view subject = split(section.name).back();
  if (const std::optional<Reason> reason = Reason::named(subject))
    about = wrap(reason->raised_when, "# ", columns);
  if (const std::optional<CheckInfo> check = CheckInfo::named(subject))
    about = wrap(check->summary, "# ", columns);
  return cat(about, "[", section.name, "]\n");
}

std::string what_happens(const Reason& reason) {
  if (!reason.default_actions.empty())
    return cat("By default the watchdog's actions are: ", reason.default_actions, ".");
  if (reason.severity == Severity::warning) return "By default the watchdog only reports it.";
  return "By default it has no action of its own, and escalates if it lasts.";
}

}  // namespace

std::string default_policy() {
  const std::vector<Chapter> all = chapters();
  std::string text;
  for (const SectionSchema& section : policy_schema()) {
    const std::string_view generic = section.name.starts_with("Rule ")    ? "Rule REASON"
                                     : section.name.starts_with("Check ") ? "Check NAME"
                                                                          : "";
    const auto shared = std::ranges::find(all, generic, &Chapter::title);
    text += "\n" + heading(section) +
            section_text(section, shared == all.end() ? std::vector<Key>{} : shared->keys);
  }
  return text;
}

std::string journal_catalog() {
  std::string text;
  for (const Reason& reason : all_reasons()) {
    text += cat("\n-- ", message_id(reason), "\nSubject: ", reason.name, "\nDefined-By: runtime-watchdog\n",
                "Documentation: man:runtime-watchdog(8)\n",
                "Documentation: file:///usr/share/doc/runtime-watchdog/reasons/", reason.name, ".md\n\n",
                wrap(cat(reason.raised_when, " ", what_happens(reason), " The policy's [Rule ", reason.name,
                         "] decides."),
                     "", catalog_columns),
                "\nRun 'runtime-watchdog status' for the cause and the remedy, and\n",
                "'runtime-watchdog incidents' for what was done.\n");
  }
  return text;
}

}  // namespace watchdog::reference
