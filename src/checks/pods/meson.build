pure_sources += files('api_cache.cpp', 'causes.cpp', 'inspector.cpp', 'pod_wait.cpp', 'pods_check.cpp', 'stuck_pod.cpp')
sources += files(
  'probes/cluster_view.cpp',
  'probes/handlers.cpp',
  'probes/memory.cpp',
  'probes/pod_remains.cpp',
  'probes/pod_status.cpp',
)
