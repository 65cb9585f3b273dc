#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace watchdog {

// A JSON value that is cheap to include; the parser library stays behind json.cpp. Reading never throws: a
// missing member is null, and a value of another type reads as empty, zero or false.
class Json {
 public:
  enum class Type { null, boolean, integer, real, string, array, object };

  Json() = default;
  template <std::same_as<bool> Bool>
  Json(Bool value) : type_(Type::boolean), integer_(value ? 1 : 0) {}
  template <std::integral Number>
  requires(!std::same_as<Number, bool>) Json(Number value)
      : type_(Type::integer), integer_(static_cast<std::int64_t>(value)) {}
  Json(double value) : type_(Type::real), real_(value) {}
  Json(std::string value) : type_(Type::string), text_(std::move(value)) {}
  Json(std::string_view value) : Json(std::string(value)) {}
  Json(const char* value) : Json(std::string(value)) {}

  static Json object();
  static Json array();
  template <class Values>
  static Json array_of(const Values& values) {
    Json made = array();
    for (const auto& value : values) made.push(value);
    return made;
  }
  static Result<Json> parse(std::string_view text);  // Errors give the line and the cause.

  // Invalid UTF-8 becomes U+FFFD. A negative indent gives one line.
  std::string dump(int indent = -1) const;

  Type type() const { return type_; }
  bool is_null() const { return type_ == Type::null; }
  bool boolean() const { return type_ == Type::boolean && integer_ != 0; }
  std::int64_t integer() const { return type_ == Type::integer ? integer_ : 0; }
  double real() const { return type_ == Type::real ? real_ : static_cast<double>(integer()); }
  const std::string& text() const { return text_; }

  // An array's elements or an object's values; an object's keys are in the same order.
  const std::vector<Json>& items() const { return items_; }
  const std::vector<std::string>& keys() const { return keys_; }
  const Json& operator[](std::string_view key) const;

  Json& set(std::string_view key, Json value);
  Json& set_unless_empty(std::string_view key, std::string_view value);
  Json& push(Json value);

 private:
  friend class JsonBuilder;

  Type type_ = Type::null;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::vector<std::string> keys_;
  std::vector<Json> items_;
};

}  // namespace watchdog
