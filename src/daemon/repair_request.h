#pragma once

#include "base/json.h"
#include "engine/engine.h"

namespace watchdog {

// Answers root's `repair` request, in two steps. With only "incident", the reply describes the held repair,
// and has a "token" that stands for that description. With the token and "user", that repair is allowed if
// the description still holds. Sending it again allows nothing more.
Result<Json> answer_repair(Engine& engine, const Json& request);

}  // namespace watchdog
