pure_sources += files('conditions.cpp', 'events.cpp')
sources += files('handlers.cpp')
