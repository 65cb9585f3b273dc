sources += files('worker.cpp')
