#pragma once

#include <sys/utsname.h>

#include "base/text.h"

namespace watchdog {

// In lower case, as the kubelet names its node.
inline std::string host_name() {
  utsname names{};
  return uname(&names) == 0 ? lower_case(trim(names.nodename)) : "";
}

}  // namespace watchdog
