#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

namespace watchdog {

// Added up over a list, it changes when an entry or its state does, in whatever order they come.
inline std::uint64_t digest_of(std::string_view id, std::uint64_t state) {
  return std::hash<std::string_view>{}(id) * (2 * state + 1);
}

// Of an encoded CRI list, whose entries have their id in field 1. It skips the labels and annotations, which
// are most of the bytes, so a list that has not changed is never parsed. Nothing if the encoding is broken.
std::optional<std::uint64_t> digest_of_cri_list(std::string_view list, int state_field);

}  // namespace watchdog
