sources += files(
  'config.cpp',
  'config_fields.cpp',
  'flags.cpp',
  'k3s.cpp',
  'quantity.cpp',
  'reservations.cpp',
  'settings.cpp',
  'yaml.cpp',
)
dependencies += cpp.find_library('yaml', static: true)
