"""Plays rounds on one node, and writes down what came of each event."""

from __future__ import annotations

import os
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Callable, Iterator

import plan
import score
import stage
from contenders import Contender
from events import Event
from harness import Node, Pace
from plan import Round
from pod_log import PodLog
from score import Claim
from side_effects import SideEffects

Record = dict[str, Any]

POLL_SECONDS = 2
# Until a fault is named, the campaign looks at it only in every so many polls.
IDLE_POLLS = 8
SECONDS_TO_CLEAR = 180
DOCKER_FACTS = "{{.State.Status}}, exit code {{.State.ExitCode}}, {{.RestartCount}} restarts"


@dataclass
class Progress:
    event: Event
    began: float | None = None
    named_after: float | None = None
    gone_after: float | None = None
    undone: bool = False
    over: bool = False
    error: str = ""
    facts: dict[str, Any] = field(default_factory=dict)


@contextmanager
def noting_errors(progress: Progress) -> Iterator[None]:
    """The lab's own failure voids the event, and the campaign goes on."""
    try:
        yield
    except Exception as error:
        progress.error = progress.error or f"{type(error).__name__}: {error}"[:1000]
        progress.over = True


def identity(claim: Claim) -> tuple:
    # The exits that are counted stay the same ones when an operator gives the daemon a new process.
    changing = ("message", "cause", "pid") if claim.get("reason") == "RuntimeCrashLooping" else ("message", "cause")
    return tuple((key, value) for key, value in claim.items() if key not in changing)


def subject(claim: Claim) -> tuple:
    """A symptom stays the same one while its cause changes."""
    keys = ("reason", "pod") if claim.get("reason") in score.SYMPTOMS else ("reason", "pod", "container", "pid")
    return tuple(map(claim.get, keys))


class Referee:
    def __init__(self, node: Node, contender: Contender, pace: Pace, on_poll: Callable[[], None]) -> None:
        self._node, self._contender, self._pace, self._on_poll = node, contender, pace, on_poll
        self._numbers = count(1)
        self._bystanders = stage.bystanders(node)
        self._claims: dict[tuple, Claim] = {}
        self._left_over: set[tuple] = set()
        self._polls = 0
        self._host_load = 0.0
        self._began = 0.0
        self._round: list[Progress] = []
        self._pod_log = PodLog(node)
        self._side_effects = SideEffects(node, self._pod_log)
        # How long the contender gets to do something wrong, after naming a fault or after a harmless event.
        self._dwell = pace(6, 15)

    def play(self, kinds: Round) -> list[Record]:
        node = self._node
        self._claims, self._host_load, self._began = {}, 0.0, time.monotonic()
        self._side_effects.begin_round()
        round_ = self._round = [Progress(kind(node, next(self._numbers), self._pace)) for kind in kinds]
        daemons = stage.daemon_pids(node)
        healthy = stage.processes(node, self._bystanders)
        lost = sorted(self._bystanders.keys() - healthy.keys())
        for progress in round_:
            with noting_errors(progress):
                progress.event.prepare()
        spared = {name: pid for progress in round_ for name, pid in progress.event.healthy.items()}
        spared_before = stage.processes(node, spared) if spared else {}

        self._cause(round_)
        self._follow(round_)
        stage.wait_until_well(node)
        if spared:
            lost += score.lost_containers(spared_before, stage.processes(node, spared))
        for progress in reversed(round_):
            with noting_errors(progress):
                if progress.event.in_docker:
                    progress.facts["state"] = progress.event.docker_state(DOCKER_FACTS)
            with noting_errors(progress):
                progress.event.clean_up()
        stage.wait_until_well(node)
        cleared = self._settle()

        lost += score.lost_containers(healthy, stage.processes(node, self._bystanders))
        restarted = {unit for unit, pid in stage.daemon_pids(node).items() if pid != daemons[unit]}
        self._pod_log.read()
        for progress in round_:
            if life := self._pod_log.pods.get(progress.event.tag):
                progress.facts |= {"restarts": life.restarts} | ({"exit code": life.exit_code} if progress.event.ends_pod else {})
        records = self._judge(round_, restarted, lost, cleared)
        if lost:
            self._bystanders = stage.bystanders(node)
        return records

    def give_up(self, error: Exception) -> list[Record]:
        """The records of a round that `play` could not finish."""
        for progress in self._round:
            progress.error = progress.error or f"the node failed: {error}"[:1000]
        return self._records(self._round, list(self._claims.values()), [], [], {"needless_repairs": [], "lost_containers": []}, True)

    def _cause(self, round_: list[Progress]) -> None:
        for progress in round_:
            if progress.error:
                continue
            with noting_errors(progress):
                progress.event.cause()
                progress.began = time.monotonic()
                assert not progress.event.is_fault or progress.event.is_present(), "the fault is not there"

    def _poll(self) -> list[Claim]:
        time.sleep(POLL_SECONDS)
        self._on_poll()
        self._polls += 1
        self._host_load = max(self._host_load, os.getloadavg()[0])
        self._side_effects.observe(thorough=self._polls % IDLE_POLLS == 0)
        claims = self._contender.claims()
        self._left_over &= set(map(identity, claims))
        claims = [claim for claim in claims if identity(claim) not in self._left_over]
        for claim in claims:
            self._claims[identity(claim)] = claim
        return claims

    def _follow(self, round_: list[Progress]) -> None:
        deadline = time.monotonic() + self._contender.patience([each.event.seconds for each in round_])
        while not all(progress.over for progress in round_):
            claims = self._poll()
            for progress in round_:
                if not progress.over:
                    with noting_errors(progress):
                        self._step(progress, claims, time.monotonic() > deadline)
        for progress in round_:
            if progress.error and progress.began and not progress.undone:
                with noting_errors(progress):
                    progress.event.undo()

    def _step(self, progress: Progress, claims: list[Claim], out_of_time: bool) -> None:
        event, age = progress.event, time.monotonic() - progress.began
        if progress.named_after is None and any(map(event.truth.is_named_by, claims)):
            progress.named_after = age
        named = progress.named_after is not None
        look = self._polls % IDLE_POLLS == 0 or not event.is_fault or (named and bool(event.truth.repair))
        if progress.gone_after is None and (look or out_of_time) and not event.is_present():
            progress.gone_after = time.monotonic() - progress.began

        if progress.gone_after is not None:
            progress.over = event.is_fault or age > progress.gone_after + self._dwell
        elif not event.is_fault:
            assert age < 600, "it does not end"
        elif out_of_time or (named and not event.repairable and age > progress.named_after + self._dwell):
            progress.over = progress.undone = True
            event.undo()

    def _settle(self) -> bool:
        """Waits for the contender to take its claims back. One that it keeps does not count in later rounds."""
        deadline = time.monotonic() + SECONDS_TO_CLEAR
        while standing := [claim for claim in self._poll() if not score.is_ambient(claim)]:
            if time.monotonic() > deadline:
                self._left_over |= set(map(identity, standing))
                return False
        return True

    def _judge(self, round_: list[Progress], restarted: set[str], lost: list[str], cleared: bool) -> list[Record]:
        truths = [progress.event.truth for progress in round_]
        truths += self._side_effects.end_round(truths)
        claims = list(self._claims.values())
        recorded, repairs = self._contender.history()
        # An incident can open and end between two polls. It has no cause_reason, so a finding is preferred.
        seen = set(map(subject, claims))
        claims += [claim for claim in recorded if subject(claim) not in seen]
        wrong = [claim for claim in claims if score.is_wrong(claim, truths)]
        harm = {"needless_repairs": score.needless_repairs(repairs, restarted, truths), "lost_containers": lost}
        return self._records(round_, claims, wrong, repairs, harm, cleared)

    def _records(self, round_: list[Progress], claims: list[Claim], wrong: list[Claim], repairs: list[Claim],
                 harm: dict[str, list], cleared: bool) -> list[Record]:
        records = []
        for progress in round_:
            event = progress.event
            if progress.named_after is None and any(map(event.truth.is_named_by, claims)):
                progress.named_after = progress.gone_after
            delayed = any(plan.delays(type(other.event), type(event)) for other in round_ if other is not progress)
            timed = event.ends_pod and not delayed and progress.gone_after
            records.append({
                "contender": self._contender.name,
                "profile": self._node.profile,
                "node": self._node.name,
                "event": event.name(),
                "tag": event.tag,
                "with": next((other.event.name() for other in round_ if other is not progress), None),
                "fault": event.is_fault,
                "repairable": event.repairable,
                "culprit": event.truth.culprit,
                "named_after": progress.named_after and round(progress.named_after, 1),
                "recovered_after": round(progress.gone_after, 1) if event.is_fault and progress.gone_after else None,
                "undone": progress.undone,
                "ended_after": round(progress.gone_after, 1) if timed else None,
                "facts": progress.facts,
                "round_seconds": round(time.monotonic() - self._began),
                "cleared": cleared,
                "host_load": round(self._host_load),
                "claims": [claim for claim in claims if not score.is_ambient(claim)],
                "wrong_claims": wrong,
                "repairs": [repair for repair in repairs if event.truth.explains(repair)],
                "error": progress.error,
                # A pair's harm is written down once.
                **(harm if progress is round_[0] else dict.fromkeys(harm, [])),
            })
        return records
