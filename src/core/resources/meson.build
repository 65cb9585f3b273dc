core_sources += files(
  'amounts.cpp',
  'history.cpp',
  'module.cpp',
  'reservation_watch.cpp',
  'starvation.cpp',
  'starvation_watch.cpp',
  'limit_watch.cpp',
  'usage.cpp',
)
