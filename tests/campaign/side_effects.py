"""What is true of a node although no event set out to cause it, as measured without the watchdog."""

from __future__ import annotations

import os
import time
from pathlib import Path

import stage
from harness import Node
from pod_log import PodLog
from score import Truth


def warning(reason: str) -> Truth:
    return Truth({"reason": reason, "severity": "warning"})


OF_OVERLOAD = [warning("DaemonStarved"), warning("ExecTimeout"), warning("RuntimeSlow")]
# Their events are undone, but the warning lasts for a period or a window.
LASTING = {"KnownBadVersion", "ReservationExceeded", "RuntimeSlow", "DaemonStarved"}

# From Docker's own files, since the daemon may be frozen.
DOCKER_GHOSTS = f"""
    grep -HoP '"State":{{"Running":true.*?"Pid":\\K\\d+' {stage.DOCKER_DISK}/containers/*/config.v2.json |
        while IFS=: read -r file pid; do test -e /proc/$pid/exe || basename ${{file%/*}}; done
"""
COUNTS = """
    journalctl -o cat -u kubelet | grep -c 'Node became not ready' || true
    journalctl -o cat -u kubelet -u containerd -u docker | grep -cE 'ExecSync .*failed|Error running exec' || true
    grep -c Reserved /etc/kubernetes/kubelet.yaml || true
"""


def is_overloaded() -> bool:
    """More threads want to run than there are cores, not counting this one."""
    runnable = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    return runnable - 1 > len(os.sched_getaffinity(0))


class SideEffects:
    def __init__(self, node: Node, pod_log: PodLog) -> None:
        self._node, self._pod_log = node, pod_log
        self._began = 0.0
        self._leaked_shims: set[int] = set()
        self._without_process: set[str] = set()
        self._ghosts: set[str] = set()
        self._overloaded = self._was_overloaded = False
        self._had_reservations = False
        self._lasting: set[str] = set()

    def begin_round(self) -> None:
        self._began = time.time()
        self._leaked_shims = stage.leaked_shims(self._node)
        self._was_overloaded, self._overloaded = self._overloaded, is_overloaded()

    def observe(self, thorough: bool) -> None:
        self._overloaded |= is_overloaded()
        if thorough:
            self._leaked_shims |= stage.leaked_shims(self._node)
        # Docker misses the exit of a container that ends while containerd is away. Any other exit is over in one poll.
        without_process = set(self._node.sh(DOCKER_GHOSTS, check=False).split())
        self._ghosts |= without_process & self._without_process
        self._without_process = without_process

    def end_round(self, caused: list[Truth]) -> list[Truth]:
        truths = [Truth({"reason": "LeakedShim", "pid": pid}, repair="kill") for pid in self._leaked_shims]
        truths += [Truth({"reason": "GhostContainer", "runtime": "docker", "container": ghost}, repair="remove")
                   for ghost in self._ghosts]
        self._ghosts &= self._without_process
        if self._pod_log.longest_without_start(self._began) >= 120:
            truths.append(Truth({"reason": "PodsCannotStart", "runtime": "containerd"}))
        truths += [Truth({"reason": "PodStuckCreating", "severity": "warning", "pod": f"default/{name}"})
                   for name in self._pod_log.slow_to_start(300)]
        if self._overloaded or self._was_overloaded:
            truths += OF_OVERLOAD
        self._lasting |= LASTING & {reason for truth in caused for reason in truth.reasons}
        not_ready, exec_errors, reservations = map(int, self._node.sh(COUNTS).split())
        # ExecErrorRate stays until its count is below half of the 10 that raise it.
        measured = {"NodeFlapping": not_ready >= 3, "ExecErrorRate": exec_errors >= 5,
                    "ReservationMissing": not (reservations and self._had_reservations)}
        self._had_reservations = bool(reservations)
        return truths + [warning(reason) for reason in self._lasting | {reason for reason in measured if measured[reason]}]
