sources += files(
  'config.cpp',
  'flags.cpp',
  'log.cpp',
  'quantity.cpp',
  'reservations.cpp',
  'settings.cpp',
  'yaml.cpp',
  'reserve/advice.cpp',
  'reserve/render.cpp',
)
dependencies += cpp.find_library('yaml', static: true)
