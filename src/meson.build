# gRPC and protobuf are linked statically: that takes a third of the memory, and one build serves every
# distribution. The pkg-config files name shared libraries, so the archives are listed here.
archive_names = ['grpc_unsecure', 'gpr', 'address_sorting', 'upb', 're2', 'cares', 'protobuf-lite']
foreach flag : run_command('pkg-config', '--libs-only-l', '--static', 'grpc', check: true).stdout().split()
  if flag.startswith('-labsl_') and flag.substring(2) not in archive_names
    archive_names += flag.substring(2)
  endif
endforeach
grpc_archives = []
foreach name : archive_names
  grpc_archives += cpp.find_library(name, static: true)
endforeach

systemd_dep = dependency('libsystemd', version: '>= 249')
dependencies += [
  grpc_archives,
  systemd_dep,
  dependency('threads'),
  dependency('zlib'),
  cpp.find_library('boost_program_options', static: true),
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
