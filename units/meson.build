install_data('runtime-watchdog.service', install_dir: 'lib/systemd/system')
