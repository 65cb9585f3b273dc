core_sources += files(
  'crash_counter.cpp',
  'discovery.cpp',
  'list_diagnosis.cpp',
  'list_watch.cpp',
  'module.cpp',
  'restart_gaps.cpp',
  'restart_offer.cpp',
  'unit.cpp',
)
