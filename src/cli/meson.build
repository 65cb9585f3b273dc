program_sources += files('main.cpp')
