#include "cli/command.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "base/text.h"
#include "bundle/collect.h"
#include "bundle/requests.h"
#include "cli/queries.h"
#include "host/deadline.h"

namespace watchdog {
namespace bundle {
namespace {

constexpr Duration write_timeout = 10s;

std::string folder_name(WallTime time) {
  std::string stamp = format_utc(time);
  std::erase_if(stamp, [](char c) { return c == '-' || c == ':'; });
  return "runtime-watchdog-" + stamp;
}

void announce(const std::string& path, std::size_t size, const std::vector<std::string>& gaps, bool json) {
  if (json) {
    print(Json::object().set("path", path).set("bytes", size).set("missing", Json::array_of(gaps)).dump(2) +
          "\n");
    return;
  }
  print(cat("Wrote ", printable(path), " (", format_bytes(static_cast<std::int64_t>(size)), ").\n"));
  for (const std::string& gap : gaps) print(cat("It lacks ", printable(gap), "\n"));
  print("It names pods, containers, processes and mounts, so look through it before you share it.\n");
}

int run_bundle(const Arguments& arguments) {
  if (geteuid() != 0)
    return fail(exit_code::no_permission,
                "a bundle needs permission to read the whole node; run this as root");
  const WallTime now = wall_time_now();
  const std::string folder = folder_name(now);
  const std::string output = arguments.has("output") ? arguments.value("output") : folder + ".tar.gz";
  if (output == "-" && isatty(STDOUT_FILENO) != 0)
    return fail(exit_code::usage, "an archive is not for a terminal; redirect it");
  std::error_code failure;
  const std::string path = std::filesystem::absolute(output, failure);
  if (failure)
    return fail(exit_code::usage, cat("cannot write to \"", printable(output), "\": ", failure.message()));

  const Collection collection = collect(arguments.value("policy"), now);
  const Result<std::string> bytes = pack(folder, collection.parts, now);
  if (!bytes) return fail(exit_code::problem, bytes.error().message);
  if (output == "-") {
    print(*bytes);
    return std::ferror(stdout) != 0 ? fail(exit_code::problem, "cannot write to standard output")
                                    : exit_code::ok;
  }
  if (const Result<Done> written = run_job(WriteRequest{path, *bytes}, write_timeout); !written) {
    return fail(exit_code::problem, cat("cannot write the bundle: ", written.error().message));
  }
  announce(path, bytes->size(), collection.gaps, arguments.has("json"));
  return exit_code::ok;
}

}  // namespace
}  // namespace bundle

void add_bundle_command(Commands& commands) {
  commands.push_back(
      {.name = "bundle",
       .synopsis = "[-o FILE]",
       .summary = "Write one archive for a bug report.",
       .options = {{"output,o", "FILE", "write it here, not in the current folder; - is standard output"}},
       .run = bundle::run_bundle});
}

}  // namespace watchdog
