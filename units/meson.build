install_data('runtime-watchdog.service', install_dir: 'lib/systemd/system')
install_data('examples/notify.conf', 'examples/runtime-watchdog-escalation.service',
  install_dir: get_option('datadir') / 'doc/runtime-watchdog/examples/units',
)
