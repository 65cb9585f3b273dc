pure_sources += files(
  'check.cpp',
  'crash_counter.cpp',
  'discovery.cpp',
  'list_diagnosis.cpp',
  'list_watch.cpp',
  'restart.cpp',
  'restart_gaps.cpp',
  'unit.cpp',
)
sources += files(
  'probes/daemon_process.cpp',
  'probes/discover.cpp',
  'probes/docker_list.cpp',
  'probes/grpc_list.cpp',
  'probes/handlers.cpp',
  'probes/list_digest.cpp',
  'probes/unit.cpp',
  'probes/unit_failures.cpp',
)
protos += files('probes/containerd_daemon.proto')
