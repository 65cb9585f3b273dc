#pragma once

#include "base/text.h"
#include "core/inventory.h"

namespace watchdog {

// v1alpha2 has the same messages as v1, under another name.
inline std::string cri_method(CriApi api, std::string_view method) {
  return cat("/runtime.", api == CriApi::v1alpha2 ? "v1alpha2" : "v1", ".RuntimeService/", method);
}

}  // namespace watchdog
