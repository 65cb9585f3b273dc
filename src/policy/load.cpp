#include "policy/load.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>

#include "base/text.h"
#include "engine/keys.h"
#include "engine/modules.h"
#include "host/fd.h"
#include "host/file.h"
#include "policy/command_line.h"
#include "policy/ini.h"
#include "policy/schema.h"
#include "policy/suggest.h"
#include "policy/values.h"

namespace watchdog {
namespace {

constexpr int max_links = 40;
constexpr std::size_t max_messages = 20;
constexpr std::size_t max_named_sections = 128;
// With these, any policy loads well within the deadline of a reload.
constexpr std::size_t max_files = 256;
constexpr std::size_t max_total_size = mebibyte / 4;

Error bad_file(const std::string& path, std::string_view cause) {
  return {ErrorKind::invalid, cat(printable(path), ": ", cause)};
}

Error unreadable(const std::string& path) {
  Error error = errno_error(printable(path));
  if (error.kind != ErrorKind::denied) error.kind = ErrorKind::invalid;
  return error;
}

bool is_absent(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) != 0 && errno == ENOENT;
}

bool is_null_device(const struct stat& status) {
  struct stat null {};
  return S_ISCHR(status.st_mode) && stat("/dev/null", &null) == 0 && status.st_rdev == null.st_rdev;
}

bool is_backup(std::string_view name) {
  return name.starts_with('.') || name.ends_with('~') || contains(name, ".conf.");
}

// A sticky folder such as /tmp may be passed through: nobody can replace what root owns in it.
Result<Done> check_entry(const std::string& path, const struct stat& status, bool passing_through) {
  if (status.st_uid != 0) {
    return bad_file(path, cat("it belongs to uid ", status.st_uid,
                              ", who could make root run any action; run: chown -h root ", printable(path)));
  }
  const bool sticky = passing_through && (status.st_mode & S_ISVTX) != 0;
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0 && !S_ISLNK(status.st_mode) && !sticky &&
      !is_null_device(status)) {
    return bad_file(path,
                    cat("it is writable by other users, who could make root run any action; run: chmod go-w ",
                        printable(path)));
  }
  return Done{};
}

Result<Done> check_path(const std::filesystem::path& path, bool passing_through, int& links_left) {
  if (path.has_relative_path()) {
    if (Result<Done> parent = check_path(path.parent_path(), true, links_left); !parent) return parent;
  }
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return unreadable(path);
  if (Result<Done> entry = check_entry(path, status, passing_through); !entry) return entry;
  if (!S_ISLNK(status.st_mode)) return Done{};

  const Result<std::string> target = read_link(path);
  if (!target) return target.error();
  if (--links_left < 0) return bad_file(path, "too many symbolic links");
  return check_path(path.parent_path() / *target, passing_through, links_left);
}

struct PolicyFiles {
  std::vector<std::string> paths;    // In the order in which they apply.
  std::vector<std::string> folders;  // The drop-in folders that exist.
  std::vector<std::string> ignored;  // Files that lie among them, and are not read.
};

// The main file, then the drop-ins by name. /etc hides a file of the same name in /run, and that one in
// /usr/lib.
Result<PolicyFiles> find_policy_files(const std::string& root) {
  PolicyFiles found;
  const std::string main_folder = root + "/etc/runtime-watchdog/";
  if (!is_absent(main_folder + "policy.conf")) found.paths.push_back(main_folder + "policy.conf");
  for (const std::string& name : list_folder(main_folder).value_or({})) {
    if (name != "policy.conf" && !is_backup(name) &&
        (name.ends_with(".conf") || name.starts_with("policy"))) {
      found.ignored.push_back(main_folder + name);
    }
  }

  std::map<std::string, std::string> drop_ins;
  for (const char* prefix : {"/etc", "/run", "/usr/lib"}) {
    const std::string folder = cat(root, prefix, "/runtime-watchdog/policy.conf.d");
    if (is_absent(folder)) continue;
    const Result<std::vector<std::string>> names = list_folder(folder);
    if (names.failed_with(ErrorKind::denied)) return names.error();
    if (!names) return Error{ErrorKind::invalid, names.error().message};
    found.folders.push_back(folder);
    for (const std::string& name : *names) {
      if (name.ends_with(".conf") && !name.starts_with('.')) {
        drop_ins.try_emplace(name, cat(folder, "/", name));
      } else if (!is_backup(name)) {
        found.ignored.push_back(cat(folder, "/", name));
      }
    }
  }
  for (const auto& [name, path] : drop_ins) found.paths.push_back(path);
  return found;
}

// Refuses all but a regular file, without opening it. /dev/null reads as empty.
Result<std::string> read_policy_file(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return unreadable(path);
  if (is_null_device(status)) return std::string();
  if (S_ISDIR(status.st_mode)) return bad_file(path, "it is a folder; name a file");
  if (!S_ISREG(status.st_mode)) return bad_file(path, "it is not a regular file, and reading it could block");
  Result<std::string> text = read_file(path, mebibyte);
  if (text.failed_with(ErrorKind::too_large)) {
    return bad_file(path, "it is larger than 1 MiB, which no policy is; is it the right file?");
  }
  if (text || text.failed_with(ErrorKind::denied)) return text;
  return invalid(printable(text.error().message));
}

// Fails if anyone but root can change it, or any folder or link on the way to it.
Result<Done> require_root_only(const std::string& path) {
  std::error_code failure;
  const std::filesystem::path absolute = std::filesystem::absolute(path, failure);
  if (failure) return bad_file(path, failure.message());
  int links_left = max_links;
  return check_path(absolute, false, links_left);
}

const Modules& modules() {
  static const Modules all = all_modules();
  return all;
}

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

// Lays files over each other, and then checks the whole.
class PolicyParser {
 public:
  void apply(std::string_view text, const std::string& file) {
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

  void refuse(std::string mistake) {
    if (mistakes_.size() < max_messages) mistakes_.push_back(std::move(mistake));
  }

  void warn(std::string warning) {
    if (loaded_.warnings.size() < max_messages) loaded_.warnings.push_back(std::move(warning));
  }

  Result<LoadedPolicy> finish() {
    // A line that was refused would otherwise be missed here, and reported a second time.
    if (mistakes_.empty()) {
      for (const auto& [title, entry] : named_) {
        const auto& [section, origin] = entry;
        for (const SectionValidator& validator : modules().section_validators) {
          if (validator.section != section.schema->name) continue;
          for (const PolicyProblem& problem : validator.validate(loaded_.policy, section.instance, origin)) {
            problem.is_error ? refuse(problem.message) : warn(problem.message);
          }
        }
        if (section.schema->name == "Runtime") check_runtime(section, origin);
      }
      check_modes();
    }
    if (!mistakes_.empty()) return invalid(join(mistakes_, "\n"));
    return loaded_;
  }

 private:
  Result<Section> open_section(const IniLine& line, const std::string& origin) {
    Result<Section> section = find_section(line.name);
    if (!section || section->instance.empty()) return section;
    named_.try_emplace(section->title(), *section, origin);
    if (named_.size() > max_named_sections) {
      return invalid(cat("more than ", max_named_sections, " [Alert], [Exec] and [Runtime] sections"));
    }
    return section;
  }

  Result<Done> assign(const Section& section, const IniLine& line, const std::string& origin) {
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
    const std::string_view doubt = key->kind == KeyKind::command ? warn_about_command(setting->words) : "";
    if (!doubt.empty()) warn(cat(origin, ": ", doubt));
    for (const KeyValidator& validator : modules().key_validators) {
      if (validator.key.section != key->section || validator.key.name != key->name) continue;
      const std::optional<PolicyProblem> problem = validator.validate(*key, unquote(line.value), *setting);
      if (problem && problem->is_error) return invalid(cat(quoted(line.value), ": ", problem->message));
      if (problem) warn(cat(origin, ": ", problem->message));
    }

    const Setting earlier = loaded_.policy.get(*key, section.instance);
    const std::string replaced = format_value(*key, earlier);
    if (!earlier.origin.empty() && file_of(earlier.origin) == file_of(origin) && !replaced.empty() &&
        replaced != format_value(*key, *setting)) {
      // systemd would add to the list where we replace it, so neither reading is safe.
      if (!setting->words.empty()) {
        return invalid(cat(key->name, " is already set at ", earlier.origin, "; ",
                           key->kind == KeyKind::command
                               ? cat("give each command an [", key->section, "] section of its own")
                               : "write the whole list on one line"));
      }
      warn(cat(origin, ": this replaces ", quoted(replaced), " from ", earlier.origin));
    }
    setting->origin = origin;
    loaded_.policy.set(*key, std::move(*setting), section.instance);
    return Done{};
  }

  void check_runtime(const Section& section, const std::string& origin) {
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

  void check_modes() {
    // The saved output of `policy show` gives every rule a mode, and means nothing by it.
    const auto has_mode = [this](const Reason& reason) {
      return loaded_.policy.is_set(keys::of(reason).mode);
    };
    if (!loaded_.policy.observing() || std::ranges::all_of(all_reasons(), has_mode)) return;
    for (const Reason& reason : all_reasons()) {
      const Setting mode = loaded_.policy.get(keys::of(reason).mode);
      if (!mode.origin.empty() && mode.text == "repair") {
        warn(cat(mode.origin, ": Mode=repair has no effect while [Watchdog] has Mode=observe"));
      }
    }
  }

  LoadedPolicy loaded_;
  std::vector<std::string> mistakes_;
  std::map<std::string, std::pair<Section, std::string>> named_;  // By title, with where each first appears.
};

}  // namespace

Result<LoadedPolicy> load_policy(const PolicySource& source) {
  const Result<PolicyFiles> found =
      source.file.empty() ? find_policy_files(source.root) : PolicyFiles{.paths = {source.file}};
  if (!found) return found.error();
  if (found->paths.size() > max_files) {
    return invalid(cat(printable(found->paths[max_files]), ": a policy may have at most ", max_files,
                       " files, and this one has ", found->paths.size(), "; merge or remove some"));
  }

  if (source.refuse_writable) {
    for (const auto* paths : {&found->folders, &found->paths}) {
      for (const std::string& path : *paths) {
        if (const Result<Done> safe = require_root_only(path); !safe) return safe.error();
      }
    }
  }

  PolicyParser parser;
  std::size_t total_size = 0;
  for (const std::string& path : found->paths) {
    const Result<std::string> text = read_policy_file(path);
    if (text.failed_with(ErrorKind::denied)) return text.error();
    total_size += text ? text->size() : 0;
    if (total_size > max_total_size) {
      return invalid(cat(printable(path), ": with this file, the policy's ", found->paths.size(),
                         " files are larger than 256 KiB in all; remove what is not policy"));
    }
    if (text) {
      parser.apply(*text, path);
    } else {
      parser.refuse(text.error().message);
    }
  }
  for (const std::string& path : found->ignored) {
    parser.warn(cat(printable(path), ": not read; only policy.conf and policy.conf.d/*.conf are"));
  }
  return parser.finish();
}

Result<Policy> parse_policy(std::string_view text, const std::string& file_name) {
  PolicyParser parser;
  parser.apply(text, file_name);
  const Result<LoadedPolicy> loaded = parser.finish();
  if (!loaded) return loaded.error();
  return loaded->policy;
}

}  // namespace watchdog
