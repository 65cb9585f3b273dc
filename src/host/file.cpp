#include "host/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>

#include "base/text.h"
#include "host/fd.h"

namespace watchdog {
namespace {

std::string parent_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string::npos) return ".";
  return slash == 0 ? "/" : path.substr(0, slash);
}

// The folder may be another user's, so O_EXCL: a link planted there is never followed.
Result<Done> write_new_file(const std::string& path, std::string_view content, unsigned mode,
                            Durability durability) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file || fchmod(file.get(), mode) < 0) return errno_error(path);
  while (!content.empty()) {
    const ssize_t written = write(file.get(), content.data(), content.size());
    if (written < 0 && errno != EINTR) return errno_error(path);
    if (written > 0) content.remove_prefix(static_cast<std::size_t>(written));
  }
  if (durability == Durability::synced && fsync(file.get()) < 0) return errno_error(path);
  return Done{};
}

}  // namespace

Result<std::string> read_file(const std::string& path, std::size_t limit) {
  // O_NONBLOCK, so that a FIFO in a file's place cannot hold us.
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file) return errno_error(path);
  std::string content;
  std::array<char, 8192> buffer;
  while (content.size() <= limit) {
    const ssize_t size = read(file.get(), buffer.data(), buffer.size());
    if (size == 0) return content;
    if (size < 0 && errno != EINTR) return errno_error(path);
    if (size > 0) content.append(buffer.data(), static_cast<std::size_t>(size));
  }
  return Error{ErrorKind::too_large,
               cat(path, ": larger than ", format_bytes(static_cast<std::int64_t>(limit)))};
}

Result<std::string> read_link(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  if (size < 0) return errno_error(path);
  return std::string(target.data(), static_cast<std::size_t>(size));
}

Result<std::vector<FolderEntry>> list_entries(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  if (!folder) return errno_error(path);
  std::vector<FolderEntry> entries;
  while (const dirent* entry = readdir(folder.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..")
      entries.push_back({std::string(name), entry->d_ino, entry->d_type == DT_DIR});
  }
  return entries;
}

Result<std::vector<std::string>> list_folder(const std::string& path) {
  Result<std::vector<FolderEntry>> entries = list_entries(path);
  if (!entries) return entries.error();
  std::vector<std::string> names;
  for (FolderEntry& entry : *entries) names.push_back(std::move(entry.name));
  std::sort(names.begin(), names.end());
  return names;
}

bool exists(const std::string& path) {
  return access(path.c_str(), F_OK) == 0;
}

Result<Done> make_folder(const std::string& path, unsigned mode) {
  if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return Done{};
  if (errno != ENOENT || parent_of(path) == path) return errno_error(path);
  if (Result<Done> parent = make_folder(parent_of(path), 0755); !parent) return parent;
  if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return Done{};
  return errno_error(path);
}

Result<Done> write_atomically(const std::string& path, std::string_view content, unsigned mode,
                              Durability durability) {
  // A fixed name, so that crashes leave at most one behind.
  const std::string draft = path + ".new";
  unlink(draft.c_str());
  Result<Done> written = write_new_file(draft, content, mode, durability);
  if (written && rename(draft.c_str(), path.c_str()) < 0) written = errno_error(path);
  if (!written) {
    unlink(draft.c_str());
    return written;
  }
  if (durability == Durability::cached) return Done{};
  const Fd folder(open(parent_of(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder || fsync(folder.get()) < 0) return errno_error(parent_of(path));
  return Done{};
}

Result<std::string> set_aside(const std::string& path) {
  constexpr int kept = 5;
  const auto name = [&path](int age) {
    return age == 0 ? path + ".unreadable" : cat(path, ".unreadable.", age);
  };
  for (int age = kept - 1; age > 0; --age) (void)rename(name(age - 1).c_str(), name(age).c_str());
  if (rename(path.c_str(), name(0).c_str()) < 0) return errno_error(path);
  return name(0);
}

}  // namespace watchdog
