program_sources += files('glibc_2_34.cpp')

# Shared libraries keep glibc's own versions of those functions.
program_link_args += '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'
