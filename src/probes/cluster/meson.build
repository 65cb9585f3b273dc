sources += files(
  'cluster_view.cpp',
  'handlers.cpp',
  'kubelet.cpp',
  'memory.cpp',
  'node_api.cpp',
  'pod_remains.cpp',
  'pod_status.cpp',
)
