#include "checks/tasks/probes/command_lines.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"

namespace watchdog::tasks {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

std::string word_after(const Words& words, std::string_view flag) {
  const auto found = std::ranges::find(words, flag);
  return words.end() - found >= 2 ? found[1] : "";
}

template <class Pairs>
std::string value_named(const Pairs& pairs, std::string_view name) {
  for (const std::string_view pair : pairs) {
    if (pair.starts_with(name) && pair.substr(name.size()).starts_with('=')) {
      return std::string(pair.substr(name.size() + 1));
    }
  }
  return "";
}

bool is_flag(std::string_view word) {
  return word.starts_with('-');
}

}  // namespace

std::optional<Shim> parse_shim(const Words& arguments) {
  if (arguments.empty() || is_one_of(arguments.back(), {"start", "delete"})) return std::nullopt;
  const std::string_view program = base_name(arguments[0]);
  Shim shim{.id = word_after(arguments, "-id"),
            .containerd_namespace = word_after(arguments, "-namespace"),
            .daemon_socket = word_after(arguments, "-address"),
            .sandboxed = program != "containerd-shim" && !program.starts_with("containerd-shim-runc-")};
  if (!program.starts_with("containerd-shim") || shim.containerd_namespace.empty() ||
      shim.daemon_socket.empty()) {
    return std::nullopt;
  }
  return shim;
}

std::optional<OciCall> parse_oci_call(const Words& arguments) {
  // A wrapper script has its interpreter in front, so the program is the word before the first long flag.
  auto word = std::ranges::find_if(arguments, [](const std::string& each) { return each.starts_with("--"); });
  if (word == arguments.begin() || word == arguments.end()) return std::nullopt;
  OciCall call{.program = word[-1], .bundle = folder_of(word_after(arguments, "--log"))};
  bool has_root = false;
  for (; word != arguments.end() && is_flag(*word); ++word) {
    has_root = has_root || word->starts_with("--root");
    const bool takes_value =
        is_one_of(*word, {"--root", "--log", "--log-format", "--criu", "--cgroup-manager"});
    if (takes_value && word + 1 != arguments.end()) ++word;
  }
  if (!has_root || arguments.end() - word < 2) return std::nullopt;

  call.verb = *word;
  const Words rest(word + 1, arguments.end());
  const bool detached_exec = call.verb == "exec" && std::ranges::any_of(rest, [](const std::string& each) {
                               return is_one_of(each, {"--detach", "-d"});
                             });
  call.may_last = !detached_exec && !is_one_of(call.verb, {"create", "start", "state", "kill", "delete",
                                                           "pause", "resume", "ps", "update"});
  const auto operand = std::ranges::find_if_not(rest, is_flag);
  call.container = call.verb == "kill" && operand != rest.end() ? *operand : rest.back();
  return call;
}

bool is_oci_init(const Words& arguments, const std::string& program) {
  return arguments.size() == 2 && arguments[1] == "init" &&
         (arguments[0] == "/proc/self/exe" || base_name(arguments[0]) == base_name(program));
}

std::optional<CniCall> parse_cni_call(const Words& arguments, const Words& environment) {
  CniCall call{.command = value_named(environment, "CNI_COMMAND"),
               .sandbox = value_named(environment, "CNI_CONTAINERID")};
  const bool has_subject = !call.sandbox.empty() || call.command == "STATUS";
  if (arguments.empty() || call.command.empty() || !has_subject) return std::nullopt;

  const std::string folders = value_named(environment, "CNI_PATH");
  const auto plugin = std::ranges::find_if(arguments, [&](const std::string& argument) {
    return std::ranges::any_of(split(folders, ":"),
                               [&](std::string_view folder) { return argument.starts_with(folder); });
  });
  call.plugin = plugin != arguments.end() ? *plugin : arguments[0];

  const std::string settings = value_named(environment, "CNI_ARGS");
  const std::vector<std::string_view> pairs = split(settings, ";");
  if (const std::string name = value_named(pairs, "K8S_POD_NAME"); !name.empty()) {
    call.pod = cat(value_named(pairs, "K8S_POD_NAMESPACE"), '/', name);
  }
  call.pod_uid = value_named(pairs, "K8S_POD_UID");
  return call;
}

}  // namespace watchdog::tasks
