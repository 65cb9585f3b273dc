"""What the watchdog holds, sampled throughout a run."""

from __future__ import annotations

from itertools import combinations
from statistics import median, mode
from typing import Any

from harness import Node

Sample = dict[str, Any]

PERIOD_SECONDS = 20
WARM_UP_SECONDS = 600
LEAST_SAMPLES = 8
MEASURES = {"pss_kib": "PSS, KiB", "anonymous_kib": "Anonymous memory, KiB", "fds": "Open files",
            "processes": "Processes", "state_kib": "State folder, KiB"}
MEMORY = ("pss_kib", "anonymous_kib")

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
    return {"node": node.name, "profile": node.profile, "seconds": round(seconds), "pid": pid, **dict(zip(MEASURES, values))}


def warm(samples: list[Sample]) -> list[Sample]:
    """Those of one node's longest-lived watchdog after its warm-up. Empty if that is too short to tell."""
    pid = mode(each["pid"] for each in samples)
    own = [each for each in samples if each["pid"] == pid]
    own = [each for each in own if each["seconds"] >= own[0]["seconds"] + WARM_UP_SECONDS]
    return own if len(own) >= LEAST_SAMPLES else []


def ends(samples: list[Sample], measure: str) -> tuple[float, float]:
    """The medians of the first and the last quarter."""
    values, size = [each[measure] for each in samples], len(samples) // 4
    return median(values[:size]), median(values[-size:])


def per_hour(samples: list[Sample], measure: str) -> float:
    """The median slope between any two samples, which a worker that comes and goes does not move."""
    return 3600 * median((b[measure] - a[measure]) / (b["seconds"] - a["seconds"]) for a, b in combinations(samples, 2))
