pure_sources += files('check.cpp')
sources += files('probes/cni_config.cpp', 'probes/handlers.cpp')
