#pragma once

#include "base/json.h"
#include "core/policy.h"

// A bundle is safe first by what it never reads. These take care of what our own records may quote.
namespace watchdog::bundle {

inline constexpr std::string_view withheld = "[withheld]";

// Whether records of this reason, or of this check, quote a command or its output.
bool quotes_commands(std::string_view reason_or_check);

// Withholds what looks like a credential: PEM blocks, JSON web tokens, passwords in URLs, and the value after
// a name such as password= or token:.
std::string redact(std::string_view text);

// The same for each string, and withholds all free text in records that quote commands.
Json redact_json(const Json& value);

// Cuts a complaint about the policy after its "FILE:LINE: ", since the rest quotes that line.
std::string without_policy_text(std::string_view message);

// Keeps only the program of each Command=.
Policy without_arguments(Policy policy);

}  // namespace watchdog::bundle
