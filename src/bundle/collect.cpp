#include "bundle/collect.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "bundle/redact.h"
#include "bundle/requests.h"
#include "cli/queries.h"
#include "daemon/load_policy.h"
#include "outputs/json_view.h"
#include "policy/show.h"
#include "version.h"

namespace watchdog::bundle {
namespace {

// With the 13 s of the diagnosis, the two queries and the write, these stay under a minute.
constexpr Duration policy_timeout = 3s;
constexpr Duration gather_timeout = 10s;

void add_json(Collection& collection, const std::string& name, const Result<Json>& json) {
  if (json) {
    collection.parts.push_back({name, redact_json(*json).dump(2) + "\n"});
  } else {
    collection.gaps.push_back(cat(name, ": ", json.error().message));
  }
}

// A bad policy is worth reporting too, so the diagnosis then runs with the defaults.
Policy add_policy(Collection& collection, const std::string& file) {
  const Result<LoadedPolicy> loaded = run_job(LoadPolicyRequest{{.file = file}}, policy_timeout);
  if (!loaded) {
    collection.gaps.push_back(cat("the policy: ", without_policy_text(loaded.error().message)));
    return {};
  }
  collection.parts.push_back(
      {"policy.conf", redact(show_policy(without_arguments(loaded->policy), Shown::everything))});
  return loaded->policy;
}

std::string describe_runtimes(const NodeView& node) {
  constexpr std::array states{"created", "running", "exited", "unknown", "paused"};
  std::string text;
  for (const Runtime& runtime : node.runtimes) {
    text += printable(cat("== ", runtime.name, " ", runtime.version, ", unit ", runtime.unit, ", pid ",
                          runtime.process.pid, ", socket ", runtime.endpoint.socket,
                          runtime.listed_at ? "" : ", not listed")) +
            "\n";
    for (const Container& container : runtime.inventory.containers) {
      text += printable(cat(container.id, " ", states.at(static_cast<std::size_t>(container.state)), " ",
                            format_utc(container.created), " ", container.name, " ", container.pod)) +
              "\n";
    }
  }
  return text;
}

std::vector<std::string> units_of(const NodeView& node) {
  std::vector<std::string> units{"containerd.service", "docker.service", "kubelet.service"};
  for (const Runtime& runtime : node.runtimes) units.push_back(runtime.unit);
  if (node.kubelet) units.push_back(node.kubelet->unit);
  std::erase(units, "");
  return units;
}

std::vector<std::string> dumps_of(const Json& incidents) {
  std::vector<std::string> paths;
  for (const Json& incident : incidents.items()) {
    if (quotes_commands(incident["reason"].text())) continue;
    for (const Json& action : incident["actions"].items()) {
      if (!action["file"].text().empty()) paths.push_back(action["file"].text());
    }
  }
  std::ranges::reverse(paths);
  return paths;
}

void add_host_parts(Collection& collection, const NodeView& node, const Json& incidents) {
  constexpr std::array names{"the processes and mounts", "the journal", "the dumps"};
  const std::vector<Result<std::string>> replies =
      run_jobs({make_job(SurveyRequest{}, "", gather_timeout),
                make_job(JournalRequest{units_of(node)}, "", gather_timeout),
                make_job(DumpsRequest{dumps_of(incidents)}, "", gather_timeout)});
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Result<std::vector<Part>> parts = wire::decode_result<std::vector<Part>>(replies.at(i));
    if (!parts) collection.gaps.push_back(cat(names.at(i), ": ", parts.error().message));
    for (const Part& part : parts.value_or({})) collection.parts.push_back({part.name, redact(part.text)});
  }
}

std::string readme(const std::vector<std::string>& gaps, WallTime now) {
  std::string text =
      cat("Written by runtime-watchdog ", WATCHDOG_VERSION, " at ", format_utc(now), ".\n",
          "Start with check.json and incidents.json. Text that may be secret reads ", withheld, ".\n");
  for (const std::string& gap : gaps) text += cat("It lacks ", printable(redact(gap)), "\n");
  return text;
}

}  // namespace

Collection collect(const std::string& policy_file, WallTime now) {
  Collection collection;
  const Diagnosed diagnosed = diagnose_once(add_policy(collection, policy_file));
  add_json(collection, "check.json", report_json(diagnosed.report));
  collection.parts.push_back({"runtimes.txt", redact(describe_runtimes(diagnosed.node))});

  add_json(collection, "status.json", query_status());
  const Result<Json> incidents = query_incidents();
  add_json(collection, "incidents.json", incidents);
  add_host_parts(collection, diagnosed.node, incidents.value_or({}));

  collection.parts.insert(collection.parts.begin(), {"README.txt", readme(collection.gaps, now)});
  return collection;
}

}  // namespace watchdog::bundle
