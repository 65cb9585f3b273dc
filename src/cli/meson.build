program_sources += files(
  'check.cpp',
  'clear_conditions.cpp',
  'main.cpp',
  'output.cpp',
  'policy_command.cpp',
  'queries.cpp',
  'service_client.cpp',
  'service_commands.cpp',
)
