pure_sources += files('api_cache.cpp', 'causes.cpp', 'check.cpp', 'stuck_pod.cpp')
sources += files('probes/cluster_view.cpp', 'probes/handlers.cpp', 'probes/pod_remains.cpp')
