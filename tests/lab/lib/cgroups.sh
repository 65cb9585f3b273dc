# shellcheck shell=bash disable=SC2154 # sourced by ../node, which sets the variables
# The node's cgroups, on hosts with cgroup v2 and with hybrid cgroups. They cap the node, so that a
# runaway fault cannot take the host with it, and they say which processes are the node's.

cgroup_name=runtime-watchdog-lab-$name
memory_cap=10G
task_cap=12000

host_is_unified() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# Prints "DIRECTORY CONTROLLERS" for each hierarchy. On v1 the node is a child of the caller's
# cgroup and inherits its limits. On v2 a cgroup that holds processes cannot hand controllers down.
plan_cgroups() {
    local controllers path hierarchy
    if host_is_unified; then
        echo "/sys/fs/cgroup/$cgroup_name"
        return
    fi
    while IFS=: read -r _ controllers path; do
        hierarchy=${controllers:-unified}
        hierarchy=/sys/fs/cgroup/${hierarchy#name=}
        [[ ! -d $hierarchy ]] || echo "$hierarchy${path%/}/$cgroup_name $controllers"
    done </proc/self/cgroup
}

write_if_present() { [[ ! -e $1 ]] || echo "$2" >"$1"; }

create_cgroups() {
    local directory file controller
    if host_is_unified; then
        for controller in cpu cpuset io memory pids; do
            echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control ||
                die "cannot enable the $controller controller in /sys/fs/cgroup"
        done
    fi
    while read -r directory _; do
        mkdir -p "$directory"
        for file in cpuset.cpus cpuset.mems; do
            [[ ! -e $directory/../$file ]] || write_if_present "$directory/$file" "$(<"$directory/../$file")"
        done
        write_if_present "$directory/memory.limit_in_bytes" $memory_cap
        write_if_present "$directory/memory.max" $memory_cap
        write_if_present "$directory/pids.max" $task_cap
    done <"$disk/cgroups"
}

# join_cgroups [CHILD]: moves this shell into the node's cgroups, or into CHILD where that exists.
join_cgroups() {
    local directory
    while read -r directory _; do
        [[ ! -d $directory/${1:-} ]] || directory+=/${1:-}
        echo 0 >"$directory/cgroup.procs"
    done <"$disk/cgroups"
}

# Every command in a node passes through here, so it starts no process.
in_node_cgroup() {
    local lines
    mapfile lines 2>/dev/null <"/proc/$1/cgroup" && [[ ${lines[*]} == *"/$cgroup_name"[/$'\n']* ]]
}

# A current node on a hybrid host is in the host's v1 cgroups too, which cap it, but does not mount them.
mount_cgroups() {
    local target=$1/sys/fs/cgroup controllers
    if host_is_unified || [[ $profile == current ]]; then
        mount -t cgroup2 cgroup2 "$target"
        return
    fi
    mount -t tmpfs -o mode=755 tmpfs "$target"
    while read -r _ controllers; do
        case $controllers in
            '') mount --mkdir -t cgroup2 cgroup2 "$target/unified" ;;
            name=*) mount --mkdir -t cgroup -o "none,$controllers" cgroup "$target/${controllers#name=}" ;;
            *) mount --mkdir -t cgroup -o "$controllers" cgroup "$target/$controllers" ;;
        esac
    done <"$disk/cgroups"
}

# A task ignores SIGKILL while the v1 freezer holds it, and takes ages to die under a tiny CPU quota.
release_tasks() {
    local file
    find "$@" -name freezer.state -o -name cpu.cfs_quota_us -o -name cpu.max | while read -r file; do
        case $file in
            *.state) echo THAWED ;;
            *_us) echo -1 ;;
            *) echo max ;;
        esac >"$file"
    done
}

# The kernel ends every process of a PID namespace along with its first.
remove_cgroups() {
    local directories directory deadline=$((SECONDS + 120))
    mapfile -t directories < <(cut -d' ' -f1 "$disk/cgroups")
    for directory in "${directories[@]}"; do
        while [[ -d $directory ]]; do
            if find_init; then kill -KILL "$init" 2>/dev/null || true; fi
            release_tasks "${directories[@]}" 2>/dev/null || true
            find "${directories[@]}" -depth -type d -delete 2>/dev/null || sleep 0.2
            ((SECONDS < deadline)) || die "processes in $directory do not end"
        done
    done
}
