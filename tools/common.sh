# shellcheck shell=bash
# Shared by ./dev and .ci/run, which run at the top of the repository.

say() { printf '\n== %s\n' "$*" >&2; }

# sudo drops the environment, so the lab's settings are passed by name.
as_root() {
    local name settings=("PATH=$PATH:/usr/sbin:/sbin")
    if ((EUID == 0)); then
        env "${settings[@]}" "$@"
        return
    fi
    if ! command -v sudo >/dev/null; then
        echo "This step needs root, and there is no sudo: $*" >&2
        exit 1
    fi
    for name in BUILD_DIR CI CONTAINERD_BIN CRIO_BIN GUEST_{CPUS,MEMORY,TIMEOUT} LAB_CACHE NO_COLOR PEER_NPD PROFILE \
        OCI_RUNTIME OLD_RPM RUNTIME_WATCHDOG SUITE {http,https,no}_proxy; do
        [[ ! -v $name ]] || settings+=("$name=${!name}")
    done
    sudo env "${settings[@]}" "$@"
}

# The images of both lab profiles. Each mostly waits for downloads, so they are made side by side.
lab_images() {
    local legacy status=0
    PROFILE=legacy as_root tests/lab/node image >/dev/null &
    legacy=$!
    PROFILE=current as_root tests/lab/node image >/dev/null || status=$?
    wait $legacy && return $status
}

# need GROUP...: installs what is missing of those groups in tools/debian-packages.txt.
need() {
    local group package packages missing=()
    while read -r group packages; do
        [[ " $* " == *" ${group%:} "* ]] || continue
        for package in $packages; do
            [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
        done
    done <tools/debian-packages.txt
    ((${#missing[@]} > 0)) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here. Going on, in the hope that you have the likes of: ${missing[*]}" >&2
        return
    fi
    say "Installing with apt-get: ${missing[*]}"
    as_root apt-get -qq update || echo "Some package lists could not be updated; trying with the rest." >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 \
        install --no-install-recommends "${missing[@]}" >/dev/null
}
