sources += files(
  'docker.cpp',
  'docker_stacks.cpp',
  'grpc_connection.cpp',
  'grpc_startup.cpp',
  'journal.cpp',
  'systemd.cpp',
  'unit_environment.cpp',
  'http/http.cpp',
  'http/socket.cpp',
  'http/tls.cpp',
  'kubernetes/api.cpp',
  'kubernetes/credential_plugin.cpp',
  'kubernetes/formats.cpp',
  'kubernetes/item_splitter.cpp',
  'kubernetes/kubeconfig.cpp',
  'kubernetes/watch.cpp',
)
protos += files('containerd.proto', 'cri.proto')
dependencies += dependency('openssl', version: '>= 3.0')
dependencies += dependency('libcrypto')
