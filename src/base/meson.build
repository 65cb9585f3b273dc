pure_sources += files('path.cpp', 'redact.cpp', 'text.cpp', 'time.cpp')
sources += files('json.cpp')
dependencies += dependency('nlohmann_json')
