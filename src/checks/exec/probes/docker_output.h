#pragma once

#include <string>
#include <string_view>

namespace watchdog::exec {

// Reads the stream of a Docker exec: frames of one byte for the kind, three of zero, four for the length, and
// that much text. It takes them in pieces of any size, and keeps at most `output_limit` of the text.
class DockerOutput {
 public:
  // False from the first byte that cannot be part of a frame.
  bool feed(std::string_view bytes);

  const std::string& text() const { return text_; }
  bool is_valid() const { return valid_; }

 private:
  std::string header_;
  std::size_t left_in_frame_ = 0;
  std::string text_;
  bool valid_ = true;
};

}  // namespace watchdog::exec
