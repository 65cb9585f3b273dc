sources += files(
  'cgroup_limits.cpp',
  'cgroups.cpp',
  'consumers.cpp',
  'counters.cpp',
  'disks.cpp',
  'handlers.cpp',
  'history_file.cpp',
  'inotify.cpp',
  'usage.cpp',
  'waits.cpp',
)
