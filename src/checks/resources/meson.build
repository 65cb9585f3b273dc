pure_sources += files(
  'check.cpp',
  'history.cpp',
  'holder_search.cpp',
  'limit_watch.cpp',
  'reservation_watch.cpp',
  'starvation.cpp',
  'usage.cpp',
)
sources += files(
  'probes/cgroups.cpp',
  'probes/disks.cpp',
  'probes/handlers.cpp',
  'probes/holders.cpp',
  'probes/inotify.cpp',
  'probes/large_files.cpp',
  'probes/usage.cpp',
  'probes/waits.cpp',
)
