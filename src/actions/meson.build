sources += files('exit_codes.cpp', 'handlers.cpp', 'process.cpp', 'restart.cpp')
