pure_sources += files('module.cpp')
sources += files('handlers.cpp')
