core_sources += files(
  'bad_versions.cpp',
  'canary.cpp',
  'canary_check.cpp',
  'error_rate_check.cpp',
  'log_line.cpp',
  'module.cpp',
  'restart.cpp',
  'target.cpp',
  'version_check.cpp',
)
