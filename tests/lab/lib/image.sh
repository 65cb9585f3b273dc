# shellcheck shell=bash disable=SC2154 # the caller sets $here to tests/lab
# What all nodes share: the root file system and the Kubernetes programs.

cache=${LAB_CACHE:-/var/cache/runtime-watchdog-lab}
profile=${PROFILE:-legacy}
case $profile in
    legacy) suite=${SUITE:-bookworm} ;;
    current) suite=${SUITE:-trixie} ;;
    *) echo "${0##*/}: PROFILE is legacy or current, not $profile" >&2 && exit 64 ;;
esac
oci_runtime=${OCI_RUNTIME:-runc}
[[ $oci_runtime == runc || $oci_runtime == crun ]] || {
    echo "${0##*/}: OCI_RUNTIME is runc or crun, not $oci_runtime" >&2 && exit 64
}
kubernetes_version=1.34.3
kubernetes_programs=(kubelet kube-apiserver kubeadm kubectl)
kubernetes=$cache/kubernetes

image_packages() {
    cat "$here/packages.txt"
    [[ $suite == bookworm ]] || echo docker-cli
    [[ $oci_runtime == runc ]] || echo "$oci_runtime"
    for package in ${extra_packages:-${LAB_PACKAGES:-}}; do echo "$package"; done
}

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Named after its package list, so that a changed list gets a new image.
image_folder() { echo "$cache/image-$suite-$(image_packages | sha256sum | cut -c1-12)"; }

# build_once FOLDER COMMAND: COMMAND fills the folder that it is given. Other callers wait for it.
build_once() {
    [[ ! -d $1 ]] || return 0
    mkdir -p "$cache"
    (
        flock 9
        [[ ! -d $1 ]] || exit 0
        rm -rf --one-file-system "$1.part"
        "$2" "$1.part" 9>&- >&2
        mv "$1.part" "$1"
    ) 9>"$1.lock"
}

build_image() {
    command -v mmdebstrap >/dev/null || die "needs mmdebstrap, which ./dev test installs"
    echo "Building the $suite node image, once."
    # In a mount namespace of its own, an interrupted build leaves no mount behind.
    unshare --mount mmdebstrap --quiet --variant=apt --include="$(image_packages | paste -sd,)" \
        --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt=force-unsafe-io "$suite" "$1"
}

ensure_image() { build_once "$(image_folder)" build_image; }

kubernetes_is_on_path() { hash "${kubernetes_programs[@]}" 2>/dev/null; }

gather_kubernetes() {
    local program
    mkdir -p "$1/bin" "$1/credentials"
    if ! kubernetes_is_on_path; then
        echo "Fetching Kubernetes $kubernetes_version from conda-forge, once."
        micromamba create -q -y -p "$cache/kubernetes-$kubernetes_version" --override-channels -c conda-forge \
            kubernetes-{node,server,client}="$kubernetes_version" >/dev/null
        local PATH=$cache/kubernetes-$kubernetes_version/bin:$PATH
    fi
    for program in "${kubernetes_programs[@]}"; do
        cp -L "$(command -v "$program")" "$1/bin/"
    done
    make_credentials "$1"
}

# Every node has the same host name and address in its own namespaces, so one set serves them all.
make_credentials() {
    local folder=$1/credentials phase
    sed "s|@FOLDER@|$folder|; s|@VERSION@|$("$1/bin/kubeadm" version -o short | cut -d- -f1)|" \
        "$here/kubeadm.yaml.in" >"$1/kubeadm.yaml"
    "$1/bin/kubeadm" init phase certs all --config "$1/kubeadm.yaml" >/dev/null
    for phase in super-admin kubelet; do
        "$1/bin/kubeadm" init phase kubeconfig $phase --config "$1/kubeadm.yaml" --kubeconfig-dir "$folder" >/dev/null
    done
    mv "$folder/super-admin.conf" "$folder/admin.conf"
}

ensure_kubernetes() {
    if [[ ! -d $kubernetes ]] && ! kubernetes_is_on_path && ! command -v micromamba >/dev/null; then
        echo "no Kubernetes: PATH has neither ${kubernetes_programs[*]} nor micromamba to fetch them" >&2
        exit 69
    fi
    # The certificates last a year.
    find "$kubernetes" -maxdepth 0 -mtime +300 -exec rm -rf {} + 2>/dev/null || true
    build_once "$kubernetes" gather_kubernetes
}
