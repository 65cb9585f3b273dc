#include "base/text.h"
#include "engine/actions.h"
#include "engine/keys.h"
#include "reference.h"

namespace watchdog::reference {
namespace {

std::string roff(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped += c == '\\' ? "\\e" : c == '-' ? "\\-" : cat(c);
  return escaped;
}

std::string bold(std::string_view text) {
  return cat("\\fB", roff(text), "\\fR");
}

// `term` and `defaults` are roff already. \& keeps a leading dot from being read as a request.
std::string entry(const std::string& term, std::string_view meaning, const std::string& defaults = "") {
  return cat(".TP\n", term, "\n\\&", roff(meaning), "\n", defaults, defaults.empty() ? "" : "\n");
}

std::string assignment(const Key& key) {
  return bold(cat(key.name, "=", default_of(key)));
}

std::string key_entries() {
  std::string text;
  for (const Chapter& chapter : chapters()) {
    text += cat(".SS [", chapter.title, "]\n");
    for (const Key& key : chapter.keys) {
      std::string fallback =
          default_of(key).empty() ? "" : cat("The default is ", bold(default_of(key)), ".");
      if (default_varies(key))
        fallback = cat("For the default, see ", chapter.title == "Check NAME" ? "CHECKS." : "REASONS.");
      text += entry(cat(bold(cat(key.name, "=")), "\\fI", roff(form_of(key)), "\\fR"), key.help, fallback);
    }
  }
  return text;
}

}  // namespace

std::string manual_page() {
  std::string text = key_entries() + ".SH CHECKS\n";
  for (const CheckInfo& check : all_checks()) {
    const keys::CheckKeys& key = keys::of(check);
    text += entry(bold(check.name), check.summary,
                  cat("Defaults: ", assignment(key.period), ", ", assignment(key.timeout), ", ",
                      assignment(key.failure_threshold), "."));
  }
  text += ".SH REASONS\n";
  for (const Reason& reason : all_reasons()) {
    const keys::RuleKeys& key = keys::of(reason);
    text += entry(cat(bold(reason.name), " (", name_of(reason.severity), ")"), reason.raised_when,
                  reason.repairs.empty()
                      ? ""
                      : cat("Repairs: ", bold(reason.repairs), ". Defaults: ", assignment(key.actions), ", ",
                            assignment(key.budget), "."));
  }
  text += ".SH ACTIONS\n";
  for (const ActionInfo& action : all_actions()) {
    text += entry(bold(action.name), action.effect,
                  action.needs_target ? "Only for a reason that has it among its repairs." : "");
  }
  return text + ".SH SEE ALSO\n.BR runtime\\-watchdog (8),\n.BR systemd.syntax (7),\n.BR systemd.time (7)\n";
}

}  // namespace watchdog::reference
