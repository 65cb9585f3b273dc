install_man('man/runtime-watchdog.8', 'man/runtime-watchdog.conf.5')
install_subdir('.', install_dir: doc_dir, strip_directory: true,
  exclude_directories: ['generator', 'man'], exclude_files: ['meson.build'])

# Its output is committed, so that an install, or a cross build, does not have to run it.
generator = executable('generate-reference',
  files('generator/chapters.cpp', 'generator/config.cpp', 'generator/main.cpp', 'generator/markdown.cpp',
    'generator/roff.cpp'),
  dependencies: watchdog_dep,
  build_by_default: get_option('tests'),
)
run_target('reference', command: [generator, 'write', meson.project_source_root()])
if get_option('tests')
  test('reference', generator, args: ['check', meson.project_source_root()])
endif
