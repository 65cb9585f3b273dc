#include <algorithm>

#include "base/text.h"
#include "checks/pods/probes/probes.h"
#include "clients/kubernetes/formats.h"

namespace watchdog::pods {
namespace {

WallTime time_of(const Json& stamp) {
  return kubernetes::parse_timestamp(stamp.text()).value_or(WallTime{});
}

Json find_status(const Json& statuses, const std::string& name) {
  for (const Json& status : statuses.items()) {
    if (status["name"].text() == name) return status;
  }
  return {};
}

bool is_restarted(std::string_view policy, const Json& terminated) {
  return policy == "Always" || (policy == "OnFailure" && terminated["exitCode"].integer() != 0);
}

}  // namespace

PodStatus parse_pod_status(const Json& pod) {
  const std::string& phase = pod["status"]["phase"].text();
  const std::int64_t seconds = pod["metadata"]["deletionGracePeriodSeconds"].integer();
  PodStatus parsed{.grace = std::chrono::seconds(std::clamp<std::int64_t>(seconds, 0, INT32_MAX)),
                   .terminal = phase == "Succeeded" || phase == "Failed"};
  parsed.stopping = parsed.terminal;
  const WallTime deleted = time_of(pod["metadata"]["deletionTimestamp"]) - parsed.grace;
  for (const Json& condition : pod["status"]["conditions"].items())
    parsed.changed = std::max(parsed.changed, time_of(condition["lastTransitionTime"]));

  for (const std::string_view kind : {"initContainer", "container", "ephemeralContainer"}) {
    for (const Json& spec : pod["spec"][cat(kind, 's')].items()) {
      const Json status = find_status(pod["status"][cat(kind, "Statuses")], spec["name"].text());
      const Json& running = status["state"]["running"];
      const Json& terminated = status["state"]["terminated"];
      std::string policy = spec["restartPolicy"].text();
      const bool plain_init = kind == "initContainer" && policy != "Always";
      if (policy.empty() && kind != "ephemeralContainer") policy = pod["spec"]["restartPolicy"].text();
      if (plain_init && policy == "Always") policy = "OnFailure";
      parsed.containers.push_back(
          {.name = spec["name"].text(),
           .image = shorten(spec["image"].text(), 200),
           .pull_policy = spec["imagePullPolicy"].text(),
           .id = std::string(base_name(status["containerID"].text())),
           .has_post_start = !spec["lifecycle"]["postStart"].is_null(),
           .has_pre_stop = !spec["lifecycle"]["preStop"].is_null(),
           .blocks_later_ones = plain_init,
           .waiting = running.is_null() && terminated.is_null(),
           .crash_looping = status["state"]["waiting"]["reason"].text() == "CrashLoopBackOff",
           .finished = !terminated.is_null() && !is_restarted(policy, terminated)});
      const WallTime ended = time_of(terminated["finishedAt"]);
      parsed.stopping = parsed.stopping || ended > deleted;
      parsed.changed = std::max({parsed.changed, ended, time_of(running["startedAt"])});
    }
  }
  return parsed;
}

}  // namespace watchdog::pods
