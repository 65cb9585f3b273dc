#include "cli/command.h"

#include <unistd.h>

#include <cstdlib>

#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/resources/usage.h"
#include "cli/queries.h"
#include "host/file.h"
#include "kubelet/flags.h"
#include "kubelet/reserve/render.h"
#include "policy/load.h"

namespace watchdog {
namespace {

using namespace resources;

constexpr Duration job_timeout = 5s;
constexpr Duration sample_length = 1s;

bool terminal_takes_unicode() {
  for (const char* variable : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const char* const value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return contains(lower_case(value), "utf");
  }
  return false;
}

// The kubelet that the options describe; nothing if they describe none.
Result<std::optional<ReservationsRequest>> kubelet_in_options(const Arguments& arguments) {
  if (!arguments.has("kubelet-config") && !arguments.has("kubelet-args")) return {std::nullopt};
  Result<std::vector<std::string>> words = split_arguments(arguments.value("kubelet-args"));
  if (!words) return invalid("--kubelet-args: " + words.error().message);
  if (!words->empty() && !words->front().starts_with('-') && base_name(words->front()) == "kubelet") {
    words->erase(words->begin());
  }
  if (arguments.has("kubelet-config")) {
    if (arguments.value("kubelet-config").empty()) return invalid("--kubelet-config needs a file");
    words->push_back("--config=" + arguments.value("kubelet-config"));
  }
  return std::optional(ReservationsRequest{*words, read_link("/proc/self/cwd").value_or("")});
}

// Fills in all but the reservations. What cannot be read makes the advice poorer, and is no reason to give
// none.
void measure(const NodeView& node, Measurements& measured) {
  const Reservations& reservations = measured.reservations;
  const UsageRequest first{running_daemons(node), reservations.kube_cgroup, reservations.system_cgroup, true};
  UsageRequest second = first;
  second.delay = first.daemons.empty() ? 100ms : sample_length;
  const auto replies = run_jobs(
      {make_job(CapacityRequest{reservations.root_dir}, "", job_timeout),
       make_job(ReadHistoryRequest{}, "", job_timeout), make_job(storage_request(node), "", job_timeout),
       make_job(first, "first", job_timeout), make_job(second, "second", job_timeout)});
  const auto take = [&]<class Reply>(std::size_t index, std::string_view task, Reply& target) {
    Result<Reply> reply = wire::decode_result<Reply>(replies[index]);
    if (reply) target = std::move(*reply);
    if (!reply) measured.problems.push_back(cat("cannot ", task, ": ", reply.error().message));
    return static_cast<bool>(reply);
  };
  Shares storage;
  Usage earlier;
  Usage later;
  take(0, "read the node's size", measured.capacity);
  take(1, "read the history", measured.history);
  take(2, "add up the daemons' files", storage);
  if (!take(3, "measure the daemons", earlier) || !take(4, "measure the daemons", later)) return;

  const Shares use = with_storage(use_between(earlier, later), storage);
  measured.now = HistoryEntry{sample_length, count_pods(node), use, use};
  measured.daemons = daemons_between(earlier, later);
}

std::string why_nothing(const Report& report) {
  return cat("found no kubelet and no runtime",
             report.checks.empty() ? "" : cat(" (", report.checks[0].detail, ")"), "; ",
             geteuid() == 0 ? "" : "run this as root, or ",
             "describe a kubelet with --kubelet-config or --kubelet-args");
}

int exit_code_for(const Error& error) {
  if (error.kind == ErrorKind::denied) return exit_code::no_permission;
  return could_not_probe(error) ? exit_code::cannot_tell : exit_code::bad_policy;
}

int run_reserve(const Arguments& arguments) {
  Result<std::optional<ReservationsRequest>> stated = kubelet_in_options(arguments);
  if (!stated) return fail(exit_code::usage, printable(stated.error().message));
  if (!*stated && geteuid() != 0) {
    return fail(exit_code::no_permission,
                "measuring the daemons needs root's permission; try sudo, or give --kubelet-config");
  }
  const Result<LoadedPolicy> loaded = load_policy({.file = arguments.value("policy")});
  if (!loaded) return fail(exit_code_for(loaded.error()), loaded.error().message);

  // A stated configuration is read first, so that a mistake in it is refused without waiting for the node.
  std::optional<ReservationsRequest> kubelet = std::move(*stated);
  std::optional<NodeView> node;
  if (!kubelet) {
    const Diagnosed found = diagnose_once(loaded->policy, {checks::list});
    node = found.node;
    if (!node->kubelet && node->runtimes.empty())
      return fail(exit_code::cannot_tell, why_nothing(found.report));
    if (node->kubelet && !node->kubelet->embedded) {
      kubelet = {node->kubelet->arguments, node->kubelet->working_dir};
    }
  }
  const Result<Reservations> reservations =
      kubelet ? run_job(*kubelet, job_timeout) : reservations_in_policy(loaded->policy);
  if (!reservations)
    return fail(exit_code_for(reservations.error()), printable(reservations.error().message));
  if (!node) node = diagnose_once(loaded->policy, {checks::list}).node;

  Measurements measured{.reservations = *reservations};
  if (node->kubelet && !kubelet) {
    measured.problems.emplace_back(
        "this kubelet is built into another program; give its reservations with --kubelet-args");
  }
  measure(*node, measured);
  const Advice advice = advise(measured);
  if (!arguments.has("json")) {
    print(render_text(measured, advice, terminal_takes_unicode()));
    return exit_code::ok;
  }
  for (const std::string& note : reservations->notes) fail(exit_code::ok, "warning: " + printable(note));
  print(render_json(measured, advice).dump(2) + "\n");
  return exit_code::ok;
}

}  // namespace

void add_reserve_command(Commands& commands) {
  commands.push_back(
      {.name = "reserve",
       .synopsis = "[--json] [--kubelet-config FILE] [--kubelet-args \"...\"]",
       .summary = "Show reservations beside measured use, and what to set.",
       .options = {{"kubelet-config", "FILE", "Read this KubeletConfiguration, not the running kubelet's"},
                   {"kubelet-args", "ARGS", "Read these kubelet flags, not the running kubelet's"}},
       .run = &run_reserve});
}

}  // namespace watchdog
