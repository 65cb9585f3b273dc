pure_sources += files(
  'check.cpp',
  'history.cpp',
  'limit_watch.cpp',
  'reservation_watch.cpp',
  'starvation.cpp',
  'usage.cpp',
)
sources += files(
  'probes/cgroups.cpp',
  'probes/disks.cpp',
  'probes/handlers.cpp',
  'probes/inotify.cpp',
  'probes/usage.cpp',
  'probes/waits.cpp',
)
