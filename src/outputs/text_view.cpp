#include "outputs/text_view.h"

#include <algorithm>

#include "base/text.h"
#include "outputs/table.h"

namespace watchdog {
namespace {

Duration seconds_in(const Json& value) {
  return std::chrono::seconds(std::clamp<std::int64_t>(value.integer(), 0, forever / 1s));
}

std::string culprit_of(const Json& finding) {
  constexpr std::size_t short_id = 12;
  std::vector<std::string> parts;
  for (const char* key : {"pod", "container", "unit", "path"}) {
    const std::string& value = finding[key].text();
    if (!value.empty())
      parts.push_back(
          cat(key, " ", key == std::string_view("container") ? value.substr(0, short_id) : value));
  }
  if (!finding["pid"].is_null()) parts.push_back(cat("pid ", finding["pid"].integer()));
  return join(parts, ", ");
}

std::string checks_text(const Json& report, bool colour) {
  Table table(colour);
  table.add({"CHECK", "RUNTIME", "VERDICT", "TIME", "NOTE"});
  for (const Json& check : report["checks"].items()) {
    const Duration latency(static_cast<std::int64_t>(check["latency_ms"].real() * 1000));
    const std::int64_t streak = check["streak"].integer();
    const std::string& runtime = check["runtime"].text();
    table.add({check["name"].text(), runtime.empty() ? "-" : runtime,
               check["idle"].boolean() ? "idle" : check["verdict"].text(),
               check["latency_ms"].is_null() ? "-" : format_duration(latency),
               cat(streak > 0 ? cat(streak, " missed", check["detail"].is_null() ? "" : ": ") : "",
                   check["detail"].text())});
  }
  return table.text();
}

std::string finding_text(const Json& finding, bool colour) {
  Table table(colour);
  const std::string& severity = finding["severity"].text();
  table.add({severity, cat(finding["reason"].text(), "  ", finding["message"].text())});
  const auto add = [&table](std::string_view label, const std::string& value) {
    if (!value.empty()) table.add({"", cat(label, value)});
  };
  add("where     ", culprit_of(finding));
  add("cause     ", finding["cause"].text());
  for (const Json& line : finding["evidence"].items()) add("evidence  ", line.text());
  // The remedy of an incident that has ended may name a pid that is someone else's by now.
  if (finding["ended"].is_null()) add("remedy    ", finding["remedy"].text());
  return table.text();
}

std::string verdict_text(const Json& report, bool colour) {
  const std::vector<Json>& findings = report["findings"].items();
  const auto critical =
      static_cast<std::size_t>(std::count_if(findings.begin(), findings.end(), [](const Json& finding) {
        return finding["severity"].text() == "critical";
      }));
  std::vector<std::string> parts;
  if (report["verdict"].text() == "unknown")
    parts.emplace_back("not every check could tell, see the notes above");
  if (critical > 0) parts.push_back(count_of(critical, "critical finding"));
  if (findings.size() > critical) parts.push_back(count_of(findings.size() - critical, "warning"));
  if (const std::size_t gaps = report["gaps"].items().size()) parts.push_back(count_of(gaps, "gap"));
  Table table(colour);
  table.add({report["verdict"].text(), parts.empty() ? "no findings" : join(parts, "; ")});
  return table.text();
}

std::string service_text(const Json& status, bool colour) {
  Table table(colour);
  table.add({"mode", cat(status["mode"].text(), ", running for ", seconds_in(status["uptime_seconds"]))});
  std::vector<std::string> files;
  for (const Json& file : status["policy_files"].items()) files.push_back(file.text());
  table.add({"policy", files.empty() ? "built in" : join(files, ", ")});
  if (!status["policy_error"].is_null())
    table.add({"failed", "the reload was refused, and the last good policy stays in force:"});
  for (const std::string_view line : split(status["policy_error"].text(), "\n"))
    table.add({"", std::string(line)});
  if (!status["paused"].is_null()) {
    const Json& left = status["paused_seconds"];
    table.add({"paused",
               cat(status["paused"].text(), left.is_null() ? "" : cat(", for another ", seconds_in(left)))});
  }
  // Once it has been read, and there are budgets, a problem with the state is among the gaps.
  if (status["budgets"].items().empty() && !status["state_error"].is_null())
    table.add({"warning", status["state_error"].text()});
  if (!status["stuck_workers"].is_null())
    table.add(
        {"warning", cat("killed workers that the kernel still holds: ", status["stuck_workers"].integer())});
  for (const Json& hold : status["holds"].items())
    table.add({"held", cat("incident ", hold["incident"].text(), ": ", hold["why"].text())});
  return table.text();
}

std::string budgets_text(const Json& budgets) {
  Table table(false);
  table.add({"BUDGET", "USED", "WINDOW"});
  for (const Json& budget : budgets.items()) {
    const Json& refills = budget["refills_in_seconds"];
    const Json& disruptive = budget["disruptive_refills_in_seconds"];
    std::vector<std::string> notes;
    if (!refills.is_null()) notes.push_back(cat("spent for another ", seconds_in(refills)));
    if (!disruptive.is_null())
      notes.push_back(cat("nothing disruptive for another ", seconds_in(disruptive)));
    table.add({budget["name"].text(), cat(budget["used"].integer(), " of ", budget["limit"].integer()),
               format_duration(seconds_in(budget["window_seconds"])), join(notes, "; ")});
  }
  return table.text();
}

}  // namespace

std::string report_text(const Json& report, bool colour) {
  std::vector<std::string> blocks{checks_text(report, colour)};
  for (const Json& finding : report["findings"].items()) blocks.push_back(finding_text(finding, colour));
  for (const Json& gap : report["gaps"].items()) {
    Table table(colour);
    table.add({"gap", cat(gap["kind"].text(), "  ", gap["message"].text())});
    table.add({"", cat("remedy    ", gap["remedy"].text())});
    blocks.push_back(table.text());
  }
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
  Table table(colour);
  table.add({"ID", "OPENED", "REASON", "ABOUT", "OUTCOME", "ACTIONS"});
  for (const Json& incident : incidents.items()) {
    std::string about = "-";
    for (const char* key : {"unit", "runtime", "pod"}) {
      if (!incident[key].is_null()) about = incident[key].text();
    }
    std::vector<std::string> actions;
    for (const Json& action : incident["actions"].items())
      actions.push_back(cat(action["action"].text(), " ", action["result"].text()));
    table.add({incident["id"].text(), incident["opened"].text(), incident["reason"].text(), about,
               incident["outcome"].text(), join(actions, ", ")});
  }
  return table.text();
}

std::string timeline_text(const Json& incident, bool colour) {
  Table table(colour);
  table.add({incident["first_failure"].text(), "first failure"});
  table.add({incident["opened"].text(), "diagnosed", incident["reason"].text()});
  for (const Json& victim : incident["victims"].items())
    table.add({"", "victim", cat(victim["reason"].text(), ": ", victim["message"].text())});
  if (const auto unlisted = incident["victim_count"].integer() - std::ssize(incident["victims"].items()))
    table.add({"", "victim", cat("and ", unlisted, " more")});
  bool escalation_told = incident["escalated"].is_null();
  const auto tell_escalation = [&] {
    if (!std::exchange(escalation_told, true))
      table.add({incident["escalated"].text(), "escalated", incident["escalation_cause"].text()});
  };
  for (const Json& action : incident["actions"].items()) {
    if (action["escalation"].boolean() || action["time"].text() > incident["escalated"].text())
      tell_escalation();
    table.add({action["time"].text(), action["result"].text(),
               cat(action["action"].text(), ": ", action["detail"].text())});
    if (!action["file"].is_null()) table.add({"", "", cat("see ", action["file"].text())});
  }
  tell_escalation();
  if (incident["ended"].is_null()) {
    table.add({"now", "open", "it is not yet proved to be over"});
  } else {
    const std::string& outcome = incident["outcome"].text();
    table.add({incident["ended"].text(), outcome == "escalated" ? "ended" : outcome,
               cat(incident["proof"].text(), "; ", seconds_in(incident["duration_seconds"]),
                   " after the first failure")});
  }
  return cat("Incident ", printable(cat(incident["id"].text(), ": ", incident["outcome"].text())), "\n\n",
             finding_text(incident, colour), "\n", table.text());
}

std::string npd_line(const Json& report) {
  constexpr std::size_t longest = 80;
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
  return shorten(printable(line), longest - 1) + "\n";
}

}  // namespace watchdog
