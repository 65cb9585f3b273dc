pure_sources += files(
  'check.cpp',
  'cni_monitor.cpp',
  'ghost_findings.cpp',
  'ghost_monitor.cpp',
  'shim_findings.cpp',
  'shim_monitor.cpp',
  'stuck_containers.cpp',
  'workload.cpp',
)
sources += files(
  'probes/bundles.cpp',
  'probes/command_lines.cpp',
  'probes/process_scan.cpp',
  'probes/processes.cpp',
  'probes/records.cpp',
  'probes/shim_probe.cpp',
  'probes/ttrpc.cpp',
)
