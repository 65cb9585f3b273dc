#pragma once

#include <cstdint>
#include <string>

#include "engine/reasons.h"

namespace watchdog {

// The journal's MESSAGE_ID for a reason: the project's prefix and the FNV-1a hash of the name, so it is the
// same in every release.
inline std::string message_id(const Reason& reason) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : name_of(reason))
    hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  std::string id = "7c1e52a9d03b4f68";
  for (int shift = 60; shift >= 0; shift -= 4) id += "0123456789abcdef"[hash >> shift & 0xFU];
  return id;
}

}  // namespace watchdog
