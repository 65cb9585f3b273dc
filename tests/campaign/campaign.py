"""Plays faults and harmless events on lab nodes, and scores the watchdog and its peers. See docs/campaign.md."""

from __future__ import annotations

import argparse
import itertools
import json
import os
import signal
import sys
import textwrap
import threading
import time
import traceback
from collections import deque
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from random import Random
from typing import Iterator, TextIO

sys.dont_write_bytecode = True
sys.path.insert(1, str(Path(__file__).resolve().parent.parent / "lab"))

import control  # noqa: E402
import growth  # noqa: E402
import plan  # noqa: E402
import score  # noqa: E402
import stage  # noqa: E402
import tables  # noqa: E402
from connected_node import ConnectedNode  # noqa: E402
from contenders import POLICY_IN_WORDS, Contender, Nobody, RunningPeer, Watchdog  # noqa: E402
from events import FAULTS, HARMLESS, Event  # noqa: E402
from harness import Node, Pace  # noqa: E402
from harness.peers import Peer, peers  # noqa: E402
from referee import Record, Referee  # noqa: E402

WATCHDOG_FAILED, LAB_FAILED, INTERRUPTED = 1, 2, 130
BOOTS = 3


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


@dataclass
class Share:
    """The rounds of one contender on one profile. Each of its nodes takes the next when it is free."""

    contender: str
    profile: str
    nodes: int
    rounds: deque[plan.Round]
    peer: Peer | None = None

    def take(self) -> Iterator[plan.Round]:
        while True:
            try:
                yield self.rounds.popleft()
            except IndexError:
                return


class Run(threading.Thread):
    """One contender on one node at a time."""

    _numbers = itertools.count(1)
    # A boot keeps a core busy.
    _booting = threading.Semaphore(len(os.sched_getaffinity(0)))

    def __init__(self, options: argparse.Namespace, log: Log, share: Share) -> None:
        super().__init__(daemon=True)
        self._options, self._log, self._share = options, log, share
        self._is_ours = share.contender == Watchdog.name
        self._kinds = list(chain(*kinds(options, share.profile, share.peer)))
        self._packages = " ".join(sorted({kind.packages for kind in self._kinds} - {""}))
        self._environment = {"LAB_OWNER": str(os.getpid()), "LAB_PACKAGES": self._packages, "PROFILE": share.profile}
        self.failed = False
        self._began = self._sampled = 0.0
        self._name_node()

    def _name_node(self) -> None:
        self._number = next(self._numbers)
        self._node = Node(f"campaign-{os.getpid()}-{self._number}", self._environment)

    def run(self) -> None:
        """A node that does not get well again loses its round, and a new one plays the rest."""
        for _ in range(BOOTS):
            try:
                return self._play(ConnectedNode(self._node.name, self._environment))
            except Exception:
                self.failed = True
                # Ctrl-C also ends the command under way, perhaps before the main thread has noticed.
                time.sleep(1)
                if self._log.closed:
                    return
                print(f"{self._node.name} has failed:\n{traceback.format_exc()}", file=sys.stderr)
            finally:
                if not self._log.closed:
                    self.end()
            if not self._share.rounds:
                return
            self._name_node()

    def end(self) -> None:
        if self._began and self._is_ours:
            for suffix, units in ("journal", "-u runtime-watchdog"), ("daemons", "-u containerd -u docker -u kubelet -u init.scope"):
                journal = self._node.sh(f"journalctl -q -o short-precise {units}", check=False, timeout=20)
                self._options.log.with_suffix(f".{self._number}.{suffix}").write_text(journal.stdout)
            self._began = 0
        self._node.lab("down", check=False)

    def _set_up(self, node: Node, pace: Pace) -> Contender:
        node.lab("up", "--k8s")
        for kind in self._kinds:
            kind.set_up(node)
        stage.set_up(node, self._options.load)
        if not self._is_ours:
            return RunningPeer(node, self._share.peer) if self._share.peer else Nobody()
        node.lab("install", self._options.program.resolve())
        return Watchdog(node, pace, fake_clock="libfaketime" in self._packages)

    def _play(self, node: Node) -> None:
        pace = Pace(long=not self._options.quick)
        with self._booting:
            contender = self._set_up(node, pace)
        self._began = time.monotonic()
        referee = Referee(node, contender, pace, lambda: self._sample(node))
        for each in chain(self._share.take(), self._encores()):
            try:
                self._write(referee.play(each))
            except Exception as error:
                self._write(referee.give_up(error))
                raise

    def _write(self, records: list[Record]) -> None:
        for record in records:
            self._log.add(record)
            print(progress_line(record), file=sys.stderr, flush=True)

    def _encores(self) -> Iterator[plan.Round]:
        """More rounds, until --minutes are over."""
        random = Random(f"{self._options.seed}/{self._number}")
        faults, harmless = ([kind for kind in deck if not kind.once] for deck in kinds(self._options, self._share.profile))
        rounds: list[plan.Round] = []
        while self._is_ours and time.monotonic() < self._began + 60 * self._options.minutes:
            rounds = rounds or plan.make_rounds(random, faults, harmless, (len(faults), len(harmless)))
            yield rounds.pop(random.randrange(len(rounds)))

    def _sample(self, node: Node) -> None:
        if self._is_ours and time.monotonic() >= self._sampled + growth.PERIOD_SECONDS:
            self._sampled = time.monotonic()
            self._log.add(growth.sample(node, self._sampled - self._began))


def progress_line(record: Record) -> str:
    notes = [f"{key.replace('_', ' ')} {record[key]}"
             for key in ("with", "named_after", "recovered_after", "wrong_claims", "needless_repairs", "lost_containers", "error")
             if record[key]]
    missed = record["contender"] != Nobody.name and score.has_failed(record)
    verdict = "void" if record["error"] else "MISS" if missed else "ok"
    return f"{time.strftime('%T')} {record['contender']} {record['profile']} {record['node'].rpartition('-')[2]} {verdict} {record['tag']}: {'; '.join(notes)}"


def kinds(options: argparse.Namespace, profile: str, peer: Peer | None = None) -> list[list[plan.Kind]]:
    """The faults and the harmless events to choose from."""
    return [
        [kind for kind in deck
         if (not options.only or kind.name() in options.only) and profile in kind.profiles and not (peer and kind.ours_only)]
        for deck in (FAULTS, HARMLESS)
    ]


def make_shares(options: argparse.Namespace) -> list[Share]:
    random, shares = Random(options.seed), []
    profiles = options.profiles[:options.nodes]
    for index, profile in enumerate(profiles):
        nodes, *counts = (len(range(index, total, len(profiles))) for total in (options.nodes, options.faults, options.harmless))
        rounds = plan.make_rounds(random, *kinds(options, profile), tuple(counts))
        shares.append(Share(Watchdog.name, profile, nodes, deque(plan.in_order(random, rounds, nodes))))
        if not options.no_control:
            planned = dict.fromkeys(kind for kind in chain(*rounds) if not kind.ours_only)
            decks = [kind for kind in planned if kind.is_fault and kind.ends_pod], [kind for kind in planned if not kind.is_fault]
            rounds = plan.make_rounds(random, *decks, tuple(map(len, decks)), plan.can_follow_undisturbed)
            shares.append(Share(Nobody.name, profile, 1, deque(plan.in_order(random, rounds, 1))))
    for peer in peers() if options.peer_events else []:
        profile, counts = options.profiles[0], (options.peer_events, options.peer_events)
        rounds = plan.make_rounds(Random(options.seed), *kinds(options, profile, peer), counts)
        shares.append(Share(peer.name, profile, 1, deque(plan.in_order(Random(options.seed), rounds, 1)), peer))
    return [share for share in shares if share.rounds or options.minutes]


def interrupt_once(*_: object) -> None:
    """A second signal, such as `timeout` sends, must not cut short the saving of the journals."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def play(options: argparse.Namespace) -> tuple[list[Record], int]:
    """The records, and the exit code if the watchdog makes no mistake."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, interrupt_once)
    with options.log.open("w") as file:
        log = Log(file)
        shares = make_shares(options)
        # In turns, so that no share waits for another's nodes to boot.
        runs = [Run(options, log, share) for turn in range(options.nodes + 1) for share in shares if turn < share.nodes]
        try:
            for run in runs:
                run.start()
            for run in runs:
                run.join()
        except KeyboardInterrupt:
            log.closed = True
            for run in runs:
                run.end()
            return log.lines, INTERRUPTED
    return log.lines, LAB_FAILED if any(run.failed for run in runs) else 0


def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    names = [kind.name() for kind in FAULTS + HARMLESS]
    events = "\n\n".join(
        textwrap.fill(f"{title}: {', '.join(kind.name() for kind in kinds)}.", break_on_hyphens=False)
        for title, kinds in (("Faults", FAULTS), ("Harmless events", HARMLESS))
    )
    parser = argparse.ArgumentParser(
        prog="./dev campaign", description=__doc__, epilog=events, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    # ./dev passes it.
    add("program", type=Path, help=argparse.SUPPRESS)
    for option, default, meaning in (
        ("--seed", 1, "decides the events, their order and their pairs"),
        ("--faults", 100, "how many faults to play"),
        ("--harmless", 100, "how many harmless events to play"),
        ("--nodes", 8, "how many nodes share these events"),
        ("--minutes", 0, "go on with more events until each node has run this long"),
        ("--peer-events", 12, "each peer gets N faults and N harmless events"),
        ("--load", 5, "each node's CPU load, in percent of one core"),
    ):
        add(option, type=count, default=default, metavar="N", help=f"{meaning} (default: {default})")
    add("--profiles", nargs="+", choices=Event.profiles, default=Event.profiles, metavar="PROFILE",
        help="the lab profiles that share the nodes and the events (default: legacy current)")
    add("--no-control", action="store_true", help="boot no node without the watchdog")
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
        for share in make_shares(options):
            minutes = plan.seconds_of(list(share.rounds)) / share.nodes / 60
            print(f"{share.contender} on {share.profile}, nodes: {share.nodes}, minutes: about {minutes:.0f}")
            print("".join(f"  {' + '.join(kind.name() for kind in each)}\n" for each in share.rounds), end="")
        return 0
    if options.score:
        lines, code = [json.loads(line) for line in options.log.read_text().splitlines()], 0
    else:
        options.log.parent.mkdir(parents=True, exist_ok=True)
        print(f"Seed {options.seed}. The policy is {POLICY_IN_WORDS}{', with shorter durations' * options.quick}.\n")
        lines, code = play(options)
    control.compare([line for line in lines if "event" in line])
    print(tables.render(lines))
    ours = [line for line in lines if line.get("contender") == Watchdog.name]
    if any(map(score.has_failed, ours)):
        return WATCHDOG_FAILED
    return code or (LAB_FAILED if any(record["error"] for record in ours) else 0)


if __name__ == "__main__":
    sys.exit(main())
