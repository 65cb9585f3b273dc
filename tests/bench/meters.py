"""Reads what the units of a lab node cost. A unit is its whole cgroup, so children count too."""

from __future__ import annotations

import time
from collections.abc import Sequence

from harness import Node


def _cgroup_file(node: Node, unit: str, name: str) -> str:
    return node.sh(f"cat /sys/fs/cgroup/{{,unified/}}system.slice/{unit}.service/{name}", check=False)


def cpu_ms(node: Node, unit: str) -> float:
    return int(_cgroup_file(node, unit, "cpu.stat").split()[1]) / 1000


def pss_mib(node: Node, unit: str) -> float:
    files = " ".join(f"/proc/{pid}/smaps_rollup" for pid in _cgroup_file(node, unit, "cgroup.procs").split())
    return sum(int(line.split()[1]) for line in node.sh(f"grep -h ^Pss: {files}", check=False).splitlines()) / 1024


class Window:
    """The CPU of some units over a stretch of time, and the memory of those in `sampled`."""

    SAMPLES = 10

    def __init__(self, node: Node, units: list[str], seconds: int, sampled: Sequence[str] = ()) -> None:
        before = {unit: (cpu_ms(node, unit), time.monotonic()) for unit in units}
        self.pss_mib: dict[str, list[float]] = {unit: [] for unit in sampled}
        end = time.monotonic() + seconds
        for left in range(self.SAMPLES, 0, -1):
            time.sleep(max(end - time.monotonic(), 0) / left)
            for unit in sampled:
                self.pss_mib[unit].append(pss_mib(node, unit))
        self.cpu_ms_a_minute = {
            unit: (cpu_ms(node, unit) - cpu) * 60 / (time.monotonic() - at) for unit, (cpu, at) in before.items()
        }


def check_seconds(node: Node) -> float:
    """Fails unless the node is found healthy."""
    start, end = node.sh("echo $EPOCHREALTIME; runtime-watchdog check >&2; echo $EPOCHREALTIME").split()
    return float(end) - float(start)
