pure_sources += files('metrics/module.cpp', 'metrics/render.cpp')
sources += files('json_view.cpp', 'summary.cpp', 'text_view.cpp', 'metrics/listener.cpp', 'metrics/publish.cpp')
subdir('alerts')
subdir('kubernetes')
