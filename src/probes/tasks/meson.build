sources += files(
  'bundles.cpp',
  'census.cpp',
  'command_lines.cpp',
  'cri_records.cpp',
  'culprits.cpp',
  'docker_records.cpp',
  'docker_waits.cpp',
  'handlers.cpp',
  'records.cpp',
  'shim_probe.cpp',
  'task_exits.cpp',
  'ttrpc.cpp',
)
protos += files('containerd_tasks.proto')
