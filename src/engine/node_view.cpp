#include "engine/node_view.h"

#include <utility>

namespace watchdog {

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

}  // namespace watchdog
