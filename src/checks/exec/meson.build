pure_sources += files(
  'bad_versions.cpp',
  'canary.cpp',
  'canary_check.cpp',
  'check.cpp',
  'error_rate_check.cpp',
  'log_line.cpp',
  'restart.cpp',
  'target.cpp',
  'version_check.cpp',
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
  'probes/versions.cpp',
)
protos += files('probes/task_state.proto')
install_data('probes/known-bad-versions.conf', install_dir: get_option('datadir') / 'runtime-watchdog')
sources += configure_file(input: 'probes/built_in_versions.h.in', output: 'built_in_versions.h',
  configuration: {'LIST': import('fs').read('probes/known-bad-versions.conf')},
)
