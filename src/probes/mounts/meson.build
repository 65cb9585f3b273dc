sources += files(
  'handlers.cpp',
  'holders.cpp',
  'liveness.cpp',
  'occupants.cpp',
  'prober.cpp',
  'surveyor.cpp',
  'tables.cpp',
  'unmount.cpp',
  'visitor.cpp',
)
