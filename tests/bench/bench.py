"""Measures what the watchdog and its peers cost, and how soon each recovers a frozen containerd, in lab nodes."""

from __future__ import annotations

import argparse
import os
import random
import re
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "lab"))

from faults.daemons import DEADLOCK  # noqa: E402
from faults.tasks import put_scripts  # noqa: E402
from freeze import GIVE_UP, STOP, Recovery, freeze, survives_a_stall  # noqa: E402
from harness import Node  # noqa: E402
from harness.peers import Peer, peers  # noqa: E402
from meters import Window, check_seconds  # noqa: E402

Column = dict[str, str]

US = "runtime-watchdog"
# Start-up work, such as the first sweep of every shim, is no part of the steady cost.
WARM_UP = 60
# Only the limits on repeating a repair are lifted.
MANY_RESTARTS = "[Watchdog]\nBackoffSec=0\n[Rule RuntimeUnresponsive]\nBudget=100/1h\n"
WE_HAVE_NOTICED = f"systemctl show -p StatusText {US} | grep -q RuntimeUnresponsive"
# Docker has no container here, so this is the least that a client program can cost.
IDLE_CLIENT = Peer("idle-client-loop", "while :; do timeout 60 docker ps >/dev/null; sleep 10; done")
FAKE_SOCKET = "/run/lab/crowded.sock"


@contextmanager
def lab_node(program: Path, *options: str) -> Iterator[Node]:
    node = Node(f"bench-{os.getpid()}", {"LAB_OWNER": str(os.getpid())})
    try:
        node.lab("up", *options)
        node.lab("install", program.resolve())
        put_scripts(node)
        yield node
    finally:
        node.lab("down")


def report(stage: str) -> None:
    print(f"Measuring {stage}.", file=sys.stderr)


def spread(values: Sequence[float | None], digits: int = 1) -> str:
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return f"not in {GIVE_UP} s" + (f", in {len(values) - len(known)} of {len(values)}" if known else "")
    median = f"{statistics.median(known):.{digits}f}"
    return median if len(known) == 1 else f"{median} ({max(known):.{digits}f})"


def steady_cost(node: Node, others: list[Peer], seconds: int) -> Column:
    report(f"the steady cost, for {WARM_UP + seconds} s")
    node.watchdog.wait_until_healthy()
    time.sleep(WARM_UP)
    names = {US: US} | {peer.unit: peer.name for peer in others}
    window = Window(node, list(names), seconds)
    return {
        **{f"PSS of {name}, MiB": spread(window.pss_mib[unit]) for unit, name in names.items() if name in (US, "npd")},
        **{f"CPU of {name}, ms a minute": f"{window.cpu_ms_a_minute[unit]:.0f}" for unit, name in names.items()},
        "`check`, s": spread([check_seconds(node) for _ in range(10)], digits=2),
    }


def caused_cost(node: Node, seconds: int) -> Column:
    """The kubelet is stopped meanwhile: its own calls vary by more than all of ours."""
    report(f"the runtime's CPU with and without us, for {2 * seconds} s")
    node.sh("systemctl stop kubelet")
    with_us = Window(node, ["containerd"], seconds).cpu_ms_a_minute["containerd"]
    node.watchdog.stop()
    without = Window(node, ["containerd"], seconds).cpu_ms_a_minute["containerd"]
    node.sh("systemctl start kubelet")
    return {"CPU that we cause in containerd and its shims, % of a core": f"{(with_us - without) / 600:.2f}"}


def recovery_rows(name: str, recoveries: list[Recovery], fault: str = "Freeze") -> Column:
    return {
        f"{fault} to detection by {name}, s": spread([recovery.detected for recovery in recoveries]),
        f"{fault} to answer with {name}, s": spread([recovery.answered for recovery in recoveries]),
    }


def recoveries_from(node: Node, fault: str, tries: int) -> list[Recovery]:
    phases = random.Random(1)
    recoveries = []
    for _ in range(tries):
        node.watchdog.wait_until_healthy()
        # Or else each fault would fall at the same point between two probes.
        time.sleep(5 + phases.uniform(0, 5))
        recoveries.append(freeze(node, WE_HAVE_NOTICED, fault))
    return recoveries


def our_recovery(node: Node, tries: int) -> Column:
    report(f"freezes and deadlocks under {US}")
    node.watchdog.start()
    rows = recovery_rows(US, recoveries_from(node, STOP, tries))
    rows |= recovery_rows(US, recoveries_from(node, DEADLOCK.format(pid="$pid"), max(tries // 3, 1)), "Deadlock")
    node.watchdog.wait_until_healthy()
    stall = "none" if survives_a_stall(node, 10) else "RESTARTED"
    node.watchdog.stop()
    return rows | {f"Restarts by {US} for a 10 s stall": stall}


def peer_recovery(node: Node, peer: Peer) -> Column:
    report(f"a freeze under {peer.name}, for up to {GIVE_UP} s")
    peer.start(node, npd_checks=("containerd",))
    time.sleep(5)
    recovery = freeze(node, f"grep -q detected {peer.log}")
    peer.stop(node)
    return recovery_rows(peer.name, [recovery])


def measure_pods(pods: int, arguments: argparse.Namespace) -> Column:
    with lab_node(arguments.program, "--k8s") as node:
        node.pods(*(f"pod-{number}" for number in range(pods)))
        others = [*peers(), IDLE_CLIENT]
        for peer in others:
            peer.start(node, npd_checks=("containerd",))
        node.watchdog.start(MANY_RESTARTS)
        column = steady_cost(node, others, arguments.seconds)
        for peer in others:
            peer.stop(node)
        column |= caused_cost(node, arguments.seconds)
        if arguments.tries > 0:
            column |= our_recovery(node, arguments.tries)
        for peer in peers() if pods in arguments.peers_at else []:
            column |= peer_recovery(node, peer)
        return column


def measure_fake(containers: int, arguments: argparse.Namespace) -> Column:
    with lab_node(arguments.program) as node:
        node.sh("systemctl stop docker.socket docker containerd")
        node.put(HERE / "crowded_cri.py", "/run/lab/crowded_cri.py")
        node.spawn("crowded", f"exec python3 /run/lab/crowded_cri.py {FAKE_SOCKET} {containers}")
        node.wait_until(lambda: node.ok(f"test -S {FAKE_SOCKET}"), what="the fake CRI server")
        node.watchdog.start(f"[Runtime crio]\nEndpoint={FAKE_SOCKET}\nUnit=crowded.service\n[Kubernetes]\nAccess=off\n")
        return steady_cost(node, [], arguments.seconds)


def print_table(columns: dict[str, Column]) -> None:
    print(f"| measure | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        print(f"| {row} | {' | '.join(column.get(row, '') for column in columns.values())} |")
    print("\nTwo figures are the median and, in brackets, the worst.")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{os.cpu_count()} cores of {model[1] if model else os.uname().machine}, Linux {os.uname().release}.")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        epilog="The defaults take about an hour. A list with no number skips that part. "
        "If PEER_NPD names a folder with node-problem-detector and health-checker, that runs too.",
    )
    parser.add_argument("program", type=Path, help=argparse.SUPPRESS)
    counts = {"type": int, "nargs": "*", "metavar": "N"}
    parser.add_argument("--pods", **counts, default=[11, 110, 250], help="real pods, up to 250")
    parser.add_argument("--fake", **counts, default=[250, 2500], help="containers of a fake CRI server")
    parser.add_argument("--peers-at", **counts, default=[110], help="the pod counts at which peers face a freeze")
    parser.add_argument("--seconds", type=int, default=150, help="the length of each measurement; under 60 it misses slow probes")
    parser.add_argument("--tries", type=int, default=10, help="how often the watchdog faces a freeze; a third as often, a deadlock")
    arguments = parser.parse_args()
    if arguments.seconds < 1 or not all(0 < pods <= 250 for pods in arguments.pods):
        parser.error("--seconds is at least 1, and --pods from 1 to 250")

    runs = [(f"{count} pods", measure_pods, count) for count in arguments.pods]
    runs += [(f"{count} fake containers", measure_fake, count) for count in arguments.fake]
    columns = {}
    try:
        for title, measure, count in runs:
            report(f"with {title}")
            columns[title] = measure(count, arguments)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        if columns:
            print_table(columns)


if __name__ == "__main__":
    main()
