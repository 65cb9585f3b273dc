#include "outputs/summary.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/text.h"
#include "outputs/text_view.h"
#include "remediation/outcome.h"

namespace watchdog {
namespace {

struct Column {
  std::string_view key;
  const char* heading;
};

constexpr std::array<Column, 7> columns{{{"incidents", "INCIDENTS"},
                                         {"repaired", "REPAIRED"},
                                         {"would_repair", "WOULD REPAIR"},
                                         {"held", "HELD"},
                                         {"would_hold", "WOULD HOLD"},
                                         {"paged", "PAGED"},
                                         {"would_page", "WOULD PAGE"}}};

// The column that one record puts its incident in, if any.
std::string_view column_of(const Json& record) {
  const Action action = parse_step(record["action"].text()).value_or(Step{}).action;
  const std::string& result = record["result"].text();
  const bool escalation = record["escalation"].boolean();
  if (action == Action::notify || (action == Action::start && escalation))
    return result == "done" ? "paged" : "";
  if (!is_repair(action, escalation) || result == "failed") return "";
  if (result == "done") return "repaired";
  // Records from before the field "predicted" have only this text.
  if (record["predicted"].boolean() || record["detail"].text() == "Mode=observe")
    return escalation ? "" : result == "held" ? "would_hold" : "would_repair";
  return "held";
}

std::set<std::string_view> columns_of(const Json& incident) {
  std::set<std::string_view> found{"incidents"};
  bool repair_comes_first = false;
  for (const Json& record : incident["actions"].items()) {
    const std::string_view column = column_of(record);
    found.insert(column);
    repair_comes_first |= column == "would_repair" && record["time"].text() < incident["escalated"].text();
  }
  if (std::ranges::any_of(incident["alerts"].items(),
                          [](const Json& it) { return it["result"].text() == "sent"; }))
    found.insert("paged");
  // In observe mode a fault that would have been repaired lasts, and escalates only for that reason.
  if (!incident["escalated"].is_null() && !found.contains("paged") && !repair_comes_first)
    found.insert("would_page");
  return found;
}

}  // namespace

Json summary_json(const Json& incidents) {
  Json summary = Json::object();
  std::map<std::string, std::map<std::string_view, int>> counts;
  for (const Json& incident : incidents.items()) {
    if (incident["drill"].boolean()) continue;
    if (counts.empty()) summary.set("since", incident["opened"]);
    for (const std::string_view column : columns_of(incident)) ++counts[incident["reason"].text()][column];
  }
  Json reasons = Json::array();
  for (auto& [reason, count] : counts) {
    Json row = Json::object().set("reason", reason);
    for (const Column& column : columns) row.set(column.key, count[column.key]);
    reasons.push(std::move(row));
  }
  return summary.set("reasons", std::move(reasons));
}

std::string summary_text(const Json& summary) {
  if (summary["reasons"].items().empty()) return "No incidents.\n";
  Table table{{"REASON"}};
  for (const Column& column : columns) table.back().emplace_back(column.heading);
  for (const Json& row : summary["reasons"].items()) {
    table.push_back({row["reason"].text()});
    for (const Column& column : columns) table.back().push_back(cat(row[column.key].integer()));
  }
  return cat(table_text(table, false), "\nThis counts the incidents that are kept. The oldest opened at ",
             printable(summary["since"].text()), ".\n");
}

}  // namespace watchdog
