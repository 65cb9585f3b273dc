// Keeps the reference pages in step with the tables of keys, reasons and actions. In each file, it owns what
// follows the marker line.
#include <cstdio>

#include "base/text.h"
#include "host/file.h"
#include "reference.h"

namespace watchdog::reference {
namespace {

constexpr std::string_view marker = "The rest of this file is generated";

struct Page {
  std::string_view path;
  std::string (*generate)();
};

constexpr Page pages[] = {
    {"config/policy.conf", default_policy},
    {"config/runtime-watchdog.catalog", journal_catalog},
    {"docs/man/runtime-watchdog.conf.5", manual_page},
    {"docs/policy.md", policy_page},
    {"docs/reasons.md", reasons_page},
};

Result<Done> refresh(const Page& page, const std::string& root, bool write) {
  const std::string path = cat(root, "/", page.path);
  const Result<std::string> old_text = read_file(path);
  if (!old_text) return old_text.error();
  const std::size_t end = old_text->find('\n', old_text->find(marker));
  if (end == std::string::npos)
    return Error{ErrorKind::invalid, cat(page.path, " lacks the line \"", marker, "\"")};

  const std::string text = old_text->substr(0, end + 1) + page.generate();
  if (text == *old_text) return Done{};
  if (write) return write_atomically(path, text, 0644);
  return Error{ErrorKind::invalid, cat(page.path, " is stale; run: ninja -C build reference")};
}

}  // namespace
}  // namespace watchdog::reference

int main(int argc, char** argv) {
  const std::string_view verb = argc == 3 ? argv[1] : "";
  if (verb != "check" && verb != "write") {
    std::fputs("usage: generate-reference check|write SOURCE_FOLDER\n", stderr);
    return 64;
  }
  int status = 0;
  for (const auto& page : watchdog::reference::pages) {
    const auto refreshed = watchdog::reference::refresh(page, argv[2], verb == "write");
    if (refreshed) continue;
    std::fprintf(stderr, "%s\n", refreshed.error().message.c_str());
    status = 1;
  }
  return status;
}
