"""Ways to wedge, slow and reconfigure the daemons of a lab node."""

from __future__ import annotations

from pathlib import Path

from harness import Node, wait_until

# The timeout stays long enough that a merely overloaded machine makes no streak.
QUICK = "[Watchdog]\nProofSec=10s\nBackoffSec=1s\n[Check list]\nPeriodSec=1s\nTimeoutSec=3s\n"
THROUGH_PROXY = "[Runtime containerd]\nEndpoint=unix:///run/proxy.sock\n"
DEADLOCK = """
    mkfifo /etc/cni/net.d/00-fifo.conflist; echo >>/etc/cni/net.d/10-lab.conflist
    until grep -qs -e wait_for_partner -e fifo_open /proc/{pid}/task/*/wchan; do sleep 0.05; done
    rm /etc/cni/net.d/00-fifo.conflist
"""
# A stopped process keeps the signal pending.
HAS_TERM = "grep 'ShdPnd.*4...$' /proc/{pid}/status"
DATABASE = "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db"
ANSWERS = {"containerd": "ctr version", "docker": "docker ps"}


def watch(node: Node, policy: str) -> None:
    node.watchdog.start(policy)
    node.watchdog.wait_until_healthy()


def wedge(node: Node, unit: str) -> int:
    """Freezes a daemon, shows that it no longer answers, and returns its pid."""
    pid = node.freeze(unit)
    assert not node.ok(ANSWERS[unit], timeout=1)
    return pid


def deadlock_containerd(node: Node) -> int:
    """Its CRI plugin holds the network's lock while it opens a configuration, and this one is a FIFO with no name left.

    `Status` then waits for that lock for good, and `Version` answers. Returns its pid.
    """
    pid = node.main_pid("containerd")
    node.sh(DEADLOCK.format(pid=pid))
    return pid


def wait_for_term(node: Node, pid: int) -> None:
    wait_until(lambda: node.ok(HAS_TERM.format(pid=pid)), what="our TERM")


def drop_in(node: Node, unit: str, text: str) -> None:
    node.write(f"/etc/systemd/system/{unit}.service.d/test.conf", text)
    node.sh("systemctl daemon-reload")


def remove_drop_in(node: Node, unit: str) -> None:
    node.sh(f"rm -f /etc/systemd/system/{unit}.service.d/test.conf; systemctl daemon-reload")


def set_live_restore(node: Node, on: bool, apply: str = "restart") -> None:
    value = str(on).lower()
    node.sh(f"""sed -i -E 's/("live-restore": )[a-z]+/\\1{value}/' /etc/docker/daemon.json""")
    node.sh(f"systemctl {apply} docker")
    wait_until(lambda: node.sh("docker info -f '{{.LiveRestoreEnabled}}'") == value, what="Docker to take the setting")


def end_and_wait_for_restart(node: Node, unit: str, signal: str) -> None:
    old = node.main_pid(unit)
    node.signal(old, signal)
    wait_until(lambda: node.main_pid(unit) not in (0, old) and node.ok(ANSWERS[unit]), what=f"systemd to start {unit}")


def crash_docker(node: Node) -> None:
    """Every start fails until /run/crash is removed."""
    node.write("/run/crash", "")
    drop_in(node, "docker", "[Service]\nRestartSec=2\nExecStartPre=/usr/bin/test ! -e /run/crash\n")
    node.signal(node.main_pid("docker"), "KILL")


def damage_database(node: Node) -> None:
    """Zeroes all but the two header pages, so that containerd panics at every start."""
    node.sh(f"dd if=/dev/zero of={DATABASE} bs=4096 seek=2 count=$(($(stat -c %s {DATABASE}) / 4096 - 2)) conv=notrunc")


def delay_containerds_start(node: Node, seconds: int, service_type: str = "notify") -> None:
    start = f"ExecStart=\nExecStart=/bin/sh -c 'sleep {seconds}; exec containerd'"
    drop_in(node, "containerd", f"[Service]\nType={service_type}\n{start}\n")


def turn_off_cri(node: Node) -> None:
    """From containerd's next start."""
    node.sh("sed -i '1a disabled_plugins = [\"io.containerd.grpc.v1.cri\"]' /etc/containerd/config.toml")


def start_proxy(node: Node, mode: str = "pass") -> None:
    node.put(Path(__file__).with_name("daemon_proxy.py"), "/run/lab/daemon_proxy.py")
    node.write("/run/proxy-mode", mode)
    node.spawn("proxy", "exec python3 /run/lab/daemon_proxy.py")
    wait_until(lambda: node.ok("ctr -a /run/proxy.sock version"), what="the proxy")


def results(incident: dict) -> list[str]:
    return [f"{action['action']}:{action['result']}" for action in incident["actions"]]
