sources += files('dump.cpp', 'handlers.cpp', 'kill.cpp', 'restart.cpp')
