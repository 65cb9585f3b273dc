"""Ways to hold, leak and hang mounts in a lab node."""

from __future__ import annotations

from pathlib import Path
from shlex import quote

from harness import IMAGE, Node, wait_until

HOSTILE = "a b\nc\x1b[31m\x1b]0;title\x07"
QUICK = "[Check mounts]\nPeriodSec=3s\nRecheckSec=2s\n[Rule MountBusy]\nWaitSec=5s\n[Rule MountHung]\nWaitSec=12s\n"


def pod_folder(node: Node, pod: str) -> str:
    return f"/var/lib/kubelet/pods/{node.pod(pod)['metadata']['uid']}"


def token_of(node: Node, pod: str) -> str:
    return f"{pod_folder(node, pod)}/volumes/kubernetes.io~secret/token"


def start_pod(node: Node, name: str, volume: str, mount: str) -> None:
    """An idle pod with one volume, `data`. Both arguments are the inside of a YAML flow mapping."""
    node.apply(
        f"""
        apiVersion: v1
        kind: Pod
        metadata: {{name: {name}}}
        spec:
          nodeName: lab-node
          terminationGracePeriodSeconds: 2
          volumes: [{{name: data, {volume}}}]
          containers:
          - {{name: app, image: "{IMAGE}", imagePullPolicy: Never, volumeMounts: [{{name: data, {mount}}}]}}
        """
    )
    node.pods(name)


def is_mounted(node: Node, path: str, pid: int = 1) -> bool:
    """Goes by the table alone, so it is safe on a dead mount."""
    escaped = path.replace(" ", r"\040").replace("\n", r"\012")
    return f" {escaped} " in node.sh(f"cat /proc/{pid}/mountinfo")


def hold(node: Node, unit: str, how: str, *properties: str) -> int:
    """Runs Python statements in a service that then sleeps, and returns its pid."""
    program = f"import ctypes, os, time\n{how}\nprint('holding', flush=True)\ntime.sleep(3600)"
    pid = node.spawn(unit, f"exec python3 -c {quote(program)}", *properties)
    wait_until(lambda: "holding" in node.journal(unit), what=f"{unit} to take hold")
    return pid


def wait_for_failed_unmount(node: Node, path: str) -> None:
    pattern = quote(f"{path}: target is busy")
    wait_until(lambda: node.ok(f"journalctl -u kubelet | grep -qF {pattern}"), what="the kubelet to fail")


def mount_fuse(node: Node, unit: str, path: str, late: bool = False) -> int:
    """Returns the pid of the daemon, which answers until it is told otherwise. A late one waits for SIGHUP."""
    node.put(Path(__file__).with_name("fuse_daemon.py"), "/run/fuse_daemon.py")
    node.sh("xargs -0 mkdir -p", stdin=path)
    node.write(f"/run/{unit}.path", path.encode())
    pid = node.spawn(unit, f'exec python3 /run/fuse_daemon.py "$(</run/{unit}.path)" {"late" * late}')
    wait_until(lambda: is_mounted(node, path), what="the FUSE mount")
    if not late:
        node.sh("xargs -0 stat -f", stdin=path)
    return pid


def probes(node: Node) -> list[int]:
    """The watchdog's children that are asking a mount, or are stuck on one."""
    return [int(pid) for pid in node.sh("pgrep -x mount-probe", check=False).split()]


def move_daemons_to_kubens(node: Node) -> None:
    """Gives the kubelet and containerd one mount namespace of their own, the way OpenShift's kubens.service does."""
    # Some kernels refuse to bind a namespace that was made on another CPU than ours, hence the attempts.
    node.sh(
        """
        systemctl stop kubelet docker.socket docker containerd
        mkdir /run/kubens
        mount --bind --make-unbindable /run/kubens /run/kubens
        touch /run/kubens/mnt
        for cpu in $(seq 0 $(($(nproc --all) - 1))); do
            taskset -c $cpu unshare --mount=/run/kubens/mnt --propagation slave mount --make-rshared / && break
        done
        for unit in containerd kubelet; do
            start=$(systemctl cat $unit | sed -n 's/^ExecStart=//p' | tail -1)
            mkdir -p /etc/systemd/system/$unit.service.d
            printf '[Service]\\nExecStart=\\nExecStart=nsenter --mount=/run/kubens/mnt %s\\n' "$start" \\
                >/etc/systemd/system/$unit.service.d/zz-kubens.conf
        done
        systemctl daemon-reload
        systemctl start containerd kubelet
        """
    )


def stack_mounts(node: Node, path: str) -> None:
    """Each bind doubles a shared mount, to 64 in the end."""
    node.sh(
        f"""
        mkdir -p {path}
        mount -t tmpfs -o size=1m tmpfs {path}
        for _ in 1 2 3 4 5 6; do mount --bind {path} {path}; done
        """
    )
