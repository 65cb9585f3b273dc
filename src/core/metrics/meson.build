core_sources += files('exposition.cpp', 'module.cpp', 'render.cpp')
