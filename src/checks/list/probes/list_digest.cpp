#include "checks/list/probes/list_digest.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

namespace watchdog {
namespace {

using google::protobuf::internal::WireFormatLite;

struct Field {
  int number = 0;
  std::uint64_t value = 0;
  std::optional<std::string_view> bytes;
};

// False if the message is broken, or as soon as `visit` returns false.
template <class Visit>
bool visit_fields(std::string_view message, Visit visit) {
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const std::uint8_t*>(message.data()),
                                               static_cast<int>(message.size()));
  while (const std::uint32_t tag = input.ReadTag()) {
    Field field{.number = WireFormatLite::GetTagFieldNumber(tag)};
    const WireFormatLite::WireType type = WireFormatLite::GetTagWireType(tag);
    if (type == WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      int size = 0;
      if (!input.ReadVarintSizeAsInt(&size)) return false;
      field.bytes =
          message.substr(static_cast<std::size_t>(input.CurrentPosition()), static_cast<std::size_t>(size));
      if (!input.Skip(size)) return false;
    } else if (type == WireFormatLite::WIRETYPE_VARINT) {
      if (!input.ReadVarint64(&field.value)) return false;
    } else {
      if (!WireFormatLite::SkipField(&input, tag)) return false;
      continue;
    }
    if (!visit(field)) return false;
  }
  return input.ConsumedEntireMessage();
}

}  // namespace

std::optional<std::uint64_t> digest_of_cri_list(std::string_view list, int state_field) {
  std::uint64_t digest = 0;
  const bool whole = visit_fields(list, [&](const Field& entry) {
    if (entry.number != 1 || !entry.bytes) return true;
    std::string_view id;
    std::uint64_t state = 0;
    const bool readable = visit_fields(*entry.bytes, [&](const Field& field) {
      if (field.number == 1 && field.bytes) id = *field.bytes;
      if (field.number == state_field && !field.bytes) state = field.value;
      return true;
    });
    digest += digest_of(id, state);
    return readable;
  });
  return whole ? std::optional(digest) : std::nullopt;
}

}  // namespace watchdog
