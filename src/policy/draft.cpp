#include "policy/draft.h"

#include <algorithm>

#include "base/text.h"
#include "checks/exec/keys.h"
#include "checks/pods/keys.h"
#include "engine/keys.h"
#include "policy/suggest.h"
#include "policy/values.h"

namespace watchdog {
namespace {

constexpr std::size_t max_messages = 20;
constexpr std::size_t max_named_sections = 128;

std::string_view file_of(std::string_view origin) {
  return origin.substr(0, origin.rfind(':'));
}

Setting setting_of(const Policy& policy, const Section& section, std::string_view name) {
  const Result<Key> key = find_key(section, name);
  return key ? policy.get(*key, section.instance) : Setting{};
}

std::string outside_any_section(std::string_view key) {
  const std::string home = where_key_belongs(key);
  return cat("this key comes before any section; ",
             home.empty() ? "start with a line such as [Watchdog]" : home);
}

// Only a whole word, since the script after `sh -c` is full of them.
bool is_shell_operator(std::string_view word) {
  if (contains(word, " ")) return false;
  return std::ranges::count(split("| || |& & && ; <"), word) > 0 ||
         std::ranges::any_of(split("> 1> 2> &> </"),
                             [word](std::string_view start) { return word.starts_with(start); });
}

}  // namespace

void Draft::apply(std::string_view text, const std::string& file) {
  loaded_.files.push_back(file);
  std::optional<Result<Section>> section;
  for (const IniLine& line : read_ini(text)) {
    if (mistakes_.size() >= max_messages) break;
    const std::string origin = cat(printable(file), ":", line.number);
    if (line.kind == IniLine::Kind::mistake) {
      refuse(cat(origin, ": ", line.value));
    } else if (line.kind == IniLine::Kind::section) {
      section = open_section(line, origin);
      if (!*section) refuse(cat(origin, ": ", section->error().message));
    } else if (!section) {
      refuse(cat(origin, ": ", outside_any_section(line.name)));
    } else if (*section) {
      const Result<Done> assigned = assign(**section, line, origin);
      if (!assigned) refuse(cat(origin, ": ", assigned.error().message));
    }
  }
}

void Draft::refuse(std::string mistake) {
  if (mistakes_.size() < max_messages) mistakes_.push_back(std::move(mistake));
}

void Draft::warn(std::string warning) {
  if (loaded_.warnings.size() < max_messages) loaded_.warnings.push_back(std::move(warning));
}

Result<LoadedPolicy> Draft::finish() {
  // A line that was refused would otherwise be missed here, and reported a second time.
  if (mistakes_.empty()) {
    for (const auto& [title, entry] : named_) {
      if (entry.first.schema->name == "Exec") check_exec(entry.first, entry.second);
      if (entry.first.schema->name == "Runtime") check_runtime(entry.first, entry.second);
    }
    check_modes();
    check_conditions();
  }
  if (!mistakes_.empty()) return invalid(join(mistakes_, "\n"));
  return loaded_;
}

Result<Section> Draft::open_section(const IniLine& line, const std::string& origin) {
  Result<Section> section = find_section(line.name);
  if (!section || section->instance.empty()) return section;
  named_.try_emplace(section->title(), *section, origin);
  if (named_.size() > max_named_sections) {
    return invalid(cat("more than ", max_named_sections, " [Exec] and [Runtime] sections"));
  }
  return section;
}

Result<Done> Draft::assign(const Section& section, const IniLine& line, const std::string& origin) {
  const Result<Key> key = find_key(section, line.name);
  if (!key) return key.error();
  // A command may hold a token, so no message quotes one.
  const auto quoted = [&](std::string_view value) {
    return cat(key->name, "=", key->kind == KeyKind::command ? "..." : excerpt(value));
  };
  if (key->kind != KeyKind::command &&
      (contains(line.value, " Command=") || contains(line.value, " Command ="))) {
    return invalid("Command= needs a line of its own, and the line before it must not end in a backslash");
  }
  Result<Setting> setting = parse_value(*key, line.value);
  if (!setting) return invalid(cat(quoted(line.value), ": ", setting.error().message));

  const Setting earlier = loaded_.policy.get(*key, section.instance);
  const std::string replaced = format_value(*key, earlier);
  if (!earlier.origin.empty() && file_of(earlier.origin) == file_of(origin) && !replaced.empty() &&
      replaced != format_value(*key, *setting)) {
    // systemd would add to the list where we replace it, so neither reading is safe.
    if (!setting->words.empty()) {
      return invalid(cat(key->name, " is already set at ", earlier.origin, "; ",
                         key->kind == KeyKind::command ? "give each command an [Exec] section of its own"
                                                       : "write the whole list on one line"));
    }
    warn(cat(origin, ": this replaces ", quoted(replaced), " from ", earlier.origin));
  }
  setting->origin = origin;
  loaded_.policy.set(*key, std::move(*setting), section.instance);
  return Done{};
}

void Draft::check_exec(const Section& section, const std::string& origin) {
  const std::vector<std::string> command = setting_of(loaded_.policy, section, "Command").words;
  if (command.empty()) {
    refuse(cat(origin, ": [", section.title(), "] has no command; add a line such as Command=/bin/true"));
  } else if (std::ranges::any_of(command, is_shell_operator)) {
    warn(cat(origin, ": no shell reads Command=, so |, && and > are only arguments; for a shell, write ",
             "Command=/bin/sh -c '...'"));
  }
  const Setting pods = loaded_.policy.get(exec::keys::pod, section.instance);
  const std::vector<std::string> namespaces =
      loaded_.policy.words(exec::keys::pod_namespace, section.instance);
  for (const std::string& pod : pods.words) {
    const std::string own = pod.substr(0, pod.find('/'));
    if (own == pod || namespaces.empty() || own.find_first_of("*?") != std::string::npos ||
        std::ranges::any_of(namespaces, [&](const std::string& glob) { return matches_glob(glob, own); })) {
      continue;
    }
    refuse(cat(pods.origin, ": Pod=", excerpt(pod),
               " can never match, since Namespace= leaves its namespace out; ",
               "write Pod=", excerpt(base_name(pod)), ", or remove Namespace="));
  }
  const auto selects = [&](std::string_view key) {
    return !setting_of(loaded_.policy, section, key).words.empty();
  };
  if (std::ranges::none_of(split("Container Pod Namespace Label"), selects)) {
    refuse(cat(origin, ": [", section.title(),
               "] selects no container; add Container=, Pod=, Namespace= or Label="));
  }
}

void Draft::check_runtime(const Section& section, const std::string& origin) {
  const std::vector<std::string_view> kinds = split("containerd docker crio cri-dockerd");
  const std::string& name = section.instance;
  const auto names_it = [&](std::string_view kind) {
    return name == kind || (name.starts_with(kind) && contains("-@:/.", name.substr(kind.size(), 1)));
  };
  if (std::ranges::any_of(kinds, names_it)) return;

  // Without an endpoint the section adjusts a runtime that discovery finds, so a misspelt name would do
  // nothing.
  const std::string endpoint = setting_of(loaded_.policy, section, "Endpoint").text;
  if (endpoint.empty()) {
    refuse(cat(origin, ": [", section.title(),
               "] has no Endpoint=, and no runtime is found under that name; ", suggest(name, kinds)));
  } else if (setting_of(loaded_.policy, section, "Kind").text == "auto" &&
             !contains(endpoint, "containerd")) {
    warn(cat(origin, ": [", section.title(),
             "] is taken for containerd unless discovery knows its socket; set Kind="));
  }
}

void Draft::check_conditions() {
  for (const pods::ConditionKey& condition : pods::condition_keys) {
    const Setting name = loaded_.policy.get(condition.key);
    if (pods::is_built_in(name.text)) {
      warn(cat(name.origin, ": ", name.text,
               " belongs to the kubelet, so this condition is not written at all"));
    }
  }
}

void Draft::check_modes() {
  // The saved output of `policy show` gives every rule a mode, and means nothing by it.
  const auto has_mode = [this](const Reason& reason) { return loaded_.policy.is_set(keys::of(reason).mode); };
  if (!loaded_.policy.observing() || std::ranges::all_of(all_reasons(), has_mode)) return;
  for (const Reason& reason : all_reasons()) {
    const Setting mode = loaded_.policy.get(keys::of(reason).mode);
    if (!mode.origin.empty() && mode.text == "repair") {
      warn(cat(mode.origin, ": Mode=repair has no effect while [Watchdog] has Mode=observe"));
    }
  }
}

}  // namespace watchdog
