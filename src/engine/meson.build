pure_sources += files(
  'actions.cpp',
  'check.cpp',
  'engine.cpp',
  'finding.cpp',
  'keys.cpp',
  'node_view.cpp',
  'policy.cpp',
  'repairs.cpp',
)
