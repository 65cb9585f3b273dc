#pragma once

#include "base/json.h"
#include "base/text.h"
#include "cri.pb.h"
#include "engine/inventory.h"

namespace watchdog {

// v1alpha2 has the same messages as v1, under another name.
inline std::string cri_method(CriApi api, std::string_view method) {
  return cat("/runtime.", api == CriApi::v1alpha2 ? "v1alpha2" : "v1", ".RuntimeService/", method);
}

// Why the runtime says that NetworkReady is false; empty if it does not.
inline std::string network_problem_in(const cri::StatusResponse& response) {
  for (const auto& condition : response.status().conditions()) {
    if (condition.type() != "NetworkReady" || condition.status()) continue;
    const std::string& text = condition.message().empty() ? condition.reason() : condition.message();
    return text.empty() ? "NetworkReady=false" : shorten(text, 500);
  }
  return "";
}

// The container's init, from a verbose status; 0 if the runtime does not tell.
inline int init_pid_in(const cri::ContainerStatusResponse& response) {
  for (const cri::Pair& entry : response.info()) {
    if (entry.key() == "info")
      return static_cast<int>(Json::parse(entry.value()).value_or({})["pid"].integer());
  }
  return 0;
}

}  // namespace watchdog
