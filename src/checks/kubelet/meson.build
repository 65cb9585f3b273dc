pure_sources += files('check.cpp', 'kubelet_check.cpp', 'pleg_check.cpp')
sources += files('probes/healthz.cpp', 'probes/pleg.cpp')
