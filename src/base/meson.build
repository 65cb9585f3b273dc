core_sources += files('text.cpp', 'time.cpp')
sources += files('json.cpp')
dependencies += dependency('nlohmann_json')
