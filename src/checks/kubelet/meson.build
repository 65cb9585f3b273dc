pure_sources += files(
  'certificate_check.cpp',
  'kubelet_check.cpp',
  'lease_check.cpp',
  'module.cpp',
  'outage.cpp',
  'pleg_check.cpp',
  'ready_check.cpp',
  'unit_watch.cpp',
)
sources += files('probes/handlers.cpp', 'probes/healthz.cpp', 'probes/history.cpp', 'probes/lease.cpp', 'probes/pleg.cpp')
