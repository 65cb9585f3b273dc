# shellcheck shell=bash
# A Debian guest under QEMU, for what a lab node cannot show: cgroup v2 on any host, the OOM killer
# and real reboots. It has the lab's packages, a kernel of its own and no network. It is emulated in
# software, which works on any host, virtual machines included.

qemu_folder=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
repository=${qemu_folder%/tests/qemu}
here=$repository/tests/lab
# shellcheck source=tests/lab/lib/image.sh
source "$here/lib/image.sh"

extra_packages="kmod linux-image-cloud-amd64 python3-pytest python3-pytest-xdist tiny-initramfs"
guest_root=$(image_folder)

start_guest_work() {
    ((EUID == 0)) || die "needs root"
    command -v qemu-system-x86_64 >/dev/null || die "needs Debian's qemu-system-x86"
    [[ $(uname -m) == x86_64 ]] || die "the guest is for x86-64 hosts only"
    ensure_image
    scratch=$(mktemp -d -p "$cache" guest.XXXXXX)
    trap 'rm -rf --one-file-system "$scratch"' EXIT
    trap 'exit 130' INT TERM HUP
}

# make_disk DISK COMMAND...: writes a bootable disk. COMMAND gets the root folder as its last
# argument, to add to it. The mounts are in a namespace of their own and the image stays as it is.
make_disk() {
    mkdir -p "$scratch"/{root,upper,work}
    # shellcheck disable=SC2016 # expanded by the inner shell
    unshare --mount bash -euc '
        scratch=$1 image=$2 tests=$3 disk=$4 root=$1/root
        mount -t overlay -o "lowerdir=$image,upperdir=$scratch/upper,workdir=$scratch/work" overlay "$root"
        "$tests/lab/configure-root" "$root"
        cp -r --no-preserve=ownership "$tests/qemu/files/." "$root/"
        systemctl -q --root="$root" enable lab-guest.service
        "${@:5}" "$root"
        mkfs.ext4 -q -E lazy_itable_init=0 -d "$root" "$disk" 12G
    ' _ "$scratch" "$guest_root" "$repository/tests" "$@" >&2
}

# boot_guest DISK PAYLOAD: unpacks the tar file PAYLOAD in /repository and runs its `guest-command`
# there, on every boot, until that ends. Prints its output and returns its exit code.
boot_guest() {
    local qemu status
    timeout --foreground "${GUEST_TIMEOUT:-3600}" qemu-system-x86_64 -accel tcg -cpu qemu64 -nodefaults -display none \
        -m "${GUEST_MEMORY:-3G}" -smp "${GUEST_CPUS:-2}" -device virtio-rng-pci \
        -drive "file=$1,format=raw,if=none,id=root,snapshot=on" -device nvme,drive=root,serial=root \
        -drive "file=$2,format=raw,if=virtio,readonly=on" \
        -serial "file:$scratch/console" -serial stdio -serial "file:$scratch/status" \
        -kernel "$guest_root/vmlinuz" \
        -append 'root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet mitigations=off apparmor=0' </dev/null &
    qemu=$!
    trap 'kill "$qemu"; exit 130' INT TERM HUP
    wait "$qemu" || true
    status=$(tr -dc 0-9 <"$scratch/status")
    [[ -n $status ]] || die "the guest did not finish. Its console ends with: $(tail -n 40 "$scratch/console")"
    return "$status"
}
