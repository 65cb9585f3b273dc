#include <cstdint>

#include "fuzz.h"

// `run` compiles this once for each target, and defines TARGET as its function.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const watchdog::fuzz::Target target = watchdog::fuzz::TARGET();
  feed(target, {reinterpret_cast<const char*>(data), size});
  return 0;
}
