#!/bin/bash
# Installs runtime-watchdog into a machine image: enabled, never started, and with no state.
#
#   provision.sh --package FILE [--policy FILE] [--root DIR]
#
#   --package FILE  the DEB or the RPM
#   --policy FILE   becomes /etc/runtime-watchdog/policy.conf.d/50-image.conf, if it is valid
#   --root DIR      an image's mounted root; without it, the image is this running machine
set -euo pipefail
umask 022

unit=runtime-watchdog.service
policy_path=/etc/runtime-watchdog/policy.conf.d/50-image.conf
hold_path=/run/systemd/system/$unit.d/baking.conf
package='' policy='' root=''

usage() { sed -n '2,/^set /s/^# \?//p' "$0"; }

die() {
    echo "provision.sh: $2" >&2
    exit "$1"
}

in_image() { if [[ -n $root ]]; then chroot "$root" "$@"; else "$@"; fi; }
systemd_is_running() { [[ -z $root && -d /run/systemd/system ]]; }

parse_arguments() {
    while (($# > 0)); do
        case $1 in
            -h | --help) usage && exit ;;
            --package=* | --policy=* | --root=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
            --package | --policy | --root) [[ -n ${2:-} ]] || die 64 "$1 needs a value" ;;
            *) die 64 "unknown argument '$1'; see --help" ;;
        esac
        printf -v "${1#--}" %s "$2"
        shift 2
    done
    [[ -n $package ]] || die 64 "--package is needed; see --help"
    [[ $package == *.deb || $package == *.rpm ]] || die 64 "$package is neither a .deb nor an .rpm"
    [[ -f $package ]] || die 66 "there is no file $package"
    [[ -z $policy || -f $policy ]] || die 66 "there is no file $policy"
    [[ -z $root || -d $root/usr/bin ]] || die 66 "$root is not the root of a Linux system"
    [[ ! $root -ef / ]] || root=''
    ((EUID == 0)) || die 77 "needs root"
}

# The package would start the service, which has no business repairing a builder.
hold_service() {
    systemd_is_running || return 0
    mkdir -p "${hold_path%/*}"
    printf '[Unit]\nConditionPathExists=!/\n' >"$hold_path"
    systemctl daemon-reload
    if systemctl -q is-active $unit; then systemctl stop $unit; fi
}

clean_up() {
    rm -rf "$root$staging"
    systemd_is_running || return 0
    rm -f "$hold_path"
    rmdir --ignore-fail-on-non-empty "${hold_path%/*}"
    systemctl daemon-reload
}

# A chroot may have the builder's /run, and then its scripts must not talk to the builder's systemd.
install_package() {
    local file=$staging/${package##*/}
    [[ -z $root ]] || export SYSTEMD_OFFLINE=1
    cp "$package" "$root$file"
    if [[ $file == *.deb ]]; then
        DEBIAN_FRONTEND=noninteractive in_image apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 \
            -o Dpkg::Options::=--force-confold --reinstall --allow-downgrades install "$file"
    elif [[ -x $root/usr/bin/dnf ]]; then
        in_image dnf -q -y install "$file"
    else
        in_image rpm --upgrade --replacepkgs --oldpackage "$file"
    fi
    in_image systemctl -q is-enabled $unit || die 1 "$unit is masked or disabled in this image"
}

# It is checked in place, along with whatever policy the image already has.
install_policy() {
    local previous=$root$staging/previous.conf
    if [[ -n $policy ]]; then
        [[ ! -e $root$policy_path ]] || cp -p "$root$policy_path" "$previous"
        install -D -m 644 "$policy" "$root$policy_path"
    fi
    if in_image runtime-watchdog policy check; then return; fi
    [[ -z $policy ]] || rm "$root$policy_path"
    [[ ! -e $previous ]] || mv "$previous" "$root$policy_path"
    die 78 "the policy is not valid${policy:+, so $policy was not installed}"
}

parse_arguments "$@"
staging=$(in_image mktemp -d /var/tmp/runtime-watchdog.XXXXXX)
chmod 755 "$root$staging"
trap clean_up EXIT
hold_service
install_package
install_policy
# Budgets, incidents and history are one node's, and no copy of this image may inherit them.
in_image rm -rf --one-file-system /var/lib/runtime-watchdog
echo "runtime-watchdog is installed, and starts at the next boot."
