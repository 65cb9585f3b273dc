#include "host/handlers.h"

#include <sys/stat.h>

#include "base/text.h"
#include "bundle/requests.h"
#include "host/file.h"

namespace watchdog {
namespace bundle {
namespace {

constexpr std::size_t room_for_dumps = 8 * mebibyte;

Result<std::vector<Part>> read_dumps(const DumpsRequest& request, Deadline) {
  std::vector<Part> parts;
  std::size_t room = room_for_dumps;
  for (const std::string& path : request.paths) {
    if (!path.starts_with(cat(state_folder, "/")) || contains(path, "/../")) continue;
    const Result<std::string> text = read_file(path, room);
    if (text) room -= text->size();
    parts.push_back(
        {cat("dumps/", base_name(path)), text ? *text : cat("left out: ", text.error().message, "\n")});
  }
  return parts;
}

Result<Done> write_bundle(const WriteRequest& request, Deadline) {
  // The rename would replace a device or a link such as /dev/stdout.
  struct stat status {};
  if (lstat(request.path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    return Error{ErrorKind::invalid,
                 cat(request.path, " is not a regular file; name a file, or - for standard output")};
  }
  return write_atomically(request.path, request.bytes, 0600);
}

}  // namespace
}  // namespace bundle

void add_bundle_handlers(Handlers& handlers) {
  using namespace bundle;
  handlers.add<SurveyRequest>([](const SurveyRequest&, Deadline) { return survey_host(); });
  handlers.add<JournalRequest>(
      [](const JournalRequest& request, Deadline) { return read_journals(request.units); });
  handlers.add<DumpsRequest>(read_dumps);
  handlers.add<WriteRequest>(write_bundle);
}

}  // namespace watchdog
