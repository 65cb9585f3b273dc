"""Ways to kill the watchdog, and to see that it still does its job."""

from __future__ import annotations

from faults.daemons import wedge
from harness import Node

STATE = "/var/lib/runtime-watchdog"


def gaps(node: Node) -> dict[str, str]:
    """The message of each kind of gap in `status`."""
    return {gap["kind"]: gap["message"] for gap in node.watchdog.status().get("gaps", [])}


def restart_count(node: Node) -> int:
    return int(node.unit_property("runtime-watchdog", "NRestarts"))


def replace_containerd(node: Node) -> None:
    """Wedges containerd, and waits until the watchdog has started a new one."""
    frozen = wedge(node, "containerd")
    node.wait_until(lambda: node.main_pid("containerd") not in (0, frozen), what="a new containerd")


def recover_once(node: Node) -> None:
    replace_containerd(node)
    node.watchdog.wait_until_healthy()


def wait_for_new_watchdog(node: Node, old: int) -> None:
    node.wait_until(lambda: node.watchdog.pid() not in (0, old) and node.watchdog.status(), what="our restart")


def kill_watchdog(node: Node) -> None:
    old = node.watchdog.pid()
    node.signal(old, "KILL")
    wait_for_new_watchdog(node, old)
