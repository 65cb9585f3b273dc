#include "core/node_view.h"

#include <utility>

namespace watchdog {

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
