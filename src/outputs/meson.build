pure_sources += files('metrics/exposition.cpp', 'metrics/module.cpp', 'metrics/render.cpp')
sources += files(
  'json_view.cpp',
  'table.cpp',
  'text_view.cpp',
  'metrics/handlers.cpp',
  'metrics/listener.cpp',
  'metrics/own_cost.cpp',
  'metrics/textfile.cpp',
)
subdir('kubernetes')
