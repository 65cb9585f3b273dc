// Needs: policy/{command_line,draft,ini,load,numbers,schema,show,steps,suggest,time_span,values}
// Needs: core/{actions,keys,policy,reasons} metrics/address
#include "../fuzz.h"
#include "core/exec/keys.h"
#include "core/keys.h"
#include "core/metrics/keys.h"
#include "core/modules.h"
#include "policy/load.h"
#include "policy/show.h"

using namespace watchdog;

// Keys of every kind, without the checks that they belong to.
Modules watchdog::all_modules() {
  Modules modules{.keys = keys::common()};
  modules.keys.insert(modules.keys.end(),
                      {exec::keys::container, exec::keys::command, exec::keys::timeout, metrics::listen_key,
                       text_key("Runtime", "Endpoint", KeyKind::text, "", ""),
                       text_key("Runtime", "Unit", KeyKind::text, "", ""),
                       number_key("Watchdog", "Size", KeyKind::bytes, 0, ""),
                       number_key("Watchdog", "Share", KeyKind::percent, 0, "")});
  return modules;
}

void fuzz(std::string_view input) {
  const Result<Policy> policy = parse_policy(input, "p");
  if (!policy) {
    require(policy.error().message.starts_with("p:"), "an error names its file and line");
    return;
  }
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
