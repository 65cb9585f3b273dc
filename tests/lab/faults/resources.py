"""Ways to leave containerd short of CPU, pids and file descriptors, and the daemons short of a reservation."""

from __future__ import annotations

from harness import Node

CONTAINERD = "/system.slice/containerd.service"


def set_cpu_quota(node: Node, microseconds_a_second: int | None) -> None:
    percent = f"{microseconds_a_second / 10_000:g}%" if microseconds_a_second else ""
    node.sh(
        f"""
        if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
            # Through systemd, which would otherwise overwrite cpu.max whenever it sets up the cgroup again.
            systemctl set-property --runtime containerd CPUQuotaPeriodSec=1s CPUQuota={percent}
        else
            echo 1000000 >/sys/fs/cgroup/cpu{CONTAINERD}/cpu.cfs_period_us
            echo {microseconds_a_second or -1} >/sys/fs/cgroup/cpu{CONTAINERD}/cpu.cfs_quota_us
        fi
        """
    )


def take_pids(node: Node, unit: str, limit: int, taken: int) -> None:
    """Sleepers stand in for shims. Go ends a program that cannot start a thread, so leave some room."""
    pids = f"$(ls -d /sys/fs/cgroup{{,/pids}}{CONTAINERD} 2>/dev/null)"
    node.sh(f"systemctl set-property --runtime containerd TasksMax={limit}")
    node.spawn(unit, f"""
        echo $$ >{pids}/cgroup.procs
        # The sleepers are outside the unit's cgroup, where systemd would not end them.
        trap 'kill $(jobs -p); exit' TERM
        for _ in $(seq $(({taken} - $(cat {pids}/pids.current)))); do sleep 3600 & done
        wait""")


def take_fds(node: Node, unit: str, pid: int, limit: int) -> None:
    """Lowers the limit of containerd's process, and opens 200 connections to it."""
    node.sh(f"prlimit --pid {pid} --nofile={limit}:")
    node.write("/run/hold.py", """
        import socket, time
        held = [socket.socket(socket.AF_UNIX) for _ in range(200)]
        for one in held:
            one.connect("/run/containerd/containerd.sock")
            one.send(b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n\\0\\0\\0\\4\\0\\0\\0\\0\\0")
        time.sleep(3600)
        """)
    node.spawn(unit, "exec python3 /run/hold.py")


def reserve_memory(node: Node, amount: str) -> None:
    node.sh(
        f"""
        sed -i /Reserved:/d /etc/kubernetes/kubelet.yaml
        echo 'kubeReserved: {{memory: {amount}}}' >>/etc/kubernetes/kubelet.yaml
        echo 'systemReserved: {{memory: 2Gi}}' >>/etc/kubernetes/kubelet.yaml
        systemctl restart kubelet
        """
    )
