sources += files(
  'command_line.cpp',
  'ini.cpp',
  'listen_address.cpp',
  'load.cpp',
  'schema.cpp',
  'show.cpp',
  'suggest.cpp',
  'time_span.cpp',
  'values.cpp',
)
