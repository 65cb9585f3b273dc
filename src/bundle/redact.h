#pragma once

#include "base/json.h"
#include "base/redact.h"

// A bundle is safe first by what it never reads. These take care of what our own records may quote.
namespace watchdog::bundle {

// Whether records of this reason, or of this check, may quote a command or its output, as those that an
// earlier version saved do.
bool quotes_commands(std::string_view reason_or_check);

// Calls redact() on each string, and withholds all free text in records that quote commands.
Json redact_json(const Json& value);

// Cuts a complaint about the policy after its "FILE:LINE: ", since the rest quotes that line, and the
// failure of an alert before what its command printed.
std::string without_quotes(std::string_view message);

}  // namespace watchdog::bundle
