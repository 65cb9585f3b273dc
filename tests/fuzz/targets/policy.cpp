// Instruments: policy/{command_line,ini,listen_address,load,schema,show,suggest,time_span,values}
// Instruments: checks/list/versions
#include "../fuzz.h"
#include "base/text.h"
#include "checks/list/versions.h"
#include "policy/command_line.h"
#include "policy/listen_address.h"
#include "policy/load.h"
#include "policy/show.h"
#include "policy/time_span.h"

namespace watchdog::fuzz {
namespace {

void policy_file(std::string_view input) {
  const Result<Policy> policy = parse_policy(input, "p");
  if (!policy) return require(policy.error().message.starts_with("p:"), "an error names its file and line");
  const Result<Policy> again = parse_policy(show_policy(*policy, Shown::changes), "p");
  require(static_cast<bool>(again), "what is shown can be read");
  for (const auto& [section, settings] : policy->sections) {
    for (const auto& [key, was] : settings) {
      const Setting& is = again->sections.at(section).at(key);
      require(
          is.number == was.number && is.window == was.window && is.text == was.text && is.words == was.words,
          "what is shown reads back the same");
    }
  }
}

void time_span(std::string_view input) {
  const Result<Duration> span = parse_time_span(input);
  if (!span) return;
  require(*span >= 0s && *span <= forever, "a span is safe to add to a time");
  require(parse_time_span(format_time_span(*span)).value_or(-1s) == *span, "a span reads back the same");
}

void command_line(std::string_view input) {
  const auto words = split_command_line(input);
  if (!words) return;
  require(split_command_line(join_command_line(*words)).value_or({}) == *words, "words read back the same");
}

void listen_address(std::string_view input) {
  const auto address = parse_address(input);
  require(!address || address->port > 0, "an address has a port");
}

void version_list(std::string_view input) {
  list::BadVersionList list;
  list.add_file(input, "v");
  for (const std::string& mistake : list.mistakes) {
    require(mistake.starts_with("v:") && printable(mistake) == mistake, "a mistake is one plain line");
  }
  if (list.entries.empty()) return;
  const list::BadVersion& last = list.entries.back();
  require(list.find(last.component, last.version) == (last.ignore ? nullptr : &last), "the last line wins");
}

}  // namespace

Target policy_target() {
  return {{"policy", policy_file},
          {"span", time_span},
          {"command", command_line},
          {"address", listen_address},
          {"versions", version_list}};
}

}  // namespace watchdog::fuzz
