#include "kubelet/yaml.h"

#include <yaml.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace watchdog {
namespace {

constexpr int max_depth = 64;
constexpr std::size_t max_keys = 2048;
constexpr std::size_t max_expanded_bytes = std::size_t{8} * 1024 * 1024;

std::string text_of(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

bool is_one_of(std::string_view text, std::string_view words) {
  const auto list = split(words);
  return std::ranges::find(list, text) != list.end();
}

Json resolve_plain_scalar(const std::string& text) {
  if (text.empty() || is_one_of(text, "~ null Null NULL")) return {};
  if (is_one_of(text, "true True TRUE yes Yes YES y Y on On ON")) return true;
  if (is_one_of(text, "false False FALSE no No NO n N off Off OFF")) return false;
  if (text.find_first_of("0123456789+-.") != 0) return text;

  std::string digits = text.substr(text[0] == '+' ? 1 : 0);
  std::erase(digits, '_');
  const bool hexadecimal = digits.starts_with("0x");
  const int base = hexadecimal ? 16 : digits.starts_with('0') ? 8 : 10;
  if (const auto integer = parse_integer(digits.substr(hexadecimal ? 2 : 0), base)) return *integer;
  if (digits.find_first_not_of("0123456789+-.eE") != std::string::npos) return text;
  double real = 0;
  const char* const end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, real);
  return parsed.ec == std::errc{} && parsed.ptr == end ? Json(real) : Json(text);
}

int depth_of(const Json& value) {
  int deepest = 0;
  for (const Json& item : value.items()) deepest = std::max(deepest, depth_of(item) + 1);
  return deepest;
}

// Builds values from libyaml's events, and charges each one, so that aliases cannot multiply without bound.
class Reader {
 public:
  Reader(std::string_view text, YamlLines& lines) : text_(text), lines_(lines) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  Result<Json> read_document() {
    do {
      if (const auto moved = next(); !moved) return moved.error();
    } while (event_.type == YAML_STREAM_START_EVENT || event_.type == YAML_DOCUMENT_START_EVENT);
    if (event_.type == YAML_STREAM_END_EVENT) return Json{};
    return read_value(0, "");
  }

 private:
  struct Anchored {
    Json value;
    std::size_t cost = 0;
    int depth = 0;
  };

  Result<Done> next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return Done{};
    std::size_t line = parser_.problem_mark.line;
    if (parser_.error == YAML_READER_ERROR) {
      line = static_cast<std::size_t>(std::ranges::count(text_.substr(0, parser_.problem_offset), '\n'));
    }
    std::string cause = parser_.problem == nullptr ? "out of memory" : parser_.problem;
    if (parser_.context != nullptr) {
      cause += cat(" ", parser_.context, " that starts on line ", parser_.context_mark.line + 1);
    }
    if (contains(cause, "cannot start any token") && contains(text_, "\t"))
      cause += "; YAML indents with spaces, not tabs";
    return invalid(cat("line ", line + 1, ": ", cause));
  }

  Error refuse(std::string_view cause, ErrorKind kind = ErrorKind::invalid) const {
    return {kind, cat("line ", event_.start_mark.line + 1, ": ", cause)};
  }
  Error too_deep() const { return refuse(cat("it is nested more than ", max_depth, " levels deep")); }

  Result<Done> charge(std::size_t cost) {
    spent_ += cost;
    if (spent_ <= max_expanded_bytes) return Done{};
    return refuse(anchors_.empty() ? "it holds too many values" : "its aliases expand to too many values",
                  ErrorKind::too_large);
  }

  // Each of these starts on the value's first event, and ends on its last.
  Result<Json> read_value(int depth, const std::string& path) {
    if (depth > max_depth) return too_deep();
    if (event_.type == YAML_ALIAS_EVENT) return read_alias(depth);
    const std::size_t spent_before = spent_;
    const bool scalar = event_.type == YAML_SCALAR_EVENT;
    const bool sequence = event_.type == YAML_SEQUENCE_START_EVENT;
    const std::string anchor = text_of(scalar     ? event_.data.scalar.anchor
                                       : sequence ? event_.data.sequence_start.anchor
                                                  : event_.data.mapping_start.anchor);
    if (const auto paid = charge(sizeof(Json) + (scalar ? event_.data.scalar.length : 0)); !paid)
      return paid.error();
    Result<Json> value = scalar ? read_scalar() : sequence ? read_sequence(depth) : read_mapping(depth, path);
    if (value && !anchor.empty()) {
      const std::size_t cost = spent_ - spent_before;
      if (const auto paid = charge(cost); !paid) return paid.error();
      anchors_[anchor] = {*value, cost, depth_of(*value)};
    }
    return value;
  }

  Result<Json> read_alias(int depth) {
    const std::string name = text_of(event_.data.alias.anchor);
    const auto found = anchors_.find(name);
    if (found == anchors_.end()) return refuse(cat("the alias *", name, " has no anchor before it"));
    if (depth + found->second.depth > max_depth) return too_deep();
    if (const auto paid = charge(found->second.cost); !paid) return paid.error();
    return found->second.value;
  }

  Result<Json> read_scalar() const {
    const auto& scalar = event_.data.scalar;
    const std::string text(reinterpret_cast<const char*>(scalar.value), scalar.length);
    const bool plain = scalar.style == YAML_PLAIN_SCALAR_STYLE && text_of(scalar.tag) != YAML_STR_TAG;
    return plain ? resolve_plain_scalar(text) : Json(text);
  }

  Result<Json> read_sequence(int depth) {
    Json sequence = Json::array();
    while (true) {
      if (const auto moved = next(); !moved) return moved.error();
      if (event_.type == YAML_SEQUENCE_END_EVENT) return sequence;
      Result<Json> item = read_value(depth + 1, "-");
      if (!item) return item;
      sequence.push(std::move(*item));
    }
  }

  Result<Json> read_mapping(int depth, const std::string& path) {
    Json mapping = Json::object();
    while (true) {
      if (const auto moved = next(); !moved) return moved.error();
      if (event_.type == YAML_MAPPING_END_EVENT) return mapping;
      if (mapping.keys().size() >= max_keys) return refuse("a map has too many keys", ErrorKind::too_large);
      const std::size_t line = event_.start_mark.line + 1;
      Result<Json> key = read_value(depth + 1, "-");
      if (!key) return key;
      if (!key->items().empty()) return refuse("a key must be a word, not a list or a map");
      const std::string name = key->type() == Json::Type::string ? key->text() : key->dump();
      const std::string inner_path = depth == 0 ? name : depth == 1 ? cat(shorten(path, 256), "/", name) : "";
      if (depth < 2) lines_[inner_path] = line;

      if (const auto moved = next(); !moved) return moved.error();
      Result<Json> value = read_value(depth + 1, inner_path);
      if (!value) return value;
      if (name != "<<") {
        mapping.set(name, std::move(*value));
      } else if (!merge(*value, mapping)) {
        return refuse("the merge key << takes a map, or a list of maps");
      }
    }
  }

  // Like Go's YAML library, a merge overrides the keys before it. Of a list of maps, the first wins.
  static bool merge(const Json& source, Json& mapping) {
    if (source.type() == Json::Type::array) {
      return std::all_of(source.items().rbegin(), source.items().rend(),
                         [&mapping](const Json& item) { return merge(item, mapping); });
    }
    if (source.type() != Json::Type::object || mapping.keys().size() > max_keys) return false;
    for (std::size_t i = 0; i < source.keys().size(); ++i) mapping.set(source.keys()[i], source.items()[i]);
    return true;
  }

  std::string_view text_;
  YamlLines& lines_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::map<std::string, Anchored> anchors_;
  std::size_t spent_ = 0;
};

}  // namespace

Result<Json> parse_yaml(std::string_view text, YamlLines& lines) {
  if (text.empty()) return Json{};
  Result<Json> value = Reader(text, lines).read_document();
  // JSON allows a little that YAML 1.1 does not, such as escaped surrogate pairs.
  if (!value && contains(value.error().message, "escape")) {
    if (Result<Json> json = Json::parse(text)) return json;
  }
  return value;
}

Result<Json> parse_yaml(std::string_view text) {
  YamlLines lines;
  return parse_yaml(text, lines);
}

}  // namespace watchdog
