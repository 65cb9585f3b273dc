#include <csignal>
#include <cstdint>

#include "fuzz.h"

// `run` sets a limit on CPU time. libFuzzer itself counts only the clock, but ends cleanly on SIGUSR1.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });
  return 0;
}

// `run` compiles this once for each target, and defines TARGET as its function.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const watchdog::fuzz::Target target = watchdog::fuzz::TARGET();
  feed(target, {reinterpret_cast<const char*>(data), size});
  return 0;
}
