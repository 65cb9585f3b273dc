#pragma once

namespace watchdog {

// Comes before any other use of gRPC. Only the first call does anything.
void start_grpc();

}  // namespace watchdog
