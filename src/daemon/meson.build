sources += files('repair_request.cpp', 'worker.cpp')
program_sources += files('control_socket.cpp', 'event_loop.cpp', 'log.cpp', 'runner.cpp', 'service.cpp', 'worker_pool.cpp')
cpp.has_header('spdlog/logger.h', required: true)
