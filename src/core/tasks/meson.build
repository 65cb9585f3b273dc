core_sources += files(
  'cni_watch.cpp',
  'ghost_findings.cpp',
  'ghost_watch.cpp',
  'module.cpp',
  'shim_findings.cpp',
  'shim_sweep.cpp',
  'wedges.cpp',
  'workload.cpp',
)
