pure_sources += files(
  'canary.cpp',
  'check.cpp',
  'error_rate_check.cpp',
  'leftovers.cpp',
  'log_line.cpp',
  'target.cpp',
  'validation.cpp',
)
sources += files(
  'probes/containerd_runner.cpp',
  'probes/cpu_wait.cpp',
  'probes/cri_runner.cpp',
  'probes/docker_runner.cpp',
  'probes/handlers.cpp',
  'probes/leftovers.cpp',
  'probes/processes.cpp',
)
