"""Freezes or deadlocks containerd, and times whoever is watching it."""

from __future__ import annotations

from typing import NamedTuple

from harness import Node

STOP = 'kill -STOP "$pid"'
# Longer than the slowest peer's three failures of 60 s.
GIVE_UP = 200

SCRIPT = """
    now() {{ read -r seconds _ </proc/uptime; echo "$1 $seconds"; }}
    pid=$(systemctl show --value -p MainPID containerd); [ "$pid" -gt 1 ]
    trap 'kill -CONT "$pid" 2>/dev/null || true' EXIT
    {fault}
    now frozen
    until {has_noticed}; do sleep 0.25; ((SECONDS < {give_up})) || exit 0; done; now detected
    while [ -e "/proc/$pid" ]; do sleep 0.05; ((SECONDS < {give_up})) || exit 0; done
    until python3 /run/lab/cri_wire.py /run/containerd/containerd.sock ListContainers '' '' | grep -q '^b'; do
        ((SECONDS < {give_up})) || exit 0
    done
    now answered
"""


class Recovery(NamedTuple):
    """Seconds from the freeze; None for what did not happen in time."""

    detected: float | None
    answered: float | None


def freeze(node: Node, has_noticed: str, fault: str = STOP) -> Recovery:
    """`has_noticed` is a shell condition. A containerd that nobody has replaced is thawed at the end."""
    output = node.sh(SCRIPT.format(fault=fault, has_noticed=has_noticed, give_up=GIVE_UP), timeout=2 * GIVE_UP)
    times = {event: float(at) for event, at in map(str.split, output.splitlines())}
    return Recovery(*(times[event] - times["frozen"] if event in times else None for event in Recovery._fields))


def survives_a_stall(node: Node, seconds: int) -> bool:
    """Whether containerd is still the same process, half a minute after a stall."""
    pid = node.main_pid("containerd")
    node.sh(f"[ {pid} -gt 1 ]; kill -STOP {pid}; sleep {seconds}; kill -CONT {pid} || true; sleep 30")
    return node.main_pid("containerd") == pid
