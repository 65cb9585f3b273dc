#include "kubelet/config_fields.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace watchdog {
namespace {

constexpr std::array fields{
    ConfigField{"kube-reserved", "kubeReserved", ConfigShape::pairs},
    ConfigField{"system-reserved", "systemReserved", ConfigShape::pairs},
    ConfigField{"eviction-hard", "evictionHard", ConfigShape::thresholds},
    ConfigField{"eviction-soft", "evictionSoft", ConfigShape::thresholds},
    ConfigField{"reserved-cpus", "reservedSystemCPUs", ConfigShape::text},
    ConfigField{"kube-reserved-cgroup", "kubeReservedCgroup", ConfigShape::text},
    ConfigField{"system-reserved-cgroup", "systemReservedCgroup", ConfigShape::text},
    ConfigField{"cgroup-driver", "cgroupDriver", ConfigShape::text},
    ConfigField{"max-pods", "maxPods", ConfigShape::integer},
    ConfigField{"container-runtime-endpoint", "containerRuntimeEndpoint", ConfigShape::text},
    ConfigField{"healthz-bind-address", "healthzBindAddress", ConfigShape::text},
    ConfigField{"healthz-port", "healthzPort", ConfigShape::integer},
    ConfigField{"port", "port", ConfigShape::integer},
    ConfigField{"runtime-request-timeout", "runtimeRequestTimeout", ConfigShape::text},
    ConfigField{"pod-manifest-path", "staticPodPath", ConfigShape::text},
};

// Letters only, in lower case and without a plural or past ending, so that near misses compare equal.
std::string stem(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char c) { return c < 'a' || c > 'z'; });
  if (letters.ends_with('d') || letters.ends_with('s')) letters.pop_back();
  return letters;
}

}  // namespace

const ConfigField* field_meant_by(std::string_view name) {
  const std::string wanted = stem(name);
  const auto found = std::ranges::find_if(fields, [&](const ConfigField& field) {
    return wanted == stem(field.name) || wanted == stem(field.flag);
  });
  return found == fields.end() ? nullptr : &*found;
}

}  // namespace watchdog
