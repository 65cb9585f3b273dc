sources += files('advice.cpp', 'formulas.cpp', 'json.cpp', 'plot.cpp', 'text.cpp')
program_sources += files('command.cpp')
