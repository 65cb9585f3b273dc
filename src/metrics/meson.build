sources += files('address.cpp', 'handlers.cpp', 'listener.cpp', 'own_cost.cpp', 'textfile.cpp')
