#!/bin/bash
# Installs runtime-watchdog into a machine image: enabled, never started, and with no state. It ends with
# the report of `runtime-watchdog doctor`.
#
#   provision.sh --package FILE [--policy FILE]... [--root DIR]
#
#   --package FILE  the DEB or the RPM
#   --policy FILE   becomes a drop-in in /etc/runtime-watchdog/policy.conf.d; several apply in the order given
#   --root DIR      an image's mounted root; without it, the image is this running machine
set -euo pipefail
umask 022

unit=runtime-watchdog.service
policy_stem=/etc/runtime-watchdog/policy.conf.d/50-image
hold_path=/run/systemd/system/$unit.d/baking.conf
package='' root='' policies=()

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
        local name=${1#--}
        if [[ $name == policy ]]; then
            [[ -f $2 ]] || die 66 "there is no file $2"
            policies+=("$2")
        else
            [[ -z ${!name} ]] || die 64 "$1 is given twice, and only --policy may be"
            printf -v "$name" %s "$2"
        fi
        shift 2
    done
    [[ -n $package ]] || die 64 "--package is needed; see --help"
    [[ $package == *.deb || $package == *.rpm ]] || die 64 "$package is neither a .deb nor an .rpm"
    [[ -f $package ]] || die 66 "there is no file $package"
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

# Moves the drop-ins that this script names out of a folder and into another.
move_policies() {
    local file
    for file in "$1"/"${policy_stem##*/}"{,_[0-9][0-9][0-9]}.conf; do
        [[ ! -e $file ]] || mv "$file" "$2"
    done
}

# They replace those of an earlier run, and are checked in place, along with the image's other policy files.
install_policies() {
    local folder=$root${policy_stem%/*} previous=$root$staging/previous count=0 policy suffix mode
    if ((${#policies[@]} == 0)); then
        in_image runtime-watchdog policy check || die 78 "the image's policy is not valid"
        return
    fi
    mkdir -m 700 "$previous" "$root$staging/new"
    for policy in "${policies[@]}"; do
        suffix='' mode=644
        ((++count == 1)) || printf -v suffix _%03d $count
        # A command may hold a token.
        if grep -aqi '^[^#;]*Command *=' "$policy"; then mode=600; fi
        install -m $mode "$policy" "$root$staging/new/${policy_stem##*/}$suffix.conf"
        echo "$policy becomes $policy_stem$suffix.conf"
    done
    mkdir -p "$folder"
    move_policies "$folder" "$previous"
    # Unlike mv, cp gives the files the SELinux label of their folder.
    cp "$root$staging"/new/* "$folder"
    if in_image runtime-watchdog policy check; then return; fi
    move_policies "$folder" "$root$staging/new"
    move_policies "$previous" "$folder"
    die 78 "the policy is not valid, so none of these was installed: ${policies[*]}"
}

# A builder's daemons are often stopped, so a restart that could not be made is reported and fails nothing.
run_doctor() {
    local code=0
    echo "runtime-watchdog doctor, with the image's policy and the daemons that can be seen from it:"
    in_image runtime-watchdog doctor || code=$?
    ((code <= 1)) || die 1 "runtime-watchdog doctor failed with exit code $code"
}

parse_arguments "$@"
staging=$(in_image mktemp -d /var/tmp/runtime-watchdog.XXXXXX)
chmod 755 "$root$staging"
trap clean_up EXIT
hold_service
install_package
install_policies
# Budgets, incidents and history are one node's, and no copy of this image may inherit them.
in_image rm -rf --one-file-system /var/lib/runtime-watchdog
run_doctor
echo "runtime-watchdog is installed, and starts at the next boot."
