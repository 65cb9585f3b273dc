"""Measures what the watchdog costs, and how soon it recovers a frozen containerd, in a lab node."""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "lab"))

from harness import Node  # noqa: E402

# Start-up work, such as the first sweep of every shim, is no part of the steady cost.
WARM_UP = 60
PEERS = {
    "docker-ps-loop": "while :; do timeout 60 docker ps >/dev/null; sleep 60; done",
    "client-loop": "while :; do timeout 10 docker ps >/dev/null; sleep 10; done",
}
# Only the limits on repeating a repair are lifted.
MANY_RESTARTS = "[Watchdog]\nBackoffSec=0\n[Rule RuntimeUnresponsive]\nBudget=100/1h\n"
FREEZE_AND_TIME = """
    pid=$(systemctl show --value -p MainPID containerd); [ "$pid" -gt 1 ]
    kill -STOP "$pid"; start=$EPOCHREALTIME
    until systemctl show -p StatusText runtime-watchdog | grep -q RuntimeUnresponsive; do sleep 0.2; done
    detected=$EPOCHREALTIME
    until [ ! -e "/proc/$pid" ] && ctr --connect-timeout 200ms version >/dev/null 2>&1; do sleep 0.2; done
    echo "$start $detected $EPOCHREALTIME"
"""


def cpu_ms(node: Node, unit: str) -> float:
    """Of the unit's whole cgroup, so children that have ended count too."""
    stat = node.sh(f"cat /sys/fs/cgroup/{{,unified/}}system.slice/{unit}.service/cpu.stat", check=False)
    return int(stat.split()[1]) / 1000


def cpu_ms_a_minute(node: Node, units: list[str], seconds: int) -> dict[str, float]:
    before = {unit: (cpu_ms(node, unit), time.monotonic()) for unit in units}
    time.sleep(seconds)
    return {unit: (cpu_ms(node, unit) - cpu) * 60 / (time.monotonic() - at) for unit, (cpu, at) in before.items()}


def pss_mib(node: Node) -> float:
    main = node.watchdog.pid()
    lines = node.sh(f"for pid in {main} $(pgrep -P {main}); do grep ^Pss: /proc/$pid/smaps_rollup; done")
    return sum(int(line.split()[1]) for line in lines.splitlines()) / 1024


def check_seconds(node: Node) -> float:
    start, end = node.sh("echo $EPOCHREALTIME; runtime-watchdog check >/dev/null; echo $EPOCHREALTIME").split()
    return float(end) - float(start)


def recover(node: Node) -> tuple[float, float]:
    start, detected, answered = map(float, node.sh(FREEZE_AND_TIME, timeout=400).split())
    node.watchdog.wait_until_healthy()
    return detected - start, answered - start


def spread(values: list[float]) -> str:
    return f"median {statistics.median(values):.2f}, worst {max(values):.2f}"


def measure(node: Node, pods: int, seconds: int, tries: int) -> dict[str, str]:
    node.pods(*(f"pod-{number}" for number in range(pods)))
    for name, script in PEERS.items():
        node.spawn(name, script)
    without = cpu_ms_a_minute(node, ["containerd", *PEERS], seconds)

    node.watchdog.start(MANY_RESTARTS)
    time.sleep(WARM_UP)
    with_us = cpu_ms_a_minute(node, ["containerd", "runtime-watchdog"], seconds)
    figures = {
        "PSS, MiB": f"{pss_mib(node):.1f}",
        "Our CPU, ms a minute": f"{with_us['runtime-watchdog']:.0f}",
        **{f"CPU of the {name}, ms a minute": f"{without[name]:.0f}" for name in PEERS},
        "containerd and shims without us, % of a core": f"{without['containerd'] / 600:.2f}",
        "containerd and shims with us, % of a core": f"{with_us['containerd'] / 600:.2f}",
        "`check`, s": spread([check_seconds(node) for _ in range(5)]),
    }
    if tries > 0:
        detected, answered = zip(*(recover(node) for _ in range(tries)))
        figures["Freeze to detection, s"] = spread(list(detected))
        figures["Freeze to answer, s"] = spread(list(answered))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--pods", type=int, nargs="+", default=[11, 110, 250])
    parser.add_argument("--seconds", type=int, default=300, help="the length of each CPU measurement")
    parser.add_argument("--tries", type=int, default=10, help="how often to freeze containerd")
    arguments = parser.parse_args()

    columns = {}
    for pods in arguments.pods:
        node = Node(f"bench-{os.getpid()}", {"LAB_OWNER": str(os.getpid())})
        try:
            node.lab("up", "--k8s")
            node.lab("install", arguments.program.resolve())
            columns[f"{pods} pods"] = measure(node, pods, arguments.seconds, arguments.tries)
        finally:
            node.lab("down")
    print(f"| measure | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")


if __name__ == "__main__":
    main()
