#include "engine/inventory.h"

namespace watchdog {

std::string_view name_of(RuntimeKind kind) {
  constexpr std::array names{"containerd", "docker", "crio", "cri-dockerd"};
  return names.at(static_cast<std::size_t>(kind));
}

bool is_container_id(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace watchdog
