doc_dir = get_option('datadir') / 'doc' / meson.project_name()

# The program reads /etc whatever the prefix. Installing again must not undo an operator's edits.
meson.add_install_script('install-policy', files('policy.conf'))

install_data('runtime-watchdog.catalog', install_dir: 'lib/systemd/catalog')
install_data('runtime-watchdog.bash', rename: 'runtime-watchdog',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions')

# Not under doc, which minimal images leave out: provisioning scripts copy from here.
foreach folder : ['alerts', 'examples', 'kubernetes']
  install_subdir(folder, install_dir: get_option('datadir') / meson.project_name())
endforeach
install_data('monitoring/alerts.yaml', 'monitoring/dashboard.json',
  install_dir: get_option('datadir') / meson.project_name() / 'monitoring')
