core_sources += files(
  'actions.cpp',
  'budgets.cpp',
  'check.cpp',
  'engine.cpp',
  'inventory.cpp',
  'keys.cpp',
  'kubelet_runtime.cpp',
  'modules.cpp',
  'node_view.cpp',
  'policy.cpp',
  'reasons.cpp',
  'repairs.cpp',
  'report.cpp',
  'state.cpp',
)

subdir('response')
subdir('daemon')
subdir('tasks')
subdir('exec')
subdir('mounts')
subdir('cluster')
subdir('resources')
subdir('metrics')
