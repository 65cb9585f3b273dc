#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/json.h"

namespace watchdog::kubernetes {

// Cuts a stream of JSON into objects as it arrives, so that only one of them is in memory at a time.
// Their `managedFields` come out empty.
class ItemSplitter {
 public:
  enum class Stream {
    watch,  // One object after another.
    list,   // One object; its items are the objects in its arrays.
  };

  // `on_item` returns whether to go on.
  ItemSplitter(Stream stream, std::function<bool(const Json&)> on_item)
      : item_depth_(stream == Stream::list ? 2 : 0), on_item_(std::move(on_item)) {}

  // Returns whether to go on.
  bool feed(std::string_view bytes);

  // What made feed() give up, if the stream was at fault.
  const std::string& fault() const { return fault_; }
  // What surrounded the items of a list, with null in place of each.
  Result<Json> envelope() const;

 private:
  bool take(char letter);
  bool finish_item();

  std::size_t item_depth_;
  std::function<bool(const Json&)> on_item_;
  std::string open_;                          // The brackets that are not closed yet.
  std::optional<std::size_t> skipped_depth_;  // Of the array whose content is being dropped.
  bool in_string_ = false;
  bool escaped_ = false;
  std::string item_;
  std::string envelope_;
  std::string fault_;
};

}  // namespace watchdog::kubernetes
