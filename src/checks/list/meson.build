pure_sources += files(
  'check.cpp',
  'discovery.cpp',
  'findings.cpp',
  'list_watch.cpp',
  'progress.cpp',
  'restart.cpp',
  'unit.cpp',
)
sources += files(
  'probes/activity.cpp',
  'probes/daemon_process.cpp',
  'probes/discover.cpp',
  'probes/docker_list.cpp',
  'probes/grpc_list.cpp',
  'probes/handlers.cpp',
  'probes/last_words.cpp',
  'probes/unit.cpp',
)
protos += files('probes/containerd_daemon.proto')

pure_sources += files('versions.cpp')
sources += files('probes/versions.cpp')
install_data('probes/known-bad-versions.conf', install_dir: get_option('datadir') / 'runtime-watchdog')
configure_file(input: 'probes/built_in_versions.inc.in', output: 'built_in_versions.inc',
  configuration: {'LIST': import('fs').read('probes/known-bad-versions.conf')},
)
