#include "checks/network/probes/cni_config.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "host/file.h"

namespace watchdog::network {
namespace {

Result<Done> check_file(const std::string& path, const std::vector<std::string>& plugin_folders) {
  const Result<std::string> text = read_file(path);
  if (!text) return text.error();
  const auto plugins = parse_cni_config(*text, path.ends_with(".conflist"));
  if (!plugins) return invalid(cat(path, ": ", plugins.error().message));
  // The runtime would load it all the same, and the node would then attract pods that cannot start.
  for (const std::string& plugin : *plugins) {
    const auto has_it = [&plugin](const std::string& folder) { return exists(cat(folder, '/', plugin)); };
    if (!plugin_folders.empty() && std::ranges::none_of(plugin_folders, has_it)) {
      return invalid(
          cat(path, ": the plugin ", shorten(plugin, 100), " is not in ", join(plugin_folders, " or ")));
    }
  }
  return Done{};
}

}  // namespace

std::optional<CniFolders> find_unloaded_folders(const cri::StatusResponse& status) {
  for (const cri::Pair& entry : status.info()) {
    if (entry.key() != "cniconfig") continue;
    const Json config = Json::parse(entry.value()).value_or({});
    const auto is_loopback = [](const Json& network) {
      return network["Config"]["Name"].text() == "cni-loopback";
    };
    if (config["PluginConfDir"].text().empty() ||
        !std::ranges::all_of(config["Networks"].items(), is_loopback))
      return std::nullopt;
    CniFolders folders{config["PluginConfDir"].text(), {}, config["PluginMaxConfNum"].integer()};
    for (const Json& folder : config["PluginDirs"].items()) folders.plugins.push_back(folder.text());
    return folders;
  }
  // CRI-O has only its message: "no CNI configuration file in /etc/cni/net.d/. Has your network provider ..."
  const std::string problem = network_problem_in(status);
  constexpr std::string_view before = "CNI configuration file in ";
  const std::size_t start = problem.find(before);
  if (start == std::string::npos) return std::nullopt;
  std::string folder = problem.substr(start + before.size());
  folder = folder.substr(0, folder.find(". "));
  if (folder.ends_with('/')) folder.pop_back();
  return CniFolders{folder};
}

Result<std::vector<std::string>> parse_cni_config(std::string_view text, bool is_list) {
  const Result<Json> config = Json::parse(text);
  if (!config) return config.error();
  if ((*config)["name"].text().empty()) return invalid("it has no \"name\"");
  const Json list = is_list ? (*config)["plugins"] : Json::array().push(*config);
  if (list.type() != Json::Type::array || list.items().empty()) return invalid("it has no \"plugins\"");
  std::vector<std::string> plugins;
  for (const Json& plugin : list.items()) {
    if (plugin["type"].text().empty()) return invalid("a plugin has no \"type\"");
    plugins.push_back(plugin["type"].text());
  }
  return plugins;
}

Result<std::string> find_cni_config(const CniFolders& folders) {
  const auto names = list_folder(folders.configs);
  if (!names) return names.error();
  std::vector<std::string> paths;
  for (const std::string& name : *names) {
    if (!name.ends_with(".conf") && !name.ends_with(".conflist") && !name.ends_with(".json")) continue;
    paths.push_back(cat(folders.configs, '/', name));
    if (const Result<Done> valid = check_file(paths.back(), folders.plugins); !valid) return valid.error();
    if (std::ssize(paths) == folders.max_configs) break;
  }
  if (paths.empty())
    return Error{ErrorKind::not_found, "there is no network configuration in " + folders.configs};
  return paths.front();
}

}  // namespace watchdog::network
