program_sources += files(
  'check.cpp',
  'main.cpp',
  'output.cpp',
  'queries.cpp',
  'service_client.cpp',
  'service_commands.cpp',
)
