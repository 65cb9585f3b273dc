pure_sources += files(
  'check.cpp',
  'history.cpp',
  'limit_watch.cpp',
  'reservation_watch.cpp',
  'starvation.cpp',
  'usage.cpp',
)
sources += files(
  'probes/cgroup_limits.cpp',
  'probes/cgroups.cpp',
  'probes/consumers.cpp',
  'probes/counters.cpp',
  'probes/disks.cpp',
  'probes/handlers.cpp',
  'probes/history_file.cpp',
  'probes/inotify.cpp',
  'probes/usage.cpp',
  'probes/waits.cpp',
)
