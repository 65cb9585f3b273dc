sources += files('daemon_process.cpp', 'discover.cpp', 'docker_list.cpp', 'grpc_list.cpp', 'handlers.cpp',
  'list_digest.cpp', 'unit.cpp', 'unit_failures.cpp')
protos += files('containerd_daemon.proto')
