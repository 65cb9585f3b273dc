#include "kubelet/flags.h"

#include <algorithm>

#include "base/text.h"
#include "policy/command_line.h"

namespace watchdog {
namespace {

// The flags that take no separate value, in this release or an earlier one.
constexpr std::string_view switches =
    "add-dir-header alsologtostderr anonymous-auth authentication-token-webhook cgroups-per-qos "
    "contention-profiling cpu-cfs-quota enable-controller-attach-detach enable-debugging-handlers "
    "enable-load-reader enable-server exit-on-lock-contention experimental-allocatable-ignore-eviction "
    "fail-cgroupv1 fail-swap-on help keep-terminated-pod-volumes kernel-memcg-notification "
    "local-storage-capacity-isolation log-cadvisor-usage log-json-split-stream log-text-split-stream "
    "logtostderr "
    "make-iptables-util-chains protect-kernel-defaults register-node register-schedulable "
    "rotate-certificates "
    "rotate-server-certificates runonce seccomp-default serialize-image-pulls storage-driver-secure version";

bool is_switch(std::string_view name) {
  const auto names = split(switches);
  return std::ranges::find(names, name) != names.end();
}

Error stray_word(const std::string& word, const std::vector<KubeletFlag>& before) {
  std::string message = cat("the kubelet refuses to start: it takes \"", word, "\" for a command");
  if (word.starts_with("\u2013") || word.starts_with("\u2014")) {
    message += "; a flag starts with two plain hyphens, not a typographic dash";
  } else if (!before.empty() && (before.back().value.ends_with(',') || word.starts_with(','))) {
    message += cat(", because an unquoted space splits the value of --", before.back().name,
                   "; remove the space, or quote the whole value");
  } else if (!before.empty() && word.find_first_of("=<") != std::string::npos) {
    message += cat("; join it to the value of --", before.back().name, " with a comma and no space");
  }
  return {ErrorKind::invalid, message};
}

}  // namespace

Result<std::vector<KubeletFlag>> parse_kubelet_flags(const std::vector<std::string>& arguments) {
  std::vector<KubeletFlag> flags;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word.empty() || word == "--") continue;
    if (!word.starts_with('-')) return stray_word(word, flags);
    if (!word.starts_with("--")) {
      if (!word.starts_with("-v") && word != "-h") {
        return invalid(cat("the kubelet refuses to start: ", word, " needs two dashes"));
      }
      if (word == "-v") ++i;
      continue;
    }
    const std::size_t equals = word.find('=');
    KubeletFlag flag{.name = word.substr(2, equals - 2)};
    std::ranges::replace(flag.name, '_', '-');
    if (equals != std::string::npos) {
      flag.value = word.substr(equals + 1);
    } else if (is_switch(flag.name)) {
      flag.value = "true";
    } else if (i + 1 < arguments.size() && !arguments[i + 1].starts_with("--")) {
      flag.value = arguments[++i];
    } else {
      flag.has_value = false;
    }
    flags.push_back(std::move(flag));
  }
  return flags;
}

std::string last_value(const std::vector<KubeletFlag>& flags, std::string_view name) {
  const auto found = std::ranges::find(flags.rbegin(), flags.rend(), name, &KubeletFlag::name);
  return found == flags.rend() ? "" : found->value;
}

Result<std::vector<std::string>> split_arguments(std::string_view text) {
  std::string one_line;
  for (std::string_view line : split(text, "\r\n")) {
    if (line.ends_with('\\')) line.remove_suffix(1);
    one_line += cat(line, " ");
  }
  return split_command_line(one_line);
}

}  // namespace watchdog
