sources += files('json_view.cpp', 'table.cpp', 'text_view.cpp')
