program_sources += files(
  'bundle.cpp',
  'check.cpp',
  'clear_conditions.cpp',
  'main.cpp',
  'output.cpp',
  'policy_command.cpp',
  'queries.cpp',
  'reserve.cpp',
  'service_client.cpp',
  'service_commands.cpp',
)
