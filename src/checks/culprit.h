#pragma once

#include "checks/lock_waits.h"

namespace watchdog {

using Culprit = Attribution;

}  // namespace watchdog
