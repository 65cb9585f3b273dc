sources += files(
  'census.cpp',
  'cpu_wait.cpp',
  'cri_runner.cpp',
  'docker_output.cpp',
  'docker_runner.cpp',
  'handlers.cpp',
  'journal.cpp',
  'runners.cpp',
  'shim_watch.cpp',
  'versions.cpp',
)
protos += files('task_state.proto')

install_data('known-bad-versions.conf', install_dir: get_option('datadir') / 'runtime-watchdog')
sources += configure_file(input: 'built_in_versions.h.in', output: 'built_in_versions.h',
  configuration: {'LIST': import('fs').read('known-bad-versions.conf')},
)
