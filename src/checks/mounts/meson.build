pure_sources += files(
  'busy_mounts.cpp',
  'check.cpp',
  'findings.cpp',
  'host_mounts.cpp',
  'hung_mounts.cpp',
  'leaks.cpp',
  'mount_table.cpp',
  'pod_directory.cpp',
  'table_growth.cpp',
  'watch.cpp',
)
sources += files(
  'probes/handlers.cpp',
  'probes/holders.cpp',
  'probes/liveness.cpp',
  'probes/occupants.cpp',
  'probes/prober.cpp',
  'probes/scanner.cpp',
  'probes/tables.cpp',
  'probes/unmount.cpp',
  'probes/visitor.cpp',
)
