sources += files('docker.cpp', 'grpc_connection.cpp', 'systemd.cpp')
protos += files('cri.proto')

subdir('http')
subdir('kubernetes')
