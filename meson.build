project('runtime-watchdog', 'cpp',
  version: run_command('sed', '-En', '1s/.*[(](.*)-1[)].*/\\1/p', 'packaging/debian/changelog', check: true).stdout().strip(),
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['cpp_std=c++20', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cpp = meson.get_compiler('cpp')

# Designated initializers leave fields at their defaults on purpose.
add_project_arguments('-Wconversion', '-Wno-missing-field-initializers', '-ffunction-sections',
  '-fdata-sections', language: 'cpp')

# Each folder adds to these.
pure_sources = []
sources = []
dependencies = []
program_sources = []
program_link_args = ['-static-libstdc++', '-static-libgcc', '-Wl,--gc-sections', '-Wl,--as-needed']

subdir('packaging')
subdir('src')

program = executable('runtime-watchdog', program_sources,
  dependencies: watchdog_dep,
  link_args: program_link_args,
  install: true,
)

subdir('units')
subdir('config')
subdir('docs')
if get_option('tests')
  subdir('tests/unit')
endif
