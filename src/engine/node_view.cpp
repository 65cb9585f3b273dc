#include "engine/node_view.h"

#include <algorithm>
#include <utility>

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

bool Runtime::owns_namespace(std::string_view containerd_namespace) const {
  const std::string own = task_namespace.empty() ? "moby" : task_namespace;
  return endpoint.kind == RuntimeKind::docker &&
         (containerd_namespace == own || containerd_namespace.starts_with(own + '-'));
}

const Runtime* NodeView::find_runtime(std::string_view name) const {
  for (const Runtime& runtime : runtimes) {
    if (runtime.name == name) return &runtime;
  }
  return nullptr;
}

Runtime* NodeView::find_runtime(std::string_view name) {
  return const_cast<Runtime*>(std::as_const(*this).find_runtime(name));
}

std::string_view name_of(RuntimeKind kind) {
  constexpr std::array names{"containerd", "docker", "crio", "cri-dockerd"};
  return names.at(static_cast<std::size_t>(kind));
}

bool is_container_id(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace watchdog
