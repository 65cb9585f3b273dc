# shellcheck shell=bash disable=SC2154 # sourced by ../node, which sets the variables
# From an image to a running systemd: launch, then enter, then boot.

# The limit is for each user and all nodes run as root: the usual 128 runs out at a few nodes.
allow_inotify_for_many_nodes() {
    local limit=/proc/sys/fs/inotify/max_user_instances
    (($(<$limit) < 1024)) || return 0
    echo "Raising fs.inotify.max_user_instances to 1024 until this machine's next boot." >&2
    echo 1024 >$limit || true
}

# Machine-wide sysctls stay read-only. The kubelet insists on six of them, so it gets plain files.
mount_proc() {
    local root=$1 setting file
    mount -t proc proc "$root/proc"
    mount --bind "$root/proc/sys" "$root/proc/sys"
    mount --bind "$root/proc/sys/net" "$root/proc/sys/net"
    mount -o remount,bind,ro "$root/proc/sys"
    [[ ! -e /proc/sysrq-trigger ]] || mount --bind /dev/null "$root/proc/sysrq-trigger"
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        file=$disk/sysctl-${setting//[\/=]/-}
        echo "${setting#*=}" >"$file"
        mount --bind "$file" "$root/proc/sys/${setting%=*}"
    done
    cat /proc/sys/kernel/random/uuid >"$disk/boot-id"
    mount --bind "$disk/boot-id" "$root/proc/sys/kernel/random/boot_id"
}

mount_dev() {
    local root=$1
    mount -t tmpfs -o mode=755 tmpfs "$root/dev"
    cp -a /dev/{null,zero,full,random,urandom,tty} "$root/dev/"
    mknod -m 666 "$root/dev/fuse" c 10 229
    mount --mkdir -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
    ln -s pts/ptmx "$root/dev/ptmx"
    ln -s null "$root/dev/kmsg"
}

first_boot() {
    local root=$1 program
    "$here/configure-root" "$root"
    if [[ $profile == current ]] && ! host_is_unified; then
        for program in /usr/sbin/runc /usr/bin/crun; do
            [[ -e $root$program ]] || continue
            install -D "$root$program" "$root/usr/libexec/lab/${program##*/}"
            sed "s/@RUNTIME@/${program##*/}/" "$here/lib/runc-without-limits" >"$root$program"
        done
    fi
    [[ ! -d $kubernetes ]] || cp -r "$kubernetes/credentials/." "$root/etc/kubernetes/"
    [[ -z ${CONTAINERD_BIN:-} ]] || cp "$CONTAINERD_BIN"/{containerd*,ctr} "$root/usr/bin/"
    [[ -z ${CRIO_BIN:-} ]] || install_crio "$root"
    touch "$disk/configured"
}

boot() {
    local root=$disk/root store
    mount -t overlay -o "lowerdir=$(image_folder),upperdir=$disk/upper,workdir=$disk/work" overlay "$root"
    for store in containerd containers docker kubelet; do # overlayfs cannot stack on itself
        mkdir -p "$disk/$store"
        mount --mkdir --bind "$disk/$store" "$root/var/lib/$store"
    done
    [[ ! -d $kubernetes ]] || mount --mkdir --bind -o ro "$kubernetes/bin" "$root/opt/k8s"
    [[ -e $disk/configured ]] || first_boot "$root"
    mount_proc "$root"
    mount -t sysfs -o ro sysfs "$root/sys"
    mount_cgroups "$root"
    mount_dev "$root"
    cd "$root" || exit
    {
        pivot_root . mnt
        umount -l /mnt
        mount --make-rshared /
        echo yes
    } >"$disk/isolated"
    exec env -i container=other /lib/systemd/systemd
}

# PID 1 of the new namespaces. /proc is still the host's, so it tells our pid there.
enter() {
    local host_pid
    join_cgroups
    read -r host_pid _ </proc/self/stat
    echo "$host_pid" >"$disk/init"
    exec unshare --cgroup "$self" _boot
}

# The parent of the node's PID 1, which dies of SIGHUP when the node reboots.
launch() {
    local status=129
    umask 022
    if [[ -n ${LAB_OWNER:-} ]]; then
        (
            while kill -0 $$ && kill -0 "$LAB_OWNER"; do sleep 2; done 2>/dev/null
            if kill -0 $$ 2>/dev/null; then down; fi
        ) &
    fi
    while ((status == 129)) && [[ -d $disk && ! -e $disk/stopping ]]; do
        remove_cgroups
        rm -f "$disk/isolated"
        create_cgroups
        status=0
        unshare --pid --fork --kill-child --mount --net --ipc --uts "$self" _enter || status=$?
    done
    [[ -e $disk/stopping ]] || touch "$disk/ended"
}
