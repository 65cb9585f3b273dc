sources += files('http.cpp', 'socket.cpp', 'tls.cpp')
dependencies += dependency('openssl', version: '>= 3.0')
