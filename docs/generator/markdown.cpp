#include "base/text.h"
#include "engine/actions.h"
#include "engine/keys.h"
#include "reference.h"

namespace watchdog::reference {
namespace {

std::string code(std::string_view text) {
  return text.empty() ? "" : cat("`", text, "`");
}

std::string row(const std::vector<std::string>& cells) {
  return cat("| ", join(cells, " | "), " |\n");
}

std::string table_head(const std::vector<std::string>& titles) {
  return row(titles) + row(std::vector<std::string>(titles.size(), "---"));
}

std::string prose(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped += cat(contains("|*<", cat(c)) ? "\\" : "", c);
  return escaped;
}

std::string checks_table() {
  std::string text =
      table_head({"NAME", "`PeriodSec`", "`TimeoutSec`", "`FailureThreshold`", "what it does"});
  for (const CheckInfo& check : all_checks()) {
    const keys::CheckKeys& key = keys::of(check);
    text += row({code(check.name), default_of(key.period), default_of(key.timeout),
                 default_of(key.failure_threshold), prose(check.summary)});
  }
  return text;
}

std::string condition_of(const Reason& reason) {
  switch (reason.condition) {
    case Condition::runtime:
      return "ContainerRuntimeUnhealthy";
    case Condition::kubelet:
      return "KubeletUnhealthy";
    case Condition::pods:
      return "PodsStuckTerminating";
    case Condition::starts:
      return "PodsCannotStart";
    case Condition::reservation:
      return "ReservationPressure";
    case Condition::none:
      break;
  }
  return "";
}

}  // namespace

std::string policy_page() {
  std::string text;
  for (const Chapter& chapter : chapters()) {
    text += cat("\n### [", chapter.title, "]\n\n", table_head({"key", "value", "default", "meaning"}));
    const std::string elsewhere = chapter.title == "Check NAME" ? "below" : "[by reason](reasons.md)";
    for (const Key& key : chapter.keys) {
      text += row({code(key.name), form_of(key), default_varies(key) ? elsewhere : code(default_of(key)),
                   prose(key.help)});
    }
    if (chapter.title == "Check NAME") text += "\n" + checks_table();
  }
  return text;
}

std::string reasons_page() {
  std::string text = "\n" + table_head({"reason", "check", "severity", "raised when", "default `Actions`",
                                        "repairs", "`Budget`", "node condition"});
  for (const Reason& reason : all_reasons()) {
    text += row({cat("[", reason.name, "](reasons/", reason.name, ".md)"), cat(name_of(reason.check)),
                 cat(name_of(reason.severity)), prose(reason.raised_when), code(reason.default_actions),
                 code(reason.repairs), reason.repairs.empty() ? "" : default_of(keys::of(reason).budget),
                 condition_of(reason)});
  }
  text += "\n## Actions\n\n" + table_head({"action", "effect", "applies to"});
  for (const ActionInfo& action : all_actions()) {
    text += row({code(action.name), prose(action.effect),
                 action.needs_target ? "reasons that have it as a repair" : "every reason"});
  }
  return text;
}

}  // namespace watchdog::reference
