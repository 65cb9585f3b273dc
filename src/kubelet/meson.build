sources += files(
  'config.cpp',
  'config_fields.cpp',
  'flags.cpp',
  'k3s.cpp',
  'quantity.cpp',
  'reservations.cpp',
  'settings.cpp',
  'yaml.cpp',
  'reserve/advice.cpp',
  'reserve/formulas.cpp',
  'reserve/json.cpp',
  'reserve/plot.cpp',
  'reserve/text.cpp',
)
dependencies += cpp.find_library('yaml', static: true)
