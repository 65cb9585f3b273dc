#include "metrics/textfile.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/text.h"
#include "host/fd.h"

namespace watchdog::metrics {
namespace {

Result<Done> write_new_file(const std::string& path, std::string_view text) {
  // The folder often belongs to node_exporter's user, so O_EXCL: a link planted there is never followed.
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || fchmod(file.get(), 0644) != 0) return errno_error(path);
  while (!text.empty()) {
    const ssize_t written = write(file.get(), text.data(), text.size());
    if (written < 0) return errno_error(path);
    text.remove_prefix(static_cast<std::size_t>(written));
  }
  return Done{};
}

}  // namespace

Result<Done> write_textfile(const std::string& path, std::string_view text) {
  const std::string draft = path + ".new";  // The collector reads only *.prom.
  unlink(draft.c_str());
  Result<Done> result = write_new_file(draft, text);
  if (result && std::rename(draft.c_str(), path.c_str()) != 0) result = errno_error(path);
  if (!result) unlink(draft.c_str());
  return result;
}

Result<Done> remove_textfile(const std::string& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) return errno_error(path);
  return Done{};
}

}  // namespace watchdog::metrics
