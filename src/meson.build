systemd_dep = dependency('libsystemd', version: '>= 249')
dependencies += [
  systemd_dep,
  dependency('threads'),
  dependency('zlib'),
  # Linked statically, which saves memory and lets one build serve every distribution.
  cpp.find_library('boost_program_options', static: true),
  cpp.find_library('nghttp2', static: true),
  cpp.find_library('protobuf-lite', static: true),
]

# A folder lists its .proto files in `protos`; code includes the result as "NAME.pb.h".
protos = []

subdir('base')
subdir('engine')
subdir('remediation')
subdir('host')
subdir('policy')
subdir('clients')
subdir('kubelet')
subdir('checks')
subdir('explain')
subdir('actions')
subdir('store')
subdir('outputs')
subdir('bundle')
subdir('daemon')
subdir('cli')

source_root = include_directories('.')
standard_headers = 'base/pch/standard.h'

protoc = find_program('protoc')
generated = []
foreach proto : protos
  generated += custom_target(input: proto, output: ['@BASENAME@.pb.cc', '@BASENAME@.pb.h'],
    command: ['sh', '-c', '"$0" --proto_path="$(dirname "$1")" --cpp_out="$2" "$1"', protoc, '@INPUT@', '@OUTDIR@'],
  )
endforeach

# The code that decides is a library of its own, with no dependencies, so that it cannot come to need any.
pure = static_library('pure', pure_sources, include_directories: source_root, cpp_pch: standard_headers)
library = static_library('watchdog', sources, generated,
  cpp_pch: standard_headers,
  include_directories: source_root,
  dependencies: dependencies,
)
watchdog_dep = declare_dependency(
  link_with: [library, pure],
  include_directories: source_root,
  dependencies: dependencies,
)

configure_file(output: 'version.h', configuration: {'WATCHDOG_VERSION': '"@0@"'.format(meson.project_version())})
configure_file(output: 'check_names.h', configuration: {'WATCHDOG_CHECKS(X)': 'X(' + ') X('.join(checks) + ')'})
