#include "kubelet/reserve/render.h"

namespace watchdog::resources {
namespace {

Json to_json(const Amounts& amounts) {
  Json json = Json::object();
  for (const Resource& resource : all_resources) {
    if (resource.amount != &Amounts::pids) json.set(resource.json_name, amounts.*resource.amount);
  }
  return json;
}

Json to_json(const Shares& shares) {
  return Json::object().set("kube", to_json(shares.kube)).set("system", to_json(shares.system));
}

Json pids_to_json(const Shares& shares) {
  return Json::object().set("kube", shares.kube.pids).set("system", shares.system.pids);
}

Json to_json(const std::map<std::string, std::string>& pairs) {
  Json json = Json::object();
  for (const auto& [key, value] : pairs) json.set(key, value);
  return json;
}

Json running_to_json(const Amounts& use) {
  return Json::object().set("cpu_millicores", use.cpu).set("memory_bytes", use.memory).set("pids", use.pids);
}

Json to_json(const DaemonNow& daemon) {
  Json json = running_to_json(daemon.use);
  json.set("name", daemon.name).set("cpu_seconds", to_seconds(daemon.cpu_time));
  if (!daemon.cgroup.starts_with("/#")) json.set("cgroup", daemon.cgroup);
  if (daemon.shim_count > 0) json.set("shims", running_to_json(daemon.shims).set("count", daemon.shim_count));
  return json;
}

}  // namespace

Json render_json(const Survey& survey, const Advice& advice) {
  const Reservations& reservations = survey.reservations;
  Json daemons = Json::array();
  for (const DaemonNow& daemon : survey.daemons) daemons.push(to_json(daemon));
  Json formulas = Json::object();
  for (const Formula& formula : advice.formulas) formulas.set(formula.provider, to_json(formula.kube));

  Json pids = Json::object();
  pids.set("configured", pids_to_json(reservations.reserved))
      .set("used", pids_to_json(advice.typical))
      .set("peak", pids_to_json(advice.peak));
  Json left = Json::object();
  left.set("configured", to_json(allocatable(survey, reservations.reserved)));
  Json json = Json::object();
  json.set("configured", to_json(reservations.reserved))
      .set("used", to_json(advice.typical))
      .set("peak", to_json(advice.peak));
  if (advice.per_pod) json.set("per_pod", running_to_json(*advice.per_pod));
  if (const auto& values = advice.recommended) {
    json.set("recommended", to_json(*values))
        .set("drop_in", format_drop_in(*values))
        .set("flags", format_flags(*values));
    pids.set("recommended", pids_to_json(*values));
    left.set("recommended", to_json(allocatable(survey, *values)));
  }
  json.set("missing", Json::array_of(advice.missing))
      .set("max_pods", reservations.max_pods)
      .set("pids", std::move(pids))
      .set("eviction_hard", to_json(reservations.eviction_hard))
      .set("eviction_soft", to_json(reservations.eviction_soft))
      .set_unless_empty("reserved_cpus", reservations.reserved_cpus)
      .set_unless_empty("kube_reserved_cgroup", reservations.kube_cgroup)
      .set_unless_empty("system_reserved_cgroup", reservations.system_cgroup)
      .set("basis", advice.measured ? "measurement" : "formula")
      .set("history_seconds", length_of(survey.history) / 1s)
      .set("daemons", std::move(daemons))
      .set("formulas", std::move(formulas))
      .set("capacity", to_json(survey.capacity.total))
      .set("allocatable", std::move(left))
      .set("warnings", Json::array_of(advice.warnings));
  return json;
}

}  // namespace watchdog::resources
