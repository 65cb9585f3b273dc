#include "checks/exec/probes/docker_output.h"

#include "checks/exec/probes/runners.h"

namespace watchdog::exec {
namespace {

constexpr std::size_t header_size = 8;
constexpr std::size_t length_offset = 4;
constexpr unsigned char last_kind = 3;  // stdin, stdout, stderr, and the daemon's own errors

}  // namespace

bool DockerOutput::feed(std::string_view bytes) {
  while (valid_ && !bytes.empty()) {
    if (left_in_frame_ > 0) {
      const std::string_view piece = bytes.substr(0, left_in_frame_);
      text_ += piece.substr(0, output_limit - text_.size());
      left_in_frame_ -= piece.size();
      bytes.remove_prefix(piece.size());
      continue;
    }
    const auto byte = static_cast<unsigned char>(bytes[0]);
    valid_ = header_.size() >= length_offset || byte <= (header_.empty() ? last_kind : 0);
    header_ += bytes[0];
    bytes.remove_prefix(1);
    if (header_.size() < header_size) continue;
    for (const char digit : header_.substr(length_offset)) {
      left_in_frame_ = left_in_frame_ * 256 + static_cast<unsigned char>(digit);
    }
    header_.clear();
  }
  return valid_;
}

}  // namespace watchdog::exec
