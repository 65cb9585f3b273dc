sources += files('config.cpp', 'flags.cpp', 'settings.cpp', 'yaml.cpp')
dependencies += cpp.find_library('yaml', static: true)
