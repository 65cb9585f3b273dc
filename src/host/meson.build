sources += files('deadline.cpp', 'fd.cpp', 'file.cpp', 'process.cpp', 'unix_socket.cpp')
