#include "engine/kubelet_runtime.h"

#include <algorithm>

#include "base/path.h"

namespace watchdog {
namespace {

bool is_named_by(const Kubelet& kubelet, const Runtime& runtime) {
  const std::string& socket = kubelet.settings.runtime_socket;
  return !socket.empty() && without_var(socket) == without_var(runtime.endpoint.socket);
}

bool may_serve_cri(const Runtime& runtime) {
  return runtime.endpoint.kind != RuntimeKind::docker && runtime.endpoint.cri != CriApi::none;
}

}  // namespace

const Runtime* kubelet_runtime(const NodeView& node) {
  if (!node.kubelet) return nullptr;
  const Runtime* likely = nullptr;
  for (const Runtime& runtime : node.runtimes) {
    if (is_named_by(*node.kubelet, runtime)) return &runtime;
    if (!may_serve_cri(runtime)) continue;
    if (likely == nullptr || likely->inventory.sandboxes.size() < runtime.inventory.sandboxes.size()) {
      likely = &runtime;
    }
  }
  return likely;
}

bool serves_kubelet(const NodeView& node, std::string_view runtime) {
  const Runtime* layer = kubelet_runtime(node);
  if (layer == nullptr || runtime.empty()) return true;
  for (std::size_t depth = 0; layer != nullptr && depth < node.runtimes.size(); ++depth) {
    if (layer->name == runtime) return true;
    layer = node.find_runtime(layer->depends_on);
  }
  return false;
}

bool must_serve_cri(const NodeView& node, const Runtime& runtime) {
  if (runtime.endpoint.kind == RuntimeKind::crio || runtime.endpoint.kind == RuntimeKind::cri_dockerd)
    return true;
  if (!node.kubelet) return false;
  if (!node.kubelet->settings.runtime_socket.empty()) return is_named_by(*node.kubelet, runtime);
  // A kubelet that names no socket and keeps running talks to Docker itself. One with no CRI exits at once.
  return node.kubelet->process.pid == 0 && std::ranges::none_of(node.runtimes, may_serve_cri) &&
         runtime.endpoint.socket == "/run/containerd/containerd.sock";
}

}  // namespace watchdog
