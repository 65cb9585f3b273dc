#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace watchdog::resources {

inline constexpr std::int64_t mib = std::int64_t{1024} * 1024;
inline constexpr std::int64_t gib = 1024 * mib;

// How much of each thing that the kubelet can reserve.
struct Amounts {
  std::int64_t cpu = 0;  // Millicores.
  std::int64_t memory = 0;
  std::int64_t storage = 0;
  std::int64_t pids = 0;

  bool operator==(const Amounts&) const = default;
};

struct Resource {
  std::string_view name;  // As the kubelet spells it.
  std::string_view json_name;
  std::int64_t Amounts::*amount;
};

inline constexpr std::array all_resources{
    Resource{"cpu", "cpu_millicores", &Amounts::cpu},
    Resource{"memory", "memory_bytes", &Amounts::memory},
    Resource{"ephemeral-storage", "ephemeral_storage_bytes", &Amounts::storage},
    Resource{"pid", "pids", &Amounts::pids},
};

// Kube is the runtimes, their shims and the kubelet. System is every other process outside a container.
struct Shares {
  Amounts kube;
  Amounts system;

  bool operator==(const Shares&) const = default;
};

struct Share {
  std::string_view name;
  Amounts Shares::*amounts;
};

inline constexpr std::array all_shares{Share{"kube", &Shares::kube}, Share{"system", &Shares::system}};

// One of the eight figures in Shares.
struct Figure {
  Share share;
  Resource resource;

  std::int64_t& operator()(Shares& shares) const { return shares.*share.amounts.*resource.amount; }
  std::int64_t operator()(const Shares& shares) const { return shares.*share.amounts.*resource.amount; }
};

inline const std::vector<Figure>& all_figures() {
  static const std::vector<Figure> figures = [] {
    std::vector<Figure> list;
    for (const Share& share : all_shares) {
      for (const Resource& resource : all_resources) list.push_back({share, resource});
    }
    return list;
  }();
  return figures;
}

// "250m", "1.5 GiB", "1000"
inline std::string format_amount(const Resource& resource, std::int64_t amount) {
  if (resource.amount == &Amounts::cpu) return cat(amount, "m");
  return resource.amount == &Amounts::pids ? cat(amount) : format_bytes(amount);
}

struct Reservations {
  Shares reserved;           // As the kubelet applies them, so after reserved_cpus.
  bool from_policy = false;  // There is no kubelet, and `kube` is what the policy states.
  std::map<std::string, std::string> eviction_hard;
  std::map<std::string, std::string> eviction_soft;
  std::string reserved_cpus;
  std::string kube_cgroup;
  std::string system_cgroup;
  std::int64_t max_pods = 110;
  std::string root_dir;
  std::string drop_in_folder;
  std::vector<std::string> overriding_flags;  // Those that would hide a reservation made in a file.
  std::vector<std::string> notes;             // What the kubelet accepts, but was hardly meant.
};

}  // namespace watchdog::resources
