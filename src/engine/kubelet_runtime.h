#pragma once

#include "engine/node_view.h"

// Which of the node's runtimes the kubelet uses.
namespace watchdog {

// The one that it names, or else the likeliest. Null if none that was found can be the kubelet's.
const Runtime* kubelet_runtime(const NodeView& node);
// Whether that runtime is the kubelet's, or lies under it. True when in doubt.
bool serves_kubelet(const NodeView& node, std::string_view runtime);
// Whether it is a fault for this runtime to serve no CRI. False when in doubt.
bool must_serve_cri(const NodeView& node, const Runtime& runtime);

}  // namespace watchdog
