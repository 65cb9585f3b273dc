#include "outputs/metrics/textfile.h"

#include <unistd.h>

#include "host/fd.h"
#include "host/file.h"

namespace watchdog::metrics {

// The collector reads only *.prom, and so never the draft.
Result<Done> write_textfile(const std::string& path, std::string_view text) {
  return write_atomically(path, text, 0644, Durability::cached);
}

Result<Done> remove_textfile(const std::string& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) return errno_error(path);
  return Done{};
}

}  // namespace watchdog::metrics
