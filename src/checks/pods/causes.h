#pragma once

#include <initializer_list>

#include "engine/check.h"
#include "engine/node_view.h"

// Finds, among what the other checks report, the cause of what the kubelet suffers from.
namespace watchdog::pods {

// Ends the cause of a finding that has outlived it.
inline constexpr std::string_view cause_is_over = " (that is over now)";

// A cause that no check reports has neither a subject nor a reason.
void attach(const Finding& cause, Finding& finding);

// Why the kubelet gets no list from its runtime.
const Finding* find_runtime_outage(const Context& context);
// What keeps this pod in particular from ending. A warning is a wait that its check still allows.
const Finding* find_pod_fault(const Context& context, std::string_view pod_uid,
                              Severity severity = Severity::critical);
// The first critical finding with one of these reasons, which are in order of preference.
const Finding* find_critical(const Context& context, std::initializer_list<Reason> reasons);

}  // namespace watchdog::pods
