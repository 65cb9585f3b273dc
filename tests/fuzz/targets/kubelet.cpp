// Instruments: kubelet/{config,flags,log,quantity,reservations,settings,yaml}
// Instruments: checks/kubelet/probes/lease checks/network/probes/cni_config clients/unit_environment
// Instruments: checks/starts/probes/{docker,pod_spec}
// Instruments: checks/kubelet/probes/healthz checks/starts/blame checks/starts/probes/node_files
#include "../fuzz.h"
#include "base/text.h"
#include "checks/kubelet/probes/metrics_scanner.h"
#include "checks/kubelet/probes/probes.h"
#include "checks/network/probes/cni_config.h"
#include "checks/starts/blame.h"
#include "checks/starts/probes/probes.h"
#include "clients/kubernetes/formats.h"
#include "clients/unit_environment.h"
#include "kubelet/flags.h"
#include "kubelet/log.h"
#include "kubelet/quantity.h"
#include "kubelet/reservations.h"
#include "kubelet/settings.h"
#include "kubelet/yaml.h"

namespace watchdog::fuzz {
namespace {

constexpr std::string_view preamble =
    "kind: KubeletConfiguration\napiVersion: kubelet.config.k8s.io/v1beta1\n";

void read_as_kubelet(const std::vector<std::string>& arguments) {
  const auto settings = read_kubelet_settings(arguments, "/");
  const auto reservations = read_reservations(arguments, "/");
  if (!reservations) return require(!reservations.error().message.empty(), "a refusal gives its cause");
  require(settings && settings->root_dir == reservations->root_dir, "both readers agree");
  for (const resources::Figure& figure : resources::all_figures()) {
    require(figure(reservations->reserved) >= 0, "no reservation is negative");
  }
  for (const auto& [signal, threshold] : reservations->eviction_hard) {
    require(threshold_amount(threshold, resources::gib).value_or(-1) >= 0, "a threshold has an amount");
  }
}

void config_file(std::string_view input) {
  read_as_kubelet({"--config", scratch_file("kubelet.yaml", input)});
}

void drop_in(std::string_view input) {
  static const std::string base = scratch_file("base.yaml", cat(preamble, "kubeReserved: {cpu: 1m}\n"));
  scratch_file("drop-ins/a.conf", cat(preamble, input));
  read_as_kubelet({"--config", base, "--config-dir", scratch_folder() + "/drop-ins"});
}

void flags(std::string_view input) {
  const auto arguments = split_arguments(input);
  if (!arguments) return;
  const std::vector<KubeletFlag> parsed = parse_kubelet_flags(*arguments).value_or({});
  // These would name files outside the scratch folder.
  if (last_value(parsed, "config").empty() && last_value(parsed, "config-dir").empty())
    read_as_kubelet(*arguments);
}

void yaml(std::string_view input) {
  const Result<Json> document = parse_yaml(input);
  if (!document) return require(document.error().message.starts_with("line "), "an error names its line");
  require(static_cast<bool>(Json::parse(document->dump())), "a document can be written as JSON");
}

void quantity(std::string_view input) {
  const Result<std::int64_t> whole = parse_quantity(input);
  if (const Result<std::int64_t> thousandths = parse_quantity(input, 3)) {
    require(whole.value_or(-1) == (*thousandths + 999) / 1000, "every scale rounds the same number up");
  }
  require(whole.value_or(0) >= 0, "no quantity is negative");
  require(count_cpus(input).value_or(0) >= 0, "no count is negative");
  const std::int64_t share = input.ends_with('%') ? threshold_amount(input, 1000).value_or(0) : 0;
  require(share >= 0 && share <= 1000, "a percentage is a part of the whole");
}

void environment(std::string_view input) {
  const std::vector<std::string> assignments = parse_environment_file(input);
  for (const std::string& assignment : assignments) require(contains(assignment, "="), "each has a value");
  require(expand_variables({"kubelet", "$A", "${A}"}, assignments).at(0) == "kubelet", "a plain word stays");
  expand_variables({std::string(input)}, {"A=b c"});
}

void network_config(std::string_view input) {
  for (const bool is_list : {false, true}) {
    const auto plugins = network::parse_cni_config(input, is_list);
    require(!plugins || !plugins->empty(), "a network has a plugin");
  }
}

void lease(std::string_view input) {
  const auto parsed = kubelet::parse_lease(Json::parse(input).value_or({}));
  require(!parsed || (parsed->duration > 0s && parsed->duration < forever), "a Lease lasts some time");
}

void certificate(std::string_view input) {
  const auto parsed = kubernetes::parse_certificate(input);
  require(!parsed || parsed->common_name.size() < 512, "a name is bounded");
}

void pod_error(std::string_view input) {
  for (const std::optional<PodError>& error : {parse_pod_error(input), starts::parse_docker_error(input)})
    require(!error || error->text.size() <= 800, "an error's text is bounded");
}

void workload(std::string_view input) {
  const Json object = parse_yaml(input).value_or({});
  require(starts::parse_pod(object, {}).specs.size() == 1, "any object makes one spec");
  require(starts::parse_docker_container(object, object).containers.size() == 1, "it is one container");
}

// A line of the kubelet's or of dockerd's log, then the object that it is about.
void failed_start(std::string_view input) {
  const std::string_view line = input.substr(0, input.find('\n'));
  const std::optional<PodError> error =
      line.starts_with('E') ? parse_pod_error(line) : starts::parse_docker_error(line);
  if (!error) return;
  const Json object = parse_yaml(input.substr(line.size())).value_or({});
  const std::map<std::string, starts::Spec> specs{{"a", starts::parse_pod(object, {}).specs.begin()->second},
                                                  {"b", starts::parse_docker_container(object, object)}};
  std::vector<starts::Start> failed;
  for (const auto& [id, spec] : specs) {
    failed.push_back({.id = id, .name = spec.name, .stage = error->stage, .error = error});
    if (!spec.containers.empty()) failed.back().image = spec.containers.front().image;
  }
  for (const auto& group : starts::find_node_faults(failed, {specs, {"/var/lib/kubelet"}})) {
    for (const starts::Start& start : group)
      require(start.own_fault.empty(), "a workload's own fault is never the node's");
  }
}

void docker_events(std::string_view input) {
  starts::Scan scan{.errors = {{.uid = "c"}}};
  starts::add_docker_events(input, WallTime{1'800'000'000s}, Time{1h}, scan);
  require(scan.last_start <= Time{1h}, "no start lies in the future");
  require(scan.specs.size() == scan.specs.count("c"), "only a container that failed gets a spec");
}

// The input stands in for the network's configuration, and for one of its leases.
void address_lease(std::string_view input) {
  scratch_file("net.d/a.conflist", input);
  require(!starts::find_lease_folder(scratch_folder() + "/net.d").empty(), "a network has a folder");
  scratch_file("leases/10.0.0.2", input);
  scratch_file("leases/10.0.0.3", cat("sandbox\r\n", input));
  scratch_file("leases/last_reserved_ip.0", input);
  bool is_in_use = false;
  const starts::Leases leases =
      starts::count_leases(scratch_folder() + "/leases", {{"sandbox"}, Time::max()}, Deadline(1h), is_in_use);
  require(is_in_use && leases.total == 2 && leases.leaked < 2, "a sandbox's lease is never leaked");
}

// The reply to the CRI's Status.
void runtime_status(std::string_view input) {
  cri::StatusResponse status;
  if (!status.ParseFromString(std::string(input))) return;
  require(network_problem_in(status).size() <= 500, "a network's problem is bounded");
  const std::optional<network::CniFolders> folders = network::find_unloaded_folders(status);
  require(!folders || folders->plugins.empty() || !folders->configs.empty(), "plugins come with a folder");
}

// What the kubelet serves as /healthz or /metrics.
void page(std::string_view input) {
  require(kubelet::failed_parts(input).size() <= 200, "what is quoted of /healthz is bounded");
  kubelet::MetricsScanner whole;
  whole.feed(input);
  kubelet::MetricsScanner in_pieces;
  for (std::size_t at = 0; at < input.size() && in_pieces.feed(input.substr(at, 1));) ++at;
  require(
      whole.evented == in_pieces.evented && whole.last_seen.has_value() == in_pieces.last_seen.has_value(),
      "how a page is cut makes no difference");
}

}  // namespace

Target kubelet_target() {
  return {{"config", config_file},
          {"drop-in", drop_in},
          {"flags", flags},
          {"yaml", yaml},
          {"environment", environment},
          {"network", network_config},
          {"lease", lease},
          {"certificate", certificate},
          {"quantity", quantity},
          {"pod-error", pod_error},
          {"workload", workload},
          {"failed-start", failed_start},
          {"events", docker_events},
          {"address", address_lease},
          {"status", runtime_status},
          {"page", page}};
}

}  // namespace watchdog::fuzz
