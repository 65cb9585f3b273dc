"""Plays faults and harmless events on lab nodes, and scores the watchdog and its peers. See docs/campaign.md."""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys
import threading
import time
import traceback
from itertools import chain
from pathlib import Path
from random import Random
from typing import Iterator, TextIO

sys.dont_write_bytecode = True
sys.path.insert(1, str(Path(__file__).resolve().parent.parent / "lab"))

import growth  # noqa: E402
import plan  # noqa: E402
import score  # noqa: E402
import stage  # noqa: E402
import tables  # noqa: E402
from contenders import POLICY_IN_WORDS, RunningPeer, Watchdog  # noqa: E402
from events import FAULTS, HARMLESS  # noqa: E402
from harness import Node, Pace  # noqa: E402
from harness.peers import Peer, peers  # noqa: E402
from referee import Record, Referee  # noqa: E402

WATCHDOG_FAILED, LAB_FAILED, INTERRUPTED = 1, 2, 130


class Log:
    """One JSON line for each event and sample, written at once so that a run that is cut short can be scored."""

    def __init__(self, file: TextIO) -> None:
        self.lines: list[Record] = []
        self.closed = False
        self._file, self._lock = file, threading.Lock()

    def add(self, line: Record) -> None:
        with self._lock:
            if self.closed:
                raise InterruptedError
            self.lines.append(line)
            print(json.dumps(line), file=self._file, flush=True)


class Run(threading.Thread):
    """One contender on one node."""

    def __init__(self, options: argparse.Namespace, log: Log, number: int, rounds: list[plan.Round],
                 peer: Peer | None = None) -> None:
        super().__init__(daemon=True)
        self._options, self._log, self._number, self._rounds, self._peer = options, log, number, rounds, peer
        self._packages = " ".join(sorted({kind.packages for kind in chain(*kinds(options, peer))} - {""}))
        environment = {"LAB_OWNER": str(os.getpid()), "LAB_PACKAGES": self._packages}
        self.node = Node(f"campaign-{os.getpid()}-{number}", environment)
        self.finished = False
        self._began = self._sampled = 0.0

    def run(self) -> None:
        try:
            self._play()
            self.finished = True
        except Exception:
            # Ctrl-C also ends the command under way, perhaps before the main thread has noticed.
            time.sleep(1)
            if not self._log.closed:
                print(f"{self.node.name} has failed:\n{traceback.format_exc()}", file=sys.stderr)
        finally:
            if not self._log.closed:
                self.end()

    def end(self) -> None:
        if self._began and not self._peer:
            journal = self.node.sh("journalctl -q -o short-precise -u runtime-watchdog", check=False, timeout=20)
            self._options.log.with_suffix(f".{self._number}.journal").write_text(journal.stdout)
            self._began = 0
        self.node.lab("down", check=False)

    def _play(self) -> None:
        node, options, pace = self.node, self._options, Pace(long=not self._options.quick)
        node.lab("up", "--k8s")
        stage.set_up(node, options.load)
        if self._peer:
            contender = RunningPeer(node, self._peer)
        else:
            node.lab("install", options.program.resolve())
            contender = Watchdog(node, pace, fake_clock="libfaketime" in self._packages)
        self._began = time.monotonic()
        referee = Referee(node, contender, pace, self._sample)
        for each in chain(self._rounds, self._encores()):
            for record in referee.play(each):
                self._log.add(record)
                print(progress_line(record), file=sys.stderr, flush=True)

    def _encores(self) -> Iterator[plan.Round]:
        """More rounds, until --minutes are over."""
        random = Random(f"{self._options.seed}/{self._number}")
        faults, harmless = ([kind for kind in deck if not kind.once] for deck in kinds(self._options, None))
        rounds: list[plan.Round] = []
        while not self._peer and time.monotonic() < self._began + 60 * self._options.minutes:
            rounds = rounds or plan.make_rounds(random, faults, harmless, (len(faults), len(harmless)))
            yield rounds.pop()

    def _sample(self) -> None:
        if not self._peer and time.monotonic() >= self._sampled + growth.PERIOD_SECONDS:
            self._sampled = time.monotonic()
            self._log.add(growth.sample(self.node, self._sampled - self._began))


def progress_line(record: Record) -> str:
    notes = [f"{key.replace('_', ' ')} {record[key]}"
             for key in ("with", "named_after", "recovered_after", "wrong_claims", "needless_repairs", "lost_containers", "error")
             if record[key]]
    verdict = "void" if record["error"] else "MISS" if score.has_failed(record) else "ok"
    return f"{time.strftime('%T')} {record['contender']} {record['node'].rpartition('-')[2]} {verdict} {record['tag']}: {'; '.join(notes)}"


def kinds(options: argparse.Namespace, peer: Peer | None) -> list[list[plan.Kind]]:
    """The faults and the harmless events to choose from."""
    return [
        [kind for kind in deck if (not options.only or kind.name() in options.only) and not (peer and kind.ours_only)]
        for deck in (FAULTS, HARMLESS)
    ]


def make_plans(options: argparse.Namespace) -> list[tuple[list[plan.Round], Peer | None]]:
    random = Random(options.seed)
    rounds = plan.make_rounds(random, *kinds(options, None), (options.faults, options.harmless))
    plans = [(share, None) for share in plan.shard(random, rounds, options.nodes)] if options.nodes else []
    for peer in peers() if options.peer_events else []:
        counts = (options.peer_events, options.peer_events)
        plans.append((plan.make_rounds(Random(options.seed), *kinds(options, peer), counts), peer))
    return plans


def play(options: argparse.Namespace) -> tuple[list[Record], int]:
    """The records, and the exit code if the watchdog makes no mistake."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with options.log.open("w") as file:
        log = Log(file)
        runs = [Run(options, log, number, *each) for number, each in enumerate(make_plans(options), 1)]
        try:
            for run in runs:
                run.start()
            for run in runs:
                run.join()
        except KeyboardInterrupt:
            log.closed = True
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            for run in runs:
                run.end()
            return log.lines, INTERRUPTED
    return log.lines, 0 if all(run.finished for run in runs) else LAB_FAILED


def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    names = [kind.name() for kind in FAULTS + HARMLESS]
    parser = argparse.ArgumentParser(prog="./dev campaign", description=__doc__, epilog=f"Events: {', '.join(names)}.")
    add = parser.add_argument
    # ./dev passes it.
    add("program", type=Path, help=argparse.SUPPRESS)
    for option, default, meaning in (
        ("--seed", 1, "decides the events, their order and their pairs"),
        ("--faults", 100, "how many faults to play"),
        ("--harmless", 100, "how many harmless events to play"),
        ("--nodes", 5, "how many nodes share these events"),
        ("--minutes", 0, "go on with more events until each node has run this long"),
        ("--peer-events", 12, "each peer gets N faults and N harmless events"),
        ("--load", 5, "each node's CPU load, in percent of one core"),
    ):
        add(option, type=count, default=default, metavar="N", help=f"{meaning} (default: {default})")
    add("--quick", action="store_true", help="shorten the policy's periods and age limits")
    add("--only", nargs="+", metavar="EVENT", choices=names, help="choose only from these events (default: all)")
    add("--log", type=Path, default=Path("build/campaign.jsonl"), metavar="FILE",
        help="one JSON line for each event; the watchdog's journals go beside it (default: %(default)s)")
    add("--plan", action="store_true", help="print the plan, and play nothing")
    add("--score", action="store_true", help="score the log of an earlier run, and play nothing")
    options = parser.parse_args()
    if options.score and not options.log.is_file():
        parser.error(f"there is no log to score at {options.log}")
    return options


def main() -> int:
    options = parse_options()
    if options.plan:
        for number, (rounds, peer) in enumerate(make_plans(options), 1):
            print(f"Node {number}, {peer.name if peer else Watchdog.name}:")
            print("".join(f"  {' + '.join(kind.name() for kind in each)}\n" for each in rounds), end="")
        return 0
    if options.score:
        lines, code = [json.loads(line) for line in options.log.read_text().splitlines()], 0
    else:
        options.log.parent.mkdir(parents=True, exist_ok=True)
        print(f"Seed {options.seed}. The policy is {POLICY_IN_WORDS}{', with shorter durations' * options.quick}.\n")
        lines, code = play(options)
    print(tables.render(lines))
    ours = [line for line in lines if line.get("contender") == Watchdog.name]
    if any(map(score.has_failed, ours)):
        return WATCHDOG_FAILED
    return code or (LAB_FAILED if any(record["error"] for record in ours) else 0)


if __name__ == "__main__":
    sys.exit(main())
