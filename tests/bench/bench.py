"""Measures what the watchdog and its peers cost, and how soon each recovers a frozen containerd, in lab nodes."""

from __future__ import annotations

import argparse
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "lab"))

from faults.tasks import put_scripts  # noqa: E402
from harness import Node  # noqa: E402
from stages import STAGES, Bench, Rows  # noqa: E402

FAKE_SOCKET = "/run/lab/crowded.sock"
MAX_PODS = 250
# The kubelet must have room for the pods that come and go.
MAX_PODS_WITH_CHURN = 240
AT_EVERY_SIZE = "idle,check,caused,freeze,deadlock,stall"
DEFAULT_PODS = [f"11:{AT_EVERY_SIZE}", "110", f"250:{AT_EVERY_SIZE}"]
STARTED = time.monotonic()


@contextmanager
def lab_bench(arguments: argparse.Namespace, *options: str) -> Iterator[Bench]:
    node = Node(f"bench-{os.getpid()}", {"LAB_OWNER": str(os.getpid())})
    try:
        node.lab("up", *options)
        node.lab("install", arguments.program.resolve())
        put_scripts(node)
        yield Bench(node, arguments.seconds, arguments.warm_up, arguments.tries)
    finally:
        node.lab("down")


def report(text: str) -> None:
    print(f"{time.monotonic() - STARTED:5.0f} s  {text}", file=sys.stderr)


def measure_pods(arguments: argparse.Namespace, columns: dict[str, Rows]) -> None:
    """One node grows from each count to the next."""
    with lab_bench(arguments, "--k8s") as bench:
        running = 0
        for count, stages in sorted(dict(arguments.pods).items()):
            report(f"Starting pods up to {count}")
            bench.run_only(None)
            bench.node.pods(*(f"pod-{number}" for number in range(running, count)))
            running = count
            for name in stages:
                report(f"Stage {name}")
                rows = STAGES[name](bench)
                columns.setdefault(f"{count} pods", {}).update(rows)
                for title, value in rows.items():
                    report(f"  {title}: {value}")


def measure_fake(containers: int, arguments: argparse.Namespace) -> Rows:
    report(f"Measuring with {containers} fake containers")
    with lab_bench(arguments) as bench:
        node = bench.node
        node.sh("systemctl stop docker.socket docker containerd")
        node.put(HERE / "crowded_cri.py", "/run/lab/crowded_cri.py")
        node.spawn("crowded", f"exec python3 /run/lab/crowded_cri.py {FAKE_SOCKET} {containers}")
        node.wait_until(lambda: node.ok(f"test -S {FAKE_SOCKET}"), what="the fake CRI server")
        bench.run_warm(f"[Runtime crio]\nEndpoint={FAKE_SOCKET}\nUnit=crowded.service\n[Kubernetes]\nAccess=off\n")
        return bench.cost("Idle") | bench.check()


def print_table(columns: dict[str, Rows]) -> None:
    print(f"| measure | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        print(f"| {row} | {' | '.join(column.get(row, '') for column in columns.values())} |")
    print("\nTwo figures are the median and, in brackets, the worst.")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{os.cpu_count()} cores of {model[1] if model else os.uname().machine}, Linux {os.uname().release}.")


def pods_and_stages(text: str) -> tuple[int, list[str]]:
    count, _, names = text.partition(":")
    wanted = names.split(",") if names else list(STAGES)
    if unknown := [name for name in wanted if name not in STAGES]:
        raise argparse.ArgumentTypeError(f"there is no stage \"{unknown[0]}\"; the stages are {', '.join(STAGES)}")
    if not count.isdecimal() or not 0 < int(count) <= (MAX_PODS_WITH_CHURN if "churn" in wanted else MAX_PODS):
        raise argparse.ArgumentTypeError(f"N is from 1 to {MAX_PODS}, or to {MAX_PODS_WITH_CHURN} with the stage churn")
    return int(count), [name for name in STAGES if name in wanted]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__,
        epilog=f"The stages are {', '.join(STAGES)}. One that is named after a peer freezes containerd under that peer. "
        f"With neither --pods nor --fake, it runs every stage at 110 pods, and {AT_EVERY_SIZE} at 11 and 250, "
        "and then --fake 250 2500. That takes over an hour. "
        "If PEER_NPD names a folder with node-problem-detector and health-checker, the peer npd runs too.",
    )
    parser.add_argument("program", type=Path, help=argparse.SUPPRESS)
    parser.add_argument(
        "--pods", type=pods_and_stages, nargs="+", metavar="N[:STAGE,...]", help="real pods, with all stages or these"
    )
    parser.add_argument("--fake", type=int, nargs="+", default=[], metavar="N", help="containers of a fake CRI server")
    parser.add_argument("--seconds", type=int, default=150, help="of each window (150); under 60 it misses slow probes")
    parser.add_argument("--warm-up", type=int, default=60, help="seconds from a start to the first window (60)")
    parser.add_argument("--tries", type=int, default=10, help="freezes under the watchdog, and as many deadlocks (10)")
    arguments = parser.parse_args()
    if arguments.seconds < 1 or arguments.tries < 1:
        parser.error("--seconds and --tries are at least 1")
    if not arguments.pods and not arguments.fake:
        arguments.pods, arguments.fake = list(map(pods_and_stages, DEFAULT_PODS)), [250, 2500]

    columns: dict[str, Rows] = {}
    try:
        if arguments.pods:
            measure_pods(arguments, columns)
        for count in arguments.fake:
            columns[f"{count} fake containers"] = measure_fake(count, arguments)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        if columns:
            print_table(columns)


if __name__ == "__main__":
    main()
