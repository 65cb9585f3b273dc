sources += files('dump.cpp', 'handlers.cpp', 'kill.cpp', 'restart.cpp', 'restart_unit.cpp', 'start.cpp')
