sources += files('worker.cpp')
program_sources += files(
  'buffered_socket.cpp',
  'control_socket.cpp',
  'datagram.cpp',
  'event_loop.cpp',
  'log.cpp',
  'runner.cpp',
  'service.cpp',
  'worker_pool.cpp',
)
cpp.has_header('spdlog/logger.h', required: true)
