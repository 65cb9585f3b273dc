#pragma once

#include "base/json.h"
#include "cli/command.h"

namespace watchdog {

void add_check_command(Commands& commands);
// run, status, incidents, pause, resume and reload.
void add_service_commands(Commands& commands);

inline int exit_code_for(const Json& report) {
  const std::string& verdict = report["verdict"].text();
  return verdict == "healthy"     ? exit_code::ok
         : verdict == "unhealthy" ? exit_code::problem
                                  : exit_code::cannot_tell;
}

}  // namespace watchdog
