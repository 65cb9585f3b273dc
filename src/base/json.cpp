#include "base/json.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace watchdog {

// Receives the library's parse events.
class JsonBuilder {
 public:
  bool null() { return add(Json{}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) {
    return value > std::numeric_limits<std::int64_t>::max() ? add(static_cast<double>(value)) : add(value);
  }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) { return open(Json::array()); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(std::string& name) {
    open_.back().keys_.push_back(std::move(name));
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const std::exception& problem) {
    const std::string_view what = problem.what();
    const std::size_t line = what.find("line ");
    error = shorten(line == std::string_view::npos ? what : what.substr(line), 200);
    return false;
  }

  Json root;
  std::string error;
  ErrorKind error_kind = ErrorKind::invalid;

 private:
  // Copying and destroying a value recurse, so depth is bounded.
  static constexpr std::size_t max_depth = 100;
  // Two bytes of text can make a value of a hundred, so a limit on the text does not bound memory enough.
  static constexpr std::size_t max_values = 1'000'000;

  bool add(Json value) {
    if (++values_ > max_values) {
      error = cat("it has more than ", max_values, " values");
      error_kind = ErrorKind::too_large;
      return false;
    }
    if (open_.empty()) {
      root = std::move(value);
    } else {
      open_.back().items_.push_back(std::move(value));
    }
    return true;
  }
  bool open(Json value) {
    open_.push_back(std::move(value));
    if (open_.size() > max_depth) error = cat("values are nested more than ", max_depth, " deep");
    return error.empty();
  }
  bool close() {
    Json value = std::move(open_.back());
    open_.pop_back();
    return add(std::move(value));
  }

  std::vector<Json> open_;
  std::size_t values_ = 0;
};

namespace {

void write_scalar(std::string& out, const nlohmann::json& value) {
  out += value.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

void write_value(std::string& out, const Json& value, int indent, std::size_t depth) {
  switch (value.type()) {
    case Json::Type::null:
      out += "null";
      return;
    case Json::Type::boolean:
      out += value.boolean() ? "true" : "false";
      return;
    case Json::Type::integer:
      out += std::to_string(value.integer());
      return;
    case Json::Type::real:
      return write_scalar(out, value.real());
    case Json::Type::string:
      return write_scalar(out, value.text());
    case Json::Type::array:
    case Json::Type::object:
      break;
  }
  const bool object = value.type() == Json::Type::object;
  const auto new_line = [&](std::size_t level) {
    if (indent >= 0) out.append("\n").append(level * static_cast<std::size_t>(indent), ' ');
  };
  out += object ? '{' : '[';
  for (std::size_t index = 0; index < value.items().size(); ++index) {
    if (index > 0) out += ',';
    new_line(depth + 1);
    if (object) {
      write_scalar(out, value.keys()[index]);
      out += indent >= 0 ? ": " : ":";
    }
    write_value(out, value.items()[index], indent, depth + 1);
  }
  if (!value.items().empty()) new_line(depth);
  out += object ? '}' : ']';
}

}  // namespace

Json Json::object() {
  Json value;
  value.type_ = Type::object;
  return value;
}

Json Json::array() {
  Json value;
  value.type_ = Type::array;
  return value;
}

Result<Json> Json::parse(std::string_view text) {
  JsonBuilder builder;
  if (!nlohmann::json::sax_parse(text.begin(), text.end(), &builder)) {
    return Error{builder.error_kind, builder.error};
  }
  return std::move(builder.root);
}

std::string Json::dump(int indent) const {
  std::string out;
  write_value(out, *this, indent, 0);
  return out;
}

// From the back, so that the last of two equal keys wins, as it does in Go.
const Json& Json::operator[](std::string_view key) const {
  static const Json missing;
  for (std::size_t index = keys_.size(); index-- > 0;) {
    if (keys_[index] == key) return items_[index];
  }
  return missing;
}

Json& Json::set(std::string_view key, Json value) {
  if (type_ != Type::object) *this = object();
  for (std::size_t index = keys_.size(); index-- > 0;) {
    if (keys_[index] != key) continue;
    items_[index] = std::move(value);
    return *this;
  }
  keys_.emplace_back(key);
  items_.push_back(std::move(value));
  return *this;
}

Json& Json::set_unless_empty(std::string_view key, std::string_view value) {
  return value.empty() ? *this : set(key, value);
}

Json& Json::push(Json value) {
  if (type_ != Type::array) *this = array();
  items_.push_back(std::move(value));
  return *this;
}

}  // namespace watchdog
