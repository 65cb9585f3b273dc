program_sources += files(
  'alert_test.cpp',
  'bundle.cpp',
  'check.cpp',
  'clear_conditions.cpp',
  'main.cpp',
  'pause.cpp',
  'policy_command.cpp',
  'queries.cpp',
  'reserve.cpp',
  'run.cpp',
  'status.cpp',
)
