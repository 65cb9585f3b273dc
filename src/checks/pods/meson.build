pure_sources += files(
  'api_cache.cpp',
  'causes.cpp',
  'check.cpp',
  'conditions.cpp',
  'events.cpp',
  'flapping_check.cpp',
  'inspector.cpp',
  'kubelet_check.cpp',
  'pleg_check.cpp',
  'pod_wait.cpp',
  'pods_check.cpp',
  'recollection.cpp',
  'stuck_pod.cpp',
)
sources += files(
  'probes/cluster_view.cpp',
  'probes/handlers.cpp',
  'probes/kubelet.cpp',
  'probes/memory.cpp',
  'probes/node_api.cpp',
  'probes/pod_remains.cpp',
  'probes/pod_status.cpp',
)
