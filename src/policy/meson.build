sources += files(
  'command_line.cpp',
  'draft.cpp',
  'files.cpp',
  'ini.cpp',
  'load.cpp',
  'numbers.cpp',
  'schema.cpp',
  'show.cpp',
  'steps.cpp',
  'suggest.cpp',
  'time_span.cpp',
  'values.cpp',
)
