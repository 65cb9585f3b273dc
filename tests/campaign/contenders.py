"""The watchdog and its peers, each reduced to what it claims and what it repairs."""

from __future__ import annotations

from textwrap import dedent
from typing import Protocol

import control
from events.harmless import CLOCK_OFFSET, FAKE_CLOCK
from faults.daemons import drop_in
from harness import Node, Pace
from harness.peers import Peer
from score import SYMPTOMS, Claim

REPAIRS = {"restart", "kill", "remove", "unmount"}
FIELDS = ("reason", "severity", "runtime", "unit", "pod", "container", "path", "pid", "cause_reason", "message", "cause")

REPAIRED_REASONS = [
    "RuntimeDown", "RuntimeUnresponsive", "KubeletUnresponsive", "ShimUnresponsive", "OciRuntimeHung", "GhostContainer",
    "LeakedShim", "CniHung", "MountBusy", "NetworkNotReady", "KubeletDown", "KubeletDisconnected",
]
POLICY = dedent(
    """
    [Watchdog]
    BackoffSec=0
    [Exec canary]
    Pod=*-exec*
    Command=sh -c 'test ! -e /tmp/hang || sleep 1000; test ! -e /tmp/fail'
    """
) + "".join(f"[Rule {reason}]\nBudget=100/1h\n" for reason in REPAIRED_REASONS)
POLICY_IN_WORDS = "the default, but for `BackoffSec=0`, `Budget=100/1h` for each repair, and one `[Exec]` canary"

# No timeout is shortened, so a busy machine makes no streak.
QUICK = """
    [Check tasks]
    PeriodSec=10s
    [Check exec]
    PeriodSec=6s
    [Check mounts]
    PeriodSec=6s
    [Check kubelet]
    PeriodSec=6s
    [Check resources]
    PeriodSec=4s
    [Rule ShimUnresponsive]
    AfterDeletionSec=10s
    [Rule OciRuntimeHung]
    AfterSec=25s
    [Rule CniHung]
    AfterSec=20s
    KillAfterSec=30s
    [Rule LeakedShim]
    AfterSec=25s
    [Rule KnownBadVersion]
    PeriodSec=20s
    [Rule ExecErrorRate]
    PeriodSec=10s
    [Rule ExecLeftovers]
    PeriodSec=10s
    AfterSec=20s
    [Rule NetworkNotReady]
    AfterSec=30s
    [Rule ReservationExceeded]
    ForSec=20s
"""


class Contender(Protocol):
    name: str

    def claims(self) -> list[Claim]:
        """What it says is wrong now."""

    def history(self) -> tuple[list[Claim], list[Claim]]:
        """The claims on its record, and its repairs, since the last call."""

    def patience(self, seconds: list[int]) -> float:
        """How long it gets for a round whose events should each take so long."""


def _essence(finding: Claim) -> Claim:
    return {key: finding[key] for key in FIELDS if key in finding}


class Watchdog:
    name = "runtime-watchdog"

    def __init__(self, node: Node, pace: Pace, fake_clock: bool) -> None:
        self._watchdog = node.watchdog
        self._actions_seen: dict[str, int] = {}
        if fake_clock:
            node.write(CLOCK_OFFSET, "+0")
            drop_in(node, "runtime-watchdog", FAKE_CLOCK)
        node.watchdog.start(pace.policy(QUICK, POLICY))
        node.watchdog.wait_until_healthy(300)

    def claims(self) -> list[Claim]:
        return [_essence(finding) for finding in self._watchdog.findings()]

    def history(self) -> tuple[list[Claim], list[Claim]]:
        claims, repairs = [], []
        for incident in self._watchdog.incidents():
            if incident["id"] not in self._actions_seen:
                claims.append(_essence(incident))
                claims += [_essence(victim) | {"severity": "critical", "cause_reason": incident["reason"]}
                           for victim in incident.get("victims", []) if victim["reason"] in SYMPTOMS]
            taken = [action for action in incident["actions"]
                     if action["action"] in REPAIRS and action["result"] in ("done", "failed")]
            for action in taken[self._actions_seen.get(incident["id"], 0):]:
                repairs.append(_essence(incident) | {"action": action["action"], "result": action["result"]})
            self._actions_seen[incident["id"]] = len(taken)
        return claims, repairs

    def patience(self, seconds: list[int]) -> float:
        # One fault may hold up the repair of the other, so each gets the time of both.
        return 1.5 * sum(seconds) + 150


class Nobody:
    name = control.NAME

    def claims(self) -> list[Claim]:
        return []

    def history(self) -> tuple[list[Claim], list[Claim]]:
        return [], []

    def patience(self, seconds: list[int]) -> float:
        """By then the watchdog should have ended the fault."""
        return max(seconds)


class RunningPeer:
    # The slowest of them needs a minute's sleep and three timeouts of a minute.
    PATIENCE = 260

    def __init__(self, node: Node, peer: Peer) -> None:
        self.name = peer.name
        self._node, self._peer = node, peer
        self._claimed = self._recorded = 0
        peer.start(node)

    def claims(self) -> list[Claim]:
        notes = self._peer.notes(self._node)
        new, self._claimed = notes[self._claimed:], len(notes)
        return [{"daemon": note.unit} for note in new if note.what == "detected"]

    def history(self) -> tuple[list[Claim], list[Claim]]:
        notes = self._peer.notes(self._node)
        new, self._recorded = notes[self._recorded:], len(notes)
        # Trying one restart again and again counts once.
        units = sorted({note.unit for note in new if note.what == "restarted"})
        return [], [{"action": "restart", "daemon": unit} for unit in units]

    def patience(self, seconds: list[int]) -> float:
        return self.PATIENCE
