core_sources += files(
  'busy_mounts.cpp',
  'findings.cpp',
  'host_mounts.cpp',
  'hung_mounts.cpp',
  'leaks.cpp',
  'module.cpp',
  'mount_table.cpp',
  'pod_directory.cpp',
  'table_growth.cpp',
  'watch.cpp',
)
