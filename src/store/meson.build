sources += files('state_codec.cpp', 'state_file.cpp')
