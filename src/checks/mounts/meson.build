pure_sources += files(
  'busy_mounts.cpp',
  'check.cpp',
  'findings.cpp',
  'host_mounts.cpp',
  'hung_mounts.cpp',
  'mount_table.cpp',
  'pod_directory.cpp',
  'table_findings.cpp',
)
sources += files(
  'probes/holders.cpp',
  'probes/namespaces.cpp',
  'probes/scanner.cpp',
  'probes/statfs.cpp',
  'probes/unmount.cpp',
)
