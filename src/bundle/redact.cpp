#include "bundle/redact.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "remediation/alerts.h"

namespace watchdog::bundle {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::array<std::string_view, 19> structured_members{
    "id",     "name",  "reason",        "severity",  "verdict", "outcome", "runtime",
    "unit",   "pod",   "pod_uid",       "container", "action",  "result",  "time",
    "opened", "ended", "first_failure", "escalated", "since"};

Json redact_member(const Json& value, std::string_view name, bool quoting) {
  if (value.type() == Json::Type::string) {
    if (quoting && std::ranges::count(structured_members, name) == 0) return withheld;
    return redact(without_quotes(value.text()));
  }
  if (value.type() == Json::Type::array) {
    Json array = Json::array();
    for (const Json& item : value.items()) array.push(redact_member(item, name, quoting));
    return array;
  }
  if (value.type() != Json::Type::object) return value;
  quoting = quoting || quotes_commands(value["reason"].text()) || quotes_commands(value["name"].text());
  Json object = Json::object();
  for (std::size_t i = 0; i < value.keys().size(); ++i) {
    object.set(value.keys()[i], redact_member(value.items()[i], value.keys()[i], quoting));
  }
  return object;
}

}  // namespace

bool quotes_commands(std::string_view reason_or_check) {
  return reason_or_check == "exec" || reason_or_check.starts_with("Exec");
}

Json redact_json(const Json& value) {
  return redact_member(value, "", false);
}

std::string without_quotes(std::string_view message) {
  if (const std::size_t output = message.find(alerts::output_marker); output != npos)
    return cat(without_quotes(message.substr(0, output)), alerts::output_marker, withheld);
  for (std::size_t colon = message.find(':'); colon != npos; colon = message.find(':', colon + 1)) {
    const std::size_t end = message.find_first_not_of("0123456789", colon + 1);
    const bool numbered = end != npos && end > colon + 1 && message.substr(end).starts_with(": ");
    const std::string_view before = message.substr(0, colon);
    if (numbered && (before.ends_with(".conf") || contains(before, "olicy")))
      return cat(message.substr(0, end + 2), withheld);
  }
  return std::string(message);
}

}  // namespace watchdog::bundle
