sources += files(
  'api.cpp',
  'credential_plugin.cpp',
  'formats.cpp',
  'item_splitter.cpp',
  'kubeconfig.cpp',
  'watch.cpp',
)
dependencies += dependency('libcrypto')
