#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/fields.h"
#include "base/result.h"

// The encoding between the supervisor and its workers. Both ends are the same binary, so it has no version,
// and it is never stored. It takes numbers, enums, durations, times, strings, optionals, pairs, vectors,
// sets, maps, and plain structs of those.
namespace watchdog::wire {

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T> || requires {
  typename T::period;
};
template <class T>
concept Optional = std::is_same_v<T, std::optional<typename T::value_type>>;
template <class T>
concept Collection = requires(T value) {
  value.begin();
};
template <class T>
concept Map = requires {
  typename T::mapped_type;
};
// An entry of a table that both ends have, such as a Reason.
template <class T>
concept Named = requires {
  T::named("");
};
template <class T>
concept Pair = requires {
  typename T::first_type;
};

template <class T>
void write(std::string& out, const T& value) {
  if constexpr (Scalar<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (Optional<T>) {
    write(out, value.has_value());
    if (value) write(out, *value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    write(out, static_cast<std::uint32_t>(value.size()));
    out += value;
  } else if constexpr (Collection<T>) {
    write(out, static_cast<std::uint32_t>(value.size()));
    for (const auto& item : value) write(out, item);
  } else if constexpr (Named<T>) {
    write(out, std::string(value.name));
  } else if constexpr (Pair<T>) {
    write(out, value.first);
    write(out, value.second);
  } else {
    fields::visit(value, [&out](const auto&... field) { (write(out, field), ...); });
  }
}

template <class T>
bool read(std::string_view& in, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    std::uint8_t byte = 0;
    if (!read(in, byte)) return false;
    value = byte != 0;
    return true;
  } else if constexpr (Scalar<T>) {
    if (in.size() < sizeof value) return false;
    std::memcpy(static_cast<void*>(&value), in.data(), sizeof value);
    in.remove_prefix(sizeof value);
    return true;
  } else if constexpr (Optional<T>) {
    bool present = false;
    return read(in, present) && (!present || read(in, value.emplace()));
  } else if constexpr (Collection<T>) {
    std::uint32_t size = 0;
    if (!read(in, size) || size > in.size()) return false;
    value.clear();
    if constexpr (std::is_same_v<T, std::string>) {
      value = in.substr(0, size);
      in.remove_prefix(size);
    } else {
      for (; size > 0; --size) {
        if constexpr (Map<T>) {
          typename T::key_type key{};
          if (!read(in, key) || !read(in, value[key])) return false;
        } else {
          typename T::value_type item{};
          if (!read(in, item)) return false;
          value.insert(value.end(), std::move(item));
        }
      }
    }
    return true;
  } else if constexpr (Named<T>) {
    std::string name;
    if (!read(in, name)) return false;
    value = T::named(name).value_or(T{});
    return true;
  } else if constexpr (Pair<T>) {
    return read(in, value.first) && read(in, value.second);
  } else {
    bool whole = true;
    fields::visit(value, [&](auto&... field) { whole = (read(in, field) && ...); });
    return whole;
  }
}

template <class T>
std::string encode(const T& value) {
  std::string out;
  write(out, value);
  return out;
}

template <class T>
Result<T> decode(std::string_view in) {
  T value{};
  if (!read(in, value) || !in.empty()) return Error{ErrorKind::local, "a message between workers is damaged"};
  return value;
}

template <class T>
Result<T> decode_result(const Result<std::string>& bytes) {
  if (!bytes) return bytes.error();
  return decode<T>(*bytes);
}

}  // namespace watchdog::wire
