#include "kubelet/config.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "host/file.h"
#include "kubelet/yaml.h"

namespace watchdog {
namespace {

enum class ConfigShape { text, integer, pairs, thresholds };

// A setting that we read, and that the kubelet takes from a file or from a flag.
struct ConfigField {
  std::string_view flag;
  std::string_view name;
  ConfigShape shape;
};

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

// Finds a field by its name, its flag, or a near miss of either.
const ConfigField* field_meant_by(std::string_view name) {
  const std::string wanted = stem(name);
  const auto found = std::ranges::find_if(fields, [&](const ConfigField& field) {
    return wanted == stem(field.name) || wanted == stem(field.flag);
  });
  return found == fields.end() ? nullptr : &*found;
}

constexpr std::array<std::pair<std::string_view, std::string_view>, 5> default_hard_eviction{{
    {"memory.available", "100Mi"},
    {"nodefs.available", "10%"},
    {"nodefs.inodesFree", "5%"},
    {"imagefs.available", "15%"},
    {"imagefs.inodesFree", "5%"},
}};

constexpr std::string_view no_break_space = "\u00a0";

// RFC 7386: maps merge key by key, and null deletes.
Json merge_patch(const Json& base, const Json& patch) {
  if (patch.type() != Json::Type::object) return patch;
  Json merged = Json::object();
  for (std::size_t i = 0; i < base.keys().size(); ++i) {
    if (std::ranges::count(patch.keys(), base.keys()[i]) == 0) merged.set(base.keys()[i], base.items()[i]);
  }
  for (std::size_t i = 0; i < patch.keys().size(); ++i) {
    const std::string& key = patch.keys()[i];
    if (!patch.items()[i].is_null()) merged.set(key, merge_patch(base[key], patch.items()[i]));
  }
  return merged;
}

// The likely cause of a refusal that the parser's own words would not give away.
std::string hint_about(std::string_view text) {
  if (trim(text).empty()) return "; the file is empty";
  if (contains(text, "```")) return "; remove the Markdown fence (```)";
  if (contains(text, no_break_space)) return "; the file has a no-break space, as text from a web page can";
  if (trim(text).starts_with("//") || contains(text, " // ")) return "; JSON has no comments";
  std::string dense(text);
  std::erase_if(dense, [](char c) { return contains(" \t\r\n", {&c, 1}); });
  return contains(dense, ",}") || contains(dense, ",]") ? "; JSON allows no comma after the last item" : "";
}

// Reads one file, and records in `config` where its values stand. The kubelet minds the letter case of a
// field's name in the main file, and not in a drop-in.
Result<Json> read_config_file(const std::string& path, bool drop_in, KubeletConfig& config) {
  const Result<std::string> text = read_file(path);
  if (!text) return text.error();
  YamlLines lines;
  Result<Json> document = parse_yaml(*text, lines);
  // The kubelet gives a file that starts with a brace to its JSON parser, which is stricter.
  if (document && trim(*text).starts_with('{')) document = Json::parse(*text);
  if (!document)
    return Error{document.error().kind, cat(path, ": ", document.error().message, hint_about(*text))};

  for (const auto& [key, line] : lines) config.origins[key] = cat(path, ":", line);
  const auto place = [&](const std::string& key) {
    return cat(path, ":", std::max<std::size_t>(lines[key], 1));
  };
  for (const auto& [key, wanted] :
       {std::pair{"kind", "KubeletConfiguration"}, {"apiVersion", "kubelet.config.k8s.io/v1beta1"}}) {
    if ((*document)[key].text() != wanted) {
      return invalid(cat(place(key), ": the kubelet refuses a file without \"", key, ": ", wanted, "\"",
                         hint_about(*text)));
    }
  }
  Json values = Json::object();
  for (const std::string& key : document->keys()) {
    if (contains(key, no_break_space)) {
      config.notes.push_back(cat(place(key), ": the kubelet ignores this line, which has a no-break space"));
    }
    const ConfigField* meant = field_meant_by(key);
    const bool understood =
        meant != nullptr && (drop_in ? equal_ignoring_case(key, meant->name) : key == meant->name);
    values.set(understood ? meant->name : key, (*document)[key]);
    if (understood) config.origins[std::string(meant->name)] = place(key);
    if (meant != nullptr && !understood) {
      config.notes.push_back(cat(place(key), ": the kubelet ignores \"", key, "\"; write ", meant->name));
    }
  }
  return values;
}

Result<Done> apply_main_file(const std::string& path, KubeletConfig& config) {
  Result<Json> document = read_config_file(path, /*drop_in=*/false, config);
  if (!document) return document.error();
  config.values = std::move(*document);

  Json eviction = config.values["evictionHard"];
  if (eviction.is_null()) {
    eviction = Json::object();
  } else if (eviction.type() != Json::Type::object ||
             !config.values["mergeDefaultEvictionSettings"].boolean()) {
    return Done{};
  }
  for (const auto& [signal, threshold] : default_hard_eviction) {
    if (eviction[signal].is_null()) eviction.set(signal, threshold);
  }
  config.values.set("evictionHard", std::move(eviction));
  return Done{};
}

// The kubelet walks subfolders too, in lexical order, and follows no link to a folder.
Result<Done> apply_drop_ins(const std::string& path, KubeletConfig& config) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) {
    const auto names = list_folder(path);
    if (!names) return names.error();
    for (const std::string& name : *names) {
      if (auto applied = apply_drop_ins(absolute_path(name, path), config); !applied) return applied;
    }
  } else if (path.ends_with(".conf")) {
    const Result<Json> patch = read_config_file(path, /*drop_in=*/true, config);
    if (!patch) return patch.error();
    config.values = merge_patch(config.values, *patch);
  } else if (path.ends_with(".yaml") || path.ends_with(".yml") || path.ends_with(".json")) {
    config.notes.push_back(cat(path, ": the kubelet ignores a drop-in whose name does not end in .conf"));
  }
  return Done{};
}

Result<Json> parse_flag_value(const KubeletFlag& flag, ConfigShape shape, Json map) {
  if (!flag.has_value) return invalid(cat("--", flag.name, " needs a value"));
  if (shape == ConfigShape::text) return Json(flag.value);
  if (shape == ConfigShape::integer) {
    if (const auto number = parse_integer(flag.value)) return Json(*number);
    return invalid(cat("--", flag.name, ": \"", flag.value, "\" is not a whole number"));
  }
  const char separator = shape == ConfigShape::pairs ? '=' : '<';
  for (const std::string_view pair : split(flag.value, ",")) {
    const std::size_t at = pair.find(separator);
    if (at == std::string_view::npos) {
      return invalid(cat("--", flag.name, ": the kubelet refuses \"", pair, "\"; the form is ",
                         shape == ConfigShape::pairs ? "cpu=250m,memory=1Gi" : "memory.available<100Mi"));
    }
    map.set(trim(pair.substr(0, at)), trim(pair.substr(at + 1)));
  }
  return map;
}

// A map flag replaces the file's whole map, and adds to an earlier use of itself.
Result<Done> apply_flags(KubeletConfig& config) {
  std::set<std::string> seen;
  for (const KubeletFlag& flag : config.flags) {
    const ConfigField* field = field_meant_by(flag.name);
    if (field == nullptr) continue;
    if (field->flag != flag.name) {
      return invalid(cat("the kubelet has no flag --", flag.name, "; write --", field->flag));
    }
    const bool first = seen.insert(flag.name).second;
    Result<Json> value =
        parse_flag_value(flag, field->shape, first ? Json::object() : config.values[field->name]);
    if (!value) return value.error();
    const std::string name(field->name);
    config.origins[name] = "--" + flag.name;
    for (const std::string& key : value->keys()) config.origins[cat(name, "/", key)] = "--" + flag.name;
    config.values.set(name, std::move(*value));
  }
  return Done{};
}

}  // namespace

std::string KubeletConfig::origin(const std::string& field, const std::string& key) const {
  auto found = origins.find(cat(field, "/", key));
  if (found == origins.end()) found = origins.find(field);
  return found == origins.end() ? "" : found->second;
}

std::string absolute_path(const std::string& path, const std::string& working_dir) {
  if (path.empty() || path.starts_with('/') || working_dir.empty()) return path;
  return cat(working_dir, working_dir.ends_with('/') ? "" : "/", path);
}

Result<KubeletConfig> load_kubelet_config(const std::vector<std::string>& arguments,
                                          const std::string& working_dir) {
  auto flags = parse_kubelet_flags(arguments);
  if (!flags) return flags.error();
  KubeletConfig config{.flags = std::move(*flags)};
  for (const auto& [flag, apply] : {std::pair{"config", &apply_main_file}, {"config-dir", &apply_drop_ins}}) {
    const std::string path = absolute_path(last_value(config.flags, flag), working_dir);
    if (path.empty()) continue;
    if (const auto applied = apply(path, config); !applied) return applied.error();
  }
  if (const auto applied = apply_flags(config); !applied) return applied.error();
  return config;
}

}  // namespace watchdog
