"""Ways to wedge, slow and reconfigure the daemons of a lab node."""

from __future__ import annotations

from pathlib import Path

from harness import Node, wait_until

# The timeout stays long enough that a merely overloaded machine makes no streak.
QUICK = "[Watchdog]\nProofSec=10s\nBackoffSec=1s\n[Check list]\nPeriodSec=1s\nTimeoutSec=3s\n"
THROUGH_PROXY = "[Runtime containerd]\nEndpoint=unix:///run/proxy.sock\n"
ANSWERS = {"containerd": "ctr version", "docker": "docker ps"}


def watch(node: Node, policy: str) -> None:
    node.watchdog.start(policy)
    node.watchdog.wait_until_healthy()


def wedge(node: Node, unit: str) -> int:
    """Freezes a daemon, shows that it no longer answers, and returns its pid."""
    pid = node.freeze(unit)
    assert not node.ok(ANSWERS[unit], timeout=1)
    return pid


def drop_in(node: Node, unit: str, text: str) -> None:
    node.write(f"/etc/systemd/system/{unit}.service.d/test.conf", text)
    node.sh("systemctl daemon-reload")


def turn_off_live_restore(node: Node) -> None:
    node.sh("""sed -i 's/"live-restore": true/"live-restore": false/' /etc/docker/daemon.json""")
    node.sh("systemctl restart docker")
    assert node.sh("docker info -f '{{.LiveRestoreEnabled}}'") == "false"


def start_proxy(node: Node, mode: str = "pass") -> None:
    node.put(Path(__file__).with_name("daemon_proxy.py"), "/run/lab/daemon_proxy.py")
    node.write("/run/proxy-mode", mode)
    node.spawn("proxy", "exec python3 /run/lab/daemon_proxy.py")
    wait_until(lambda: node.ok("ctr -a /run/proxy.sock version"), what="the proxy")


def results(incident: dict) -> list[str]:
    return [f"{action['action']}:{action['result']}" for action in incident["actions"]]
