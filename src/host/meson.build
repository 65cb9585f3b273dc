sources += files('deadline.cpp', 'fd.cpp', 'file.cpp', 'memory.cpp', 'process.cpp', 'unix_socket.cpp')
