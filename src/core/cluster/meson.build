core_sources += files(
  'causes.cpp',
  'conditions.cpp',
  'events.cpp',
  'flapping_check.cpp',
  'inspector.cpp',
  'kubelet_check.cpp',
  'link.cpp',
  'module.cpp',
  'pleg_check.cpp',
  'pods_check.cpp',
  'recollection.cpp',
  'stuck_pod.cpp',
)
