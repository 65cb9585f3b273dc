"""What the watchdog holds, sampled throughout a run."""

from __future__ import annotations

from statistics import median
from typing import Any

from harness import Node

Sample = dict[str, Any]

PERIOD_SECONDS = 20
WARM_UP_SECONDS = 300
MEASURES = {"pss_kib": "PSS, KiB", "anonymous_kib": "Anonymous memory, KiB", "fds": "Open files",
            "processes": "Processes", "state_kib": "State folder, KiB"}

SAMPLE = """
    shopt -s nullglob
    pids=$(cat /sys/fs/cgroup/{,unified/}system.slice/runtime-watchdog.service/cgroup.procs 2>/dev/null) || true
    fds=() rollups=()
    for pid in $pids; do fds+=(/proc/$pid/fd/*) rollups+=(/proc/$pid/smaps_rollup); done
    systemctl show --value -p MainPID runtime-watchdog
    cat /dev/null "${rollups[@]}" | awk '/^Pss:/ {pss += $2} /^Anonymous:/ {own += $2} END {print pss + 0, own + 0}'
    echo ${#fds[@]} ${#rollups[@]}
    { du -sk /var/lib/runtime-watchdog || echo 0; } | head -1 | cut -f1
"""


def sample(node: Node, seconds: float) -> Sample:
    pid, *values = map(int, node.sh(SAMPLE).split())
    return {"node": node.name, "seconds": round(seconds), "pid": pid, **dict(zip(MEASURES, values))}


def quarters(samples: list[Sample], measure: str) -> list[float]:
    """The median in each quarter of one node's run after its warm-up. Empty if the run was too short."""
    values = [each[measure] for each in samples if each["seconds"] >= WARM_UP_SECONDS]
    size = len(values) / 4
    return [median(values[round(part * size):round((part + 1) * size)]) for part in range(4)] if size >= 1 else []
