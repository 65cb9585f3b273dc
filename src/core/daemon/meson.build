core_sources += files('restart_offer.cpp', 'unit.cpp')
