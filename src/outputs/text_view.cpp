#include "outputs/text_view.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.h"
#include "remediation/prediction.h"

namespace watchdog {
namespace {

std::string coloured(const std::string& word) {
  using Words = std::set<std::string_view>;
  if (Words{"critical", "unhealthy", "escalated", "failed"}.contains(word))
    return cat("\x1b[1;31m", word, "\x1b[0m");
  if (Words{"warning", "unknown", "held", "open", "paused"}.contains(word))
    return cat("\x1b[33m", word, "\x1b[0m");
  return Words{"healthy", "recovered", "cleared", "done"}.contains(word) ? cat("\x1b[32m", word, "\x1b[0m")
                                                                         : word;
}

// The continuation bytes of UTF-8 take no room.
std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; }));
}

Duration seconds_in(const Json& value) {
  return std::chrono::seconds(std::clamp<std::int64_t>(value.integer(), 0, forever / 1s));
}

std::string location_of(const Json& finding) {
  constexpr std::size_t short_id = 12;
  std::vector<std::string> parts;
  for (const std::string_view key : {"pod", "container", "unit", "path"}) {
    const std::string& value = finding[key].text();
    if (!value.empty())
      parts.push_back(cat(key, " ", key == "container" ? value.substr(0, short_id) : value));
  }
  if (!finding["pid"].is_null()) parts.push_back(cat("pid ", finding["pid"].integer()));
  return join(parts, ", ");
}

std::string reason_text(const Json& incident) {
  return incident["reason"].text() + (incident["drill"].boolean() ? " (drill)" : "");
}

std::string action_text(const Json& action) {
  const std::string& name = action["action"].text();
  const std::string& result = action["result"].text();
  if (!action["predicted"].boolean() || name == "dump") return cat(name, " ", result);
  return cat(result == "held" ? "would hold " : "would ", name);
}

std::string checks_text(const Json& report, bool colour) {
  Table table{{"CHECK", "RUNTIME", "VERDICT", "TIME", "NOTE"}};
  for (const Json& check : report["checks"].items()) {
    const double milliseconds = std::clamp(check["latency_ms"].real(), 0.0, to_seconds(forever) * 1000);
    const Duration latency(static_cast<std::int64_t>(milliseconds * 1000));
    const std::int64_t streak = check["streak"].integer();
    const std::string& runtime = check["runtime"].text();
    table.push_back({check["name"].text(), runtime.empty() ? "-" : runtime,
                     check["idle"].boolean() ? "idle" : check["verdict"].text(),
                     check["latency_ms"].is_null() ? "-" : format_duration(latency),
                     cat(streak > 0 ? cat(streak, " missed", check["detail"].is_null() ? "" : ": ") : "",
                         check["detail"].text())});
  }
  return table_text(table, colour);
}

std::string finding_text(const Json& finding, bool colour) {
  Table table{{finding["severity"].text(), cat(finding["reason"].text(), "  ", finding["message"].text())}};
  const auto add = [&table](std::string_view label, const std::string& value) {
    if (!value.empty()) table.push_back({"", cat(label, value)});
  };
  add("where     ", location_of(finding));
  add("cause     ", finding["cause"].text());
  for (const Json& line : finding["evidence"].items()) add("evidence  ", line.text());
  // The remedy of an incident that has ended may name a pid that is someone else's by now.
  if (finding["ended"].is_null()) add("remedy    ", finding["remedy"].text());
  if (!finding["would"].is_null())
    add("service   ",
        describe({finding["would"].text(), finding["would_action"].text(), finding["would_cause"].text()}));
  add("to allow  ", finding["would_remedy"].text());
  return table_text(table, colour);
}

std::string verdict_text(const Json& report, bool colour) {
  const std::vector<Json>& findings = report["findings"].items();
  const auto is_critical = [](const Json& finding) { return finding["severity"].text() == "critical"; };
  const auto critical = static_cast<std::size_t>(std::ranges::count_if(findings, is_critical));
  std::vector<std::string> parts;
  if (report["verdict"].text() == "unknown")
    parts.emplace_back("not every check could tell, see the notes above");
  if (critical > 0) parts.push_back(count_of(critical, "critical finding"));
  if (findings.size() > critical) parts.push_back(count_of(findings.size() - critical, "warning"));
  if (const std::size_t gaps = report["gaps"].items().size()) parts.push_back(count_of(gaps, "gap"));
  return table_text({{report["verdict"].text(), parts.empty() ? "no findings" : join(parts, "; ")}}, colour);
}

std::string service_text(const Json& status, bool colour) {
  Table table;
  table.push_back(
      {"mode", cat(status["mode"].text(), ", running for ", seconds_in(status["uptime_seconds"]))});
  std::vector<std::string> files;
  for (const Json& file : status["policy_files"].items()) files.push_back(file.text());
  table.push_back({"policy", files.empty() ? "built in" : join(files, ", ")});
  if (!status["policy_error"].is_null())
    table.push_back({"failed", "the reload was refused, and the last good policy stays in force:"});
  for (const std::string_view line : split(status["policy_error"].text(), "\n"))
    table.push_back({"", std::string(line)});
  if (!status["paused"].is_null()) {
    const Json& left = status["paused_seconds"];
    table.push_back({"paused", cat(status["paused"].text(),
                                   left.is_null() ? "" : cat(", for another ", seconds_in(left)))});
  }
  // Once it has been read, and there are budgets, a problem with the state is among the gaps.
  if (status["budgets"].items().empty() && !status["state_error"].is_null())
    table.push_back({"warning", status["state_error"].text()});
  if (!status["stuck_workers"].is_null())
    table.push_back(
        {"warning", cat("killed workers that the kernel still holds: ", status["stuck_workers"].integer())});
  for (const Json& hold : status["holds"].items()) {
    const std::string& id = hold["incident"].text();
    table.push_back({"held", cat("incident ", id, ": ", hold["why"].text())});
    if (hold["allowable"].boolean())
      table.push_back(
          {"", cat("`sudo runtime-watchdog repair ", id, "` shows its harm, and can allow it once")});
  }
  return table_text(table, colour);
}

std::string budgets_text(const Json& budgets) {
  Table table{{"BUDGET", "USED", "WINDOW"}};
  for (const Json& budget : budgets.items()) {
    const Json& refills = budget["refills_in_seconds"];
    const Json& disruptive = budget["disruptive_refills_in_seconds"];
    std::vector<std::string> notes;
    if (!refills.is_null()) notes.push_back(cat("spent for another ", seconds_in(refills)));
    if (!disruptive.is_null())
      notes.push_back(cat("nothing disruptive for another ", seconds_in(disruptive)));
    table.push_back({budget["name"].text(), cat(budget["used"].integer(), " of ", budget["limit"].integer()),
                     format_duration(seconds_in(budget["window_seconds"])), join(notes, "; ")});
  }
  return table_text(table, false);
}

}  // namespace

std::string table_text(Table table, bool colour) {
  std::vector<std::size_t> widths;
  for (std::vector<std::string>& row : table) {
    while (!row.empty() && row.back().empty()) row.pop_back();
    for (std::string& cell : row) cell = printable(cell);
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const std::vector<std::string>& row : table) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += colour ? coloured(row[i]) : row[i];
      if (i + 1 < row.size()) text.append(widths[i] - width_of(row[i]) + 2, ' ');
    }
    text += '\n';
  }
  return text;
}

std::string report_text(const Json& report, bool colour) {
  std::vector<std::string> blocks{checks_text(report, colour)};
  for (const Json& finding : report["findings"].items()) blocks.push_back(finding_text(finding, colour));
  for (const Json& gap : report["gaps"].items()) {
    const std::string headline = cat(gap["kind"].text(), "  ", gap["message"].text());
    blocks.push_back(table_text({{"gap", headline}, {"", "remedy    " + gap["remedy"].text()}}, colour));
  }
  // `status` has said this above.
  if (report["mode"].is_null() && !report["state_error"].is_null())
    blocks.push_back(table_text({{"warning", report["state_error"].text()}}, colour));
  blocks.push_back(verdict_text(report, colour));
  return join(blocks, "\n");
}

std::string status_text(const Json& status, bool colour) {
  std::vector<std::string> blocks{service_text(status, colour), budgets_text(status["budgets"])};
  if (!status["incidents"].items().empty()) blocks.push_back(incidents_text(status["incidents"], colour));
  blocks.push_back(report_text(status, colour));
  return join(blocks, "\n");
}

std::string incidents_text(const Json& incidents, bool colour) {
  if (incidents.items().empty()) return "No incidents.\n";
  Table table{{"ID", "OPENED", "REASON", "ABOUT", "OUTCOME", "ACTIONS"}};
  for (const Json& incident : incidents.items()) {
    std::string about = "-";
    for (const char* key : {"unit", "runtime", "pod"}) {
      if (!incident[key].is_null()) about = incident[key].text();
    }
    std::vector<std::string> actions;
    for (const Json& action : incident["actions"].items()) actions.push_back(action_text(action));
    table.push_back({incident["id"].text(), incident["opened"].text(), reason_text(incident), about,
                     incident["outcome"].text(), join(actions, ", ")});
  }
  return table_text(table, colour);
}

std::string timeline_text(const Json& incident, bool colour) {
  Table table{{incident["first_failure"].text(), "first failure"},
              {incident["opened"].text(), "diagnosed", reason_text(incident)}};
  for (const Json& victim : incident["victims"].items())
    table.push_back({"", "victim", cat(victim["reason"].text(), ": ", victim["message"].text())});
  if (const auto unlisted = incident["victim_count"].integer() - std::ssize(incident["victims"].items()))
    table.push_back({"", "victim", cat("and ", unlisted, " more")});
  bool escalation_shown = incident["escalated"].is_null();
  const auto show_escalation = [&] {
    if (!std::exchange(escalation_shown, true))
      table.push_back({incident["escalated"].text(), "escalated", incident["escalation_cause"].text()});
  };
  for (const Json& action : incident["actions"].items()) {
    if (action["escalation"].boolean() || action["time"].text() > incident["escalated"].text())
      show_escalation();
    if (!action["allowed_by"].is_null()) {
      table.push_back({action["time"].text(), "allowed", cat("by ", action["allowed_by"].text(), ", once")});
    }
    table.push_back({action["time"].text(), action["result"].text(),
                     cat(action["action"].text(), ": ", action["detail"].text())});
    if (!action["file"].is_null()) table.push_back({"", "", cat("see ", action["file"].text())});
  }
  show_escalation();
  if (incident["ended"].is_null()) {
    table.push_back({"now", "open", "it is not yet proved to be over"});
  } else {
    const std::string& outcome = incident["outcome"].text();
    table.push_back({incident["ended"].text(), outcome == "escalated" ? "ended" : outcome,
                     cat(incident["proof"].text(), "; ", seconds_in(incident["duration_seconds"]),
                         " after the first failure")});
  }
  for (const Json& alert : incident["alerts"].items()) {
    const std::string& time = alert["time"].text();
    const auto later = std::ranges::find_if(table, [&time](const auto& row) { return row[0] > time; });
    table.insert(later, {time, alert["result"].text(),
                         cat("alert ", alert["name"].text(), ": ", alert["event"].text())});
  }
  return cat("Incident ", printable(cat(incident["id"].text(), ": ", incident["outcome"].text())), "\n\n",
             finding_text(incident, colour), "\n", table_text(table, colour));
}

std::string npd_line(const Json& report) {
  constexpr std::size_t max_size = 80;
  std::string line = "healthy";
  if (report["verdict"].text() == "unhealthy") {
    const Json& worst = report["findings"].items().front();
    line = cat(worst["reason"].text(), ": ", worst["message"].text());
  } else if (report["verdict"].text() == "unknown") {
    line = "unknown: no check applies";
    for (const Json& check : report["checks"].items()) {
      if (check["verdict"].text() == "unknown" && !check["idle"].boolean())
        line = cat("unknown: ", check["detail"].text());
    }
  }
  return shorten(printable(line), max_size - 1) + "\n";
}

}  // namespace watchdog
