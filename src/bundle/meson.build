sources += files('archive.cpp', 'jobs.cpp', 'redact.cpp')
# Writing tar and gzip needs only zlib. The archive's table of all formats is unused, and only by dropping it
# does the linker do without the libraries behind them. GNU ld must not look into what libsystemd needs
# either, or it finds liblzma there and insists on it.
dependencies += declare_dependency(
  dependencies: cpp.find_library('archive', static: true, has_headers: 'archive.h'),
  link_args: ['-Wl,--gc-sections', '-Wl,--allow-shlib-undefined'],
)
