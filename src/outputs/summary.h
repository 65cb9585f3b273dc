#pragma once

#include "base/json.h"

namespace watchdog {

// What `incidents --summary` prints, made from the JSON of `incidents`. Drills are left out.
Json summary_json(const Json& incidents);
std::string summary_text(const Json& summary);

}  // namespace watchdog
