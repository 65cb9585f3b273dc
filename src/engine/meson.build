pure_sources += files(
  'actions.cpp',
  'check.cpp',
  'engine.cpp',
  'inventory.cpp',
  'keys.cpp',
  'kubelet_runtime.cpp',
  'node_view.cpp',
  'policy.cpp',
  'repairs.cpp',
  'report.cpp',
  'state.cpp',
)
