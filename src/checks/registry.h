#pragma once

#include "check_names.h"  // WATCHDOG_CHECKS, from the list in meson.build.
#include "engine/modules.h"

namespace watchdog {

class Handlers;

// Each check defines these two. The second runs in every worker, so it only registers.
#define WATCHDOG_DECLARE(name)                \
  void add_##name##_module(Modules& modules); \
  void add_##name##_handlers(Handlers& handlers);
WATCHDOG_CHECKS(WATCHDOG_DECLARE)
WATCHDOG_DECLARE(alerts)
WATCHDOG_DECLARE(kubernetes)
WATCHDOG_DECLARE(metrics)
#undef WATCHDOG_DECLARE

}  // namespace watchdog
