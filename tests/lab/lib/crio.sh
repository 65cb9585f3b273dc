# shellcheck shell=bash disable=SC2154 # sourced by ../node, which sets the variables
# A node whose pods run under the CRI-O in $CRIO_BIN.

crio_programs=(crio pinns conmon)

require_crio() {
    local program
    for program in "${crio_programs[@]}"; do
        [[ -x $CRIO_BIN/$program ]] || die "no $program in $CRIO_BIN"
    done
}

# A build that is not static gets the libraries that the node lacks from the host.
install_crio() {
    local root=$1 program library
    cp -r --no-preserve=ownership "$here/crio/." "$root/"
    for program in "${crio_programs[@]}"; do
        cp "$CRIO_BIN/$program" "$root/usr/local/bin/"
        for library in $(ldd "$CRIO_BIN/$program" 2>/dev/null | awk '$3 ~ /^\// {print $3}'); do
            [[ -e $root$library ]] || cp "$library" "$root$library"
        done
    done
    [[ $profile != current ]] || sed -i 's/cgroupfs/systemd/' "$root/etc/crio/crio.conf.d/10-lab.conf"
    sed -i 's|/run/containerd/containerd.sock|/run/crio/crio.sock|; s/containerd.service/crio.service/' \
        "$root"/etc/{kubernetes/kubelet.yaml,systemd/system/kubelet.service}
}
