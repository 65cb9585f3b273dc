#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

#include "base/text.h"
#include "bundle/bundle.h"
#include "bundle/redact.h"
#include "checks/list/versions.h"
#include "cli/command.h"
#include "cli/queries.h"
#include "daemon/worker_protocol.h"
#include "host/deadline.h"
#include "outputs/json_view.h"
#include "policy/command_line.h"
#include "policy/show.h"
#include "version.h"

namespace watchdog {
namespace {

using namespace bundle;

// With the 13 s of the diagnosis and the two queries, the command stays under a minute.
constexpr Duration policy_timeout = 3s;
constexpr Duration version_timeout = 4s;
constexpr Duration job_timeout = 10s;

struct Collection {
  std::vector<Part> parts;
  std::vector<std::string> missing;  // Each with its cause.
};

void add_json(Collection& collection, const std::string& name, const Result<Json>& json) {
  if (json) {
    collection.parts.push_back({name, redact_json(*json).dump(2) + "\n"});
  } else {
    collection.missing.push_back(cat(name, ": ", json.error().message));
  }
}

// A bad policy is worth reporting too, so the diagnosis then runs with the defaults.
Policy add_policy(Collection& collection, const std::string& file) {
  const Result<LoadedPolicy> loaded = run_job(LoadPolicyRequest{{.file = file}}, policy_timeout);
  if (!loaded) {
    collection.missing.push_back(cat("the policy: ", without_quotes(loaded.error().message)));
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
                            format_utc(container.created), " ", container.name, " ", container.pod,
                            container.sandbox_id.empty() ? "" : " in sandbox ",
                            container.sandbox_id.substr(0, 13))) +
              "\n";
    }
    for (const Sandbox& sandbox : runtime.inventory.sandboxes) {
      text += printable(cat(sandbox.id, sandbox.ready ? " ready " : " not-ready ",
                            format_utc(sandbox.created), " sandbox ", sandbox.pod, " uid ", sandbox.pod_uid,
                            sandbox.handler.empty() ? "" : " handler ", sandbox.handler)) +
              "\n";
    }
  }
  return text;
}

void add_versions(Collection& collection, const NodeView& node) {
  std::vector<std::string> lines{cat("runtime-watchdog ", WATCHDOG_VERSION)};
  const list::VersionsRequest request{list::versioned_daemons(node.runtimes)};
  for (const Runtime& runtime : node.runtimes) {
    lines.push_back(cat(runtime.name, " ", runtime.version.empty() ? "did not tell" : runtime.version));
  }
  std::vector<Job> jobs{make_job(request, "", version_timeout)};
  if (node.kubelet) {
    const ProcessId process = node.kubelet->embedded ? ProcessId{} : node.kubelet->process;
    jobs.push_back(make_job(KubeletVersionRequest{process}, "", version_timeout));
  }
  const std::vector<Result<std::string>> replies = run_jobs(jobs);

  const std::vector<list::InstalledProgram> programs =
      wire::decode_result<list::Versions>(replies[0]).value_or({}).oci_runtimes;
  for (const list::InstalledProgram& program : programs)
    lines.push_back(
        cat(program.component, " ", program.version, ", ", program.path, ", for ", program.runtime));
  if (programs.empty() && !node.runtimes.empty())
    collection.missing.emplace_back("the version of runc: it was not found, or did not answer");
  if (node.kubelet) {
    const Result<std::string> banner = wire::decode_result<std::string>(replies[1]);
    if (banner) lines.push_back(cat("kubelet ", shorten(banner->substr(0, banner->find('\n')), 200)));
    if (!banner) collection.missing.push_back(cat("the version of the kubelet: ", banner.error().message));
  }
  for (std::string& line : lines) line = printable(line) + "\n";
  collection.parts.push_back({"versions.txt", redact(join(lines, ""))});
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
  const std::vector<Result<std::string>> replies = run_jobs(
      {make_job(HostRequest{}, "", job_timeout), make_job(JournalRequest{units_of(node)}, "", job_timeout),
       make_job(DumpsRequest{dumps_of(incidents)}, "", job_timeout)});
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Result<std::vector<Part>> parts = wire::decode_result<std::vector<Part>>(replies.at(i));
    if (!parts) collection.missing.push_back(cat(names.at(i), ": ", parts.error().message));
    for (const Part& part : parts.value_or({})) collection.parts.push_back({part.name, redact(part.text)});
  }
}

std::string readme(const std::vector<std::string>& missing, WallTime now) {
  std::string text =
      cat("Written by runtime-watchdog ", WATCHDOG_VERSION, " at ", format_utc(now), ".\n",
          "Start with check.json and incidents.json. Text that may be secret reads ", withheld, ".\n");
  for (const std::string& part : missing) text += cat("It lacks ", printable(redact(part)), "\n");
  return text;
}

// Takes what it can get in bounded time, with or without a service or a valid policy, and repairs nothing.
Collection collect(const std::string& policy_file, WallTime now) {
  Collection collection;
  const Diagnosed diagnosed = diagnose_once(add_policy(collection, policy_file));
  add_json(collection, "check.json", report_json(diagnosed.report));
  collection.parts.push_back({"runtimes.txt", redact(describe_runtimes(diagnosed.node))});
  add_versions(collection, diagnosed.node);

  add_json(collection, "status.json", query_status());
  const Result<Json> incidents = query_incidents();
  add_json(collection, "incidents.json", incidents);
  add_host_parts(collection, diagnosed.node, incidents.value_or({}));

  collection.parts.insert(collection.parts.begin(), {"README.txt", readme(collection.missing, now)});
  return collection;
}

int run_bundle(const Arguments& arguments) {
  if (geteuid() != 0)
    return fail(exit_code::no_permission,
                "a bundle needs permission to read the whole node; run this as root");
  const WallTime now = wall_time_now();
  std::string stamp = format_utc(now);
  std::erase_if(stamp, [](char c) { return c == '-' || c == ':'; });
  const std::string folder = "runtime-watchdog-" + stamp;
  const std::string output = arguments.has("output") ? arguments.value("output") : folder + ".tar.gz";
  if (output == "-" && isatty(STDOUT_FILENO) != 0)
    return fail(exit_code::usage, "an archive is not for a terminal; redirect it");
  std::error_code failure;
  const std::string path = std::filesystem::absolute(output, failure);
  if (failure)
    return fail(exit_code::usage, cat("cannot write to \"", printable(output), "\": ", failure.message()));

  const Collection collection = collect(arguments.value("policy"), now);
  const Result<std::string> bytes = pack(folder, collection.parts, now);
  if (!bytes) return fail(exit_code::problem, bytes.error().message);
  if (output == "-") {
    print(*bytes);
    return std::ferror(stdout) != 0 ? fail(exit_code::problem, "cannot write to standard output")
                                    : exit_code::ok;
  }
  if (const Result<Done> written = run_job(WriteRequest{path, *bytes}, job_timeout); !written) {
    return fail(exit_code::problem, cat("cannot write the bundle: ", written.error().message));
  }
  if (arguments.has("json")) {
    print_json(Json::object()
                   .set("path", path)
                   .set("bytes", bytes->size())
                   .set("missing", Json::array_of(collection.missing)));
    return exit_code::ok;
  }
  print(cat("Wrote ", printable(path), " (", format_bytes(std::ssize(*bytes)), ").\n"));
  for (const std::string& part : collection.missing) print(cat("It lacks ", printable(part), "\n"));
  print("It names pods, containers, processes and mounts, so look through it before you share it.\n");
  return exit_code::ok;
}

}  // namespace

void add_bundle_command(Commands& commands) {
  commands.push_back(
      {.name = "bundle",
       .synopsis = "[-o FILE]",
       .summary = "Write one archive for a bug report.",
       .options = {{"output,o", "FILE", "write it here, not in the current folder; - is standard output"}},
       .run = run_bundle});
}

}  // namespace watchdog
