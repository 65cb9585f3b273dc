sources += files('handlers.cpp', 'listener.cpp', 'own_cost.cpp', 'textfile.cpp')
