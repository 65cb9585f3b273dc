#include "base/text.h"
#include "host/file.h"
#include "kubelet/settings.h"
#include "kubelet/yaml.h"

namespace watchdog {
namespace {

struct K3sOptions {
  std::string data_dir = "/var/lib/rancher/k3s";
  std::vector<std::string> kubelet_flags;
};

// A key replaces that of an earlier file, unless it ends in "+".
Result<Done> apply_file(const std::string& path, K3sOptions& options) {
  const auto text = read_file(path);
  if (text.failed_with(ErrorKind::not_found)) return Done{};
  if (!text) return text.error();
  const auto config = parse_yaml(*text);
  if (!config) return invalid(cat(path, ": ", config.error().message));
  if (!(*config)["data-dir"].text().empty()) options.data_dir = (*config)["data-dir"].text();
  if (!(*config)["kubelet-arg"].is_null()) options.kubelet_flags.clear();
  for (const char* key : {"kubelet-arg", "kubelet-arg+"}) {
    const Json& value = (*config)[key];
    if (!value.text().empty()) options.kubelet_flags.push_back(value.text());
    for (const Json& item : value.items()) options.kubelet_flags.push_back(item.text());
  }
  return Done{};
}

Result<K3sOptions> read_options(const std::vector<std::string>& command, std::string config_file) {
  K3sOptions flags{.data_dir = ""};
  for (std::size_t index = 0; index < command.size(); ++index) {
    const std::size_t equals = command[index].find('=');
    const std::string name = command[index].substr(0, equals);
    const std::string value = equals != std::string::npos  ? command[index].substr(equals + 1)
                              : index + 1 < command.size() ? command[index + 1]
                                                           : "";
    if (name == "--config" || name == "-c") config_file = value;
    if (name == "--data-dir" || name == "-d") flags.data_dir = value;
    if (name == "--kubelet-arg") flags.kubelet_flags.push_back(value);
  }
  std::vector<std::string> files{config_file};
  for (const std::string& name : list_folder(config_file + ".d").value_or({})) {
    if (name.ends_with(".yaml") || name.ends_with(".yml")) files.push_back(cat(config_file, ".d/", name));
  }
  K3sOptions options;
  for (const std::string& file : files) {
    if (const auto applied = apply_file(file, options); !applied) return applied.error();
  }
  if (!flags.data_dir.empty()) options.data_dir = flags.data_dir;
  for (std::string& flag : flags.kubelet_flags) options.kubelet_flags.push_back(std::move(flag));
  return options;
}

}  // namespace

KubeletSettings discover_k3s_settings(const std::vector<std::string>& command,
                                      const std::string& config_file) {
  const Result<K3sOptions> options = read_options(command, config_file);
  if (!options) return {.healthz_port = 0, .error = options.error().message};
  const std::string drop_ins = options->data_dir + "/agent/etc/kubelet.conf.d";
  // Older releases pass 127.0.0.1 or ::1 as a flag, by the node's address. A wildcard has us try both.
  std::vector<std::string> arguments{cat("--kubeconfig=", options->data_dir, "/agent/kubelet.kubeconfig"),
                                     "--healthz-bind-address=::"};
  // Newer ones write their defaults here, and copy in the files that the operator names.
  const bool has_drop_ins = exists(drop_ins);
  if (has_drop_ins) arguments.back() = "--config-dir=" + drop_ins;
  for (std::string_view flag : options->kubelet_flags) {
    while (flag.starts_with('-')) flag.remove_prefix(1);
    if (has_drop_ins && (flag.starts_with("config=") || flag.starts_with("config-dir="))) continue;
    arguments.push_back(cat("--", flag, contains(flag, "=") ? "" : "=true"));
  }
  return discover_kubelet_settings(arguments, "/");
}

}  // namespace watchdog
