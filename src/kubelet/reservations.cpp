#include "kubelet/reservations.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "engine/node_view.h"
#include "kubelet/config.h"
#include "kubelet/quantity.h"

namespace watchdog {
namespace {

using resources::all_resources;
using resources::Amounts;
using resources::Reservations;
using resources::Resource;
using Pairs = std::map<std::string, std::string>;

constexpr std::string_view eviction_signals =
    "memory.available allocatableMemory.available nodefs.available nodefs.inodesFree imagefs.available "
    "imagefs.inodesFree containerfs.available containerfs.inodesFree pid.available";
constexpr std::int64_t implausible_millicores = 50'000;

Error refusal(const KubeletConfig& config, const std::string& field, const std::string& key,
              std::string_view cause) {
  return {ErrorKind::invalid, cat(config.origin(field, key), ": the kubelet refuses ", field,
                                  key.empty() ? "" : " ", shorten(key, 64), " ", cause)};
}

Result<std::string> read_text(const KubeletConfig& config, const std::string& field,
                              const std::string& key = {}) {
  const Json& value = key.empty() ? config.values[field] : config.values[field][key];
  if (value.is_null() || value.type() == Json::Type::string) return value.text();
  const std::string written = shorten(value.dump(), 64);
  return refusal(config, field, key, cat(written, ": it must be a string; write \"", written, "\""));
}

Result<Pairs> read_pairs(const KubeletConfig& config, const std::string& field) {
  const Json& map = config.values[field];
  if (!map.is_null() && map.type() != Json::Type::object) {
    return refusal(config, field, "",
                   "as it is written: it must be a map, with one \"name: value\" on each line");
  }
  Pairs pairs;
  for (const std::string& key : map.keys()) {
    const Result<std::string> text = read_text(config, field, key);
    if (!text) return text.error();
    pairs[key] = *text;
  }
  return pairs;
}

// The kubelet starts with these, and then reserves next to nothing or next to everything.
std::string doubt_about(const Resource& resource, const std::string& text, std::int64_t amount) {
  if (resource.amount == &Amounts::cpu) {
    return amount < implausible_millicores
               ? ""
               : cat("is ", amount / 1000, " whole cores; millicores are written 250m");
  }
  if (resource.amount == &Amounts::pids || amount == 0 || amount >= resources::mib) return "";
  if (!text.ends_with('m')) return cat("is only ", format_bytes(amount), "; mebibytes are written 512Mi");
  const std::string number = text.substr(0, text.size() - 1);
  const double bytes = static_cast<double>(parse_quantity(text, 3).value_or(0)) / 1000;
  return cat("is ", format_decimal(bytes, 3), " bytes, because m means milli; write ", number, "Mi or ",
             number, "M");
}

Result<Amounts> read_amounts(const KubeletConfig& config, const std::string& field,
                             std::vector<std::string>& notes) {
  const Result<Pairs> pairs = read_pairs(config, field);
  if (!pairs) return pairs.error();
  Amounts amounts;
  for (const auto& [key, text] : *pairs) {
    const auto* resource = std::ranges::find(all_resources, key, &Resource::name);
    if (resource == all_resources.end()) {
      return refusal(config, field, key,
                     "as a resource: it can reserve cpu, memory, ephemeral-storage and pid");
    }
    // CPU is rounded to the nearest millicore; all else is rounded up.
    const bool cpu = resource->amount == &Amounts::cpu;
    const Result<std::int64_t> quantity = parse_quantity(text, cpu ? 6 : 0);
    if (!quantity) return refusal(config, field, key, quantity.error().message);
    amounts.*resource->amount = cpu ? (*quantity + 500) / 1000 : *quantity;
    if (const std::string doubt = doubt_about(*resource, text, amounts.*resource->amount); !doubt.empty()) {
      notes.push_back(cat(config.origin(field, key), ": ", field, " ", key, "=", text, " ", doubt));
    }
  }
  return amounts;
}

Result<Pairs> read_thresholds(const KubeletConfig& config, const std::string& field) {
  Result<Pairs> pairs = read_pairs(config, field);
  if (!pairs) return pairs;
  const auto known = split(eviction_signals);
  for (const auto& [signal, text] : *pairs) {
    if (std::ranges::find(known, signal) == known.end()) {
      return refusal(config, field, signal, cat("as a signal: it knows ", eviction_signals));
    }
    if (const auto amount = threshold_amount(text, 0); !amount) {
      return refusal(config, field, signal, amount.error().message);
    }
  }
  // These two turn a signal off.
  std::erase_if(*pairs, [](const auto& pair) { return pair.second == "0%" || pair.second == "100%"; });
  return pairs;
}

// Whole CPUs for the system replace both reservations of CPU.
Result<Done> apply_reserved_cpus(const KubeletConfig& config, Reservations& reservations) {
  if (reservations.reserved_cpus.empty()) return Done{};
  const Result<std::int64_t> count = count_cpus(reservations.reserved_cpus);
  if (!count) return refusal(config, "reservedSystemCPUs", "", count.error().message);
  if (!reservations.kube_cgroup.empty() || !reservations.system_cgroup.empty()) {
    return refusal(config, "reservedSystemCPUs", "",
                   "together with kubeReservedCgroup or systemReservedCgroup");
  }
  reservations.reserved.kube.cpu = 0;
  reservations.reserved.system.cpu = *count * 1000;
  return Done{};
}

}  // namespace

Result<std::int64_t> threshold_amount(std::string_view threshold, std::int64_t capacity) {
  if (!threshold.ends_with('%')) {
    Result<std::int64_t> amount = parse_quantity(threshold);
    if (!amount || *amount > 0) return amount;
    return Error{ErrorKind::invalid,
                 cat("\"", threshold, "\": it must be above zero; 0% turns a signal off")};
  }
  // The kubelet keeps a percentage in single precision, which shows in the last digits of allocatable.
  float percent = 0;
  const char* const end = &threshold.back();
  const auto parsed = std::from_chars(threshold.data(), end, percent);
  if (parsed.ec != std::errc{} || parsed.ptr != end || !(percent >= 0 && percent <= 100)) {
    return invalid(cat("\"", shorten(threshold, 64), "\": it is no percentage from 0% to 100%"));
  }
  return static_cast<std::int64_t>(static_cast<double>(capacity) * static_cast<double>(percent / 100));
}

Result<Reservations> read_reservations(const std::vector<std::string>& arguments,
                                       const std::string& working_dir) {
  const Result<KubeletConfig> config = load_kubelet_config(arguments, working_dir);
  if (!config) return config.error();
  Reservations result{.notes = config->notes};

  for (const resources::Share& share : resources::all_shares) {
    const Result<Amounts> amounts = read_amounts(*config, cat(share.name, "Reserved"), result.notes);
    if (!amounts) return amounts.error();
    result.reserved.*share.amounts = *amounts;
    const std::string flag = cat(share.name, "-reserved");
    if (std::ranges::count(config->flags, flag, &KubeletFlag::name) > 0)
      result.overriding_flags.push_back("--" + flag);
  }
  for (const auto& [field, target] :
       {std::pair{"evictionHard", &result.eviction_hard}, {"evictionSoft", &result.eviction_soft}}) {
    Result<Pairs> thresholds = read_thresholds(*config, field);
    if (!thresholds) return thresholds.error();
    *target = std::move(*thresholds);
  }
  for (const auto& [field, target] : {std::pair{"reservedSystemCPUs", &result.reserved_cpus},
                                      {"kubeReservedCgroup", &result.kube_cgroup},
                                      {"systemReservedCgroup", &result.system_cgroup}}) {
    Result<std::string> text = read_text(*config, field);
    if (!text) return text.error();
    *target = std::move(*text);
  }
  if (const auto applied = apply_reserved_cpus(*config, result); !applied) return applied.error();

  if (const std::int64_t pods = config->values["maxPods"].integer(); pods > 0)
    result.max_pods = std::min<std::int64_t>(pods, 100'000);
  result.root_dir = absolute_path(last_value(config->flags, "root-dir"), working_dir);
  if (result.root_dir.empty()) result.root_dir = KubeletSettings{}.root_dir;
  result.drop_in_folder = absolute_path(last_value(config->flags, "config-dir"), working_dir);
  return result;
}

}  // namespace watchdog
