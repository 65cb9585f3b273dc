pure_sources += files(
  'canary.cpp',
  'canary_check.cpp',
  'check.cpp',
  'error_rate_check.cpp',
  'log_line.cpp',
  'restart.cpp',
  'target.cpp',
)
sources += files(
  'probes/census.cpp',
  'probes/cpu_wait.cpp',
  'probes/cri_runner.cpp',
  'probes/docker_output.cpp',
  'probes/docker_runner.cpp',
  'probes/handlers.cpp',
  'probes/journal.cpp',
  'probes/runners.cpp',
  'probes/shim_watch.cpp',
)
protos += files('probes/task_state.proto')
