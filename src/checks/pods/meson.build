pure_sources += files('api_cache.cpp', 'causes.cpp', 'check.cpp', 'failed_stops.cpp', 'stuck_pod.cpp')
sources += files('probes/cluster_view.cpp', 'probes/handlers.cpp', 'probes/pod_remains.cpp', 'probes/stop_errors.cpp')
