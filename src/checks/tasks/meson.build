pure_sources += files(
  'check.cpp',
  'cni_watch.cpp',
  'ghost_findings.cpp',
  'ghost_watch.cpp',
  'shim_findings.cpp',
  'shim_sweep.cpp',
  'wedges.cpp',
  'workload.cpp',
)
sources += files(
  'probes/bundles.cpp',
  'probes/census.cpp',
  'probes/command_lines.cpp',
  'probes/cri_records.cpp',
  'probes/culprits.cpp',
  'probes/docker_records.cpp',
  'probes/docker_waits.cpp',
  'probes/handlers.cpp',
  'probes/records.cpp',
  'probes/shim_probe.cpp',
  'probes/task_exits.cpp',
  'probes/ttrpc.cpp',
)
protos += files('probes/containerd_tasks.proto')
