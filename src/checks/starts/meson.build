pure_sources += files('blame.cpp', 'check.cpp', 'docker_monitor.cpp', 'monitor.cpp', 'pod_monitor.cpp', 'start.cpp')
sources += files('probes/docker.cpp', 'probes/handlers.cpp', 'probes/node_files.cpp', 'probes/pod_spec.cpp')
