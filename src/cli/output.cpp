#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/text.h"
#include "cli/command.h"

namespace watchdog {

void print(std::string_view text) {
  (void)std::fwrite(text.data(), 1, text.size(), stdout);
}

int fail(int code, std::string_view message) {
  (void)std::fflush(stdout);
  for (const std::string_view line : split(message, "\n")) {
    (void)std::fputs(cat("runtime-watchdog: ", printable(line), "\n").c_str(), stderr);
  }
  return code;
}

bool use_colour() {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) == 1 && (no_colour == nullptr || *no_colour == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace watchdog
