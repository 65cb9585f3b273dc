#cloud-config
# Installs runtime-watchdog at a node's first boot. Serve the files of dist/ over HTTPS, and fill in
# the three values in install.env. `sha256sum dist/SHA256SUMS` gives the last.
# Every *.conf file written beside it becomes policy, in the order of the names.
write_files:
  - path: /run/runtime-watchdog-install/install.env
    content: |
      BASE_URL=https://packages.example.com/runtime-watchdog
      PACKAGE=runtime-watchdog-VERSION-1.x86_64.rpm
      SUMS_SHA256=REPLACE_ME
  - path: /run/runtime-watchdog-install/policy.conf
    permissions: "0600"
    content: |
      # Report what would be done. Remove Mode= once the fleet's incidents look right.
      [Watchdog]
      Mode=observe
  - path: /run/runtime-watchdog-install/install.sh
    content: |
      set -eu
      cd /run/runtime-watchdog-install
      . ./install.env
      for file in SHA256SUMS provision.sh "$PACKAGE"; do
          curl --fail --silent --show-error --location --retry 5 --max-time 300 --output "$file" "$BASE_URL/$file"
      done
      echo "$SUMS_SHA256  SHA256SUMS" | sha256sum --check
      test "$(sha256sum provision.sh "$PACKAGE" | grep -cxFf SHA256SUMS)" = 2 || { echo "wrong checksum" >&2; exit 1; }
      for file in *.conf; do set -- "$@" --policy "$file"; done
      bash provision.sh --package "$PACKAGE" "$@"
      systemctl start --no-block runtime-watchdog.service
      rm -r /run/runtime-watchdog-install
runcmd:
  - [sh, /run/runtime-watchdog-install/install.sh]
