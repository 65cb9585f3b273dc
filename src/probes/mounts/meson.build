sources += files(
  'handlers.cpp',
  'holders.cpp',
  'liveness.cpp',
  'occupants.cpp',
  'prober.cpp',
  'scanner.cpp',
  'tables.cpp',
  'unmount.cpp',
  'visitor.cpp',
)
