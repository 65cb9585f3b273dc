#include "policy/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <map>

#include "base/text.h"
#include "host/fd.h"
#include "host/file.h"

namespace watchdog {
namespace {

constexpr int max_links = 40;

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

}  // namespace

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

Result<std::string> read_policy_file(const std::string& path) {
  constexpr std::string_view too_large = "it is larger than 1 MiB, which no policy is; is it the right file?";
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return unreadable(path);
  if (is_null_device(status)) return std::string();
  if (S_ISDIR(status.st_mode)) return bad_file(path, "it is a folder; name a file");
  if (!S_ISREG(status.st_mode)) return bad_file(path, "it is not a regular file, and reading it could block");
  if (static_cast<std::size_t>(status.st_size) > mebibyte) return bad_file(path, too_large);

  // O_NONBLOCK, in case it has become a FIFO meanwhile.
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!file) return unreadable(path);
  std::string text;
  std::array<char, 4096> buffer{};
  while (text.size() <= mebibyte) {
    const ssize_t size = read(file.get(), buffer.data(), buffer.size());
    if (size < 0) return unreadable(path);
    if (size == 0) return text;
    text.append(buffer.data(), static_cast<std::size_t>(size));
  }
  return bad_file(path, too_large);
}

Result<Done> require_root_only(const std::string& path) {
  std::error_code failure;
  const std::filesystem::path absolute = std::filesystem::absolute(path, failure);
  if (failure) return bad_file(path, failure.message());
  int links_left = max_links;
  return check_path(absolute, false, links_left);
}

}  // namespace watchdog
