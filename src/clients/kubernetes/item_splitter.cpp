#include "clients/kubernetes/item_splitter.h"

#include <algorithm>

#include "host/file.h"

namespace watchdog::kubernetes {
namespace {

// etcd takes objects of up to 1.5 MiB, and JSON is more verbose than what it stores.
constexpr std::size_t size_limit = 4 * mebibyte;
// It is most of a pod's metadata, and no check reads it.
constexpr std::string_view skipped_array = R"("managedFields":[)";

}  // namespace

bool ItemSplitter::feed(std::string_view bytes) {
  if (!std::ranges::all_of(bytes, [this](char letter) { return take(letter); })) return false;
  if (item_.size() + envelope_.size() + open_.size() > size_limit) fault_ = "an object is larger than 4 MiB";
  return fault_.empty();
}

bool ItemSplitter::take(char letter) {
  const bool starts_item =
      !in_string_ && letter == '{' && open_.size() == item_depth_ && (open_.empty() || open_.back() == '[');
  if (!in_string_ && (letter == '}' || letter == ']') && skipped_depth_ == open_.size())
    skipped_depth_.reset();
  if (starts_item || !item_.empty()) {
    if (!skipped_depth_) item_ += letter;
  } else if (letter != '\n') {
    envelope_ += letter;
  }

  if (in_string_) {
    in_string_ = escaped_ || letter != '"';
    escaped_ = !escaped_ && letter == '\\';
  } else if (letter == '"') {
    in_string_ = true;
  } else if (letter == '{' || letter == '[') {
    open_ += letter;
    if (!skipped_depth_ && item_.ends_with(skipped_array)) skipped_depth_ = open_.size();
  } else if ((letter == '}' || letter == ']') && !open_.empty()) {
    open_.pop_back();
    if (open_.size() == item_depth_ && !item_.empty()) return finish_item();
  }
  return true;
}

bool ItemSplitter::finish_item() {
  const auto item = Json::parse(item_);
  item_ = std::string();
  item_.shrink_to_fit();
  if (item_depth_ > 0) envelope_ += "null";
  if (!item) fault_ = item.error().message;
  return item && on_item_(*item);
}

Result<Json> ItemSplitter::envelope() const {
  if (!fault_.empty()) return Error{ErrorKind::invalid, fault_};
  return Json::parse(envelope_);
}

}  // namespace watchdog::kubernetes
