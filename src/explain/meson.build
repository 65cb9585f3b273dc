pure_sources += files('command.cpp', 'conclusion.cpp', 'explainer.cpp', 'json.cpp', 'workload.cpp')
sources += files('probes/handlers.cpp', 'probes/pod_objects.cpp', 'probes/processes.cpp', 'probes/records.cpp')
