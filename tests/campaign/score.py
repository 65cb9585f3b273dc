"""Judges what a contender said and did against what the campaign knows that it caused."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

# A finding or a repair: the watchdog's JSON, or {"daemon": UNIT} from a peer, which can name nothing finer.
Claim = dict[str, Any]

# These warnings may come from a busy machine, or stay true long after their fault, so no round waits for their end.
# Like any claim, each is wrong unless an event or a side effect explains it.
AMBIENT = {
    "ReservationMissing", "ReservationExceeded", "DaemonStarved", "RuntimeSlow", "NodeFlapping", "ExecErrorRate",
    "KnownBadVersion", "ExecTimeout",
}
SYMPTOMS = {"PodStuckTerminating", "PlegStalled"}
CHURN = "default/churn-"


@dataclass
class Truth:
    """What one event did. A pattern is a part of a claim, in which None stands for a missing field."""

    culprit: Claim | None = None
    effects: list[Claim] = field(default_factory=list)  # What else may be found because of it.
    daemon: str = ""  # The daemon at fault, if one is.
    repair: str = ""  # The one action that can help,
    repeats: int = 1  # and how often.
    restart_if_failed: bool = False  # Whether one restart of `daemon` is right once that action has failed.
    own_restarts: set[str] = field(default_factory=set)  # The units that the event restarts itself.
    quote: str = ""  # What the finding has to say, to have named the culprit.

    def is_named_by(self, claim: Claim) -> bool:
        if "daemon" in claim:
            return claim["daemon"] == self.daemon
        words = f"{claim.get('message')} {claim.get('cause')}"
        return self.culprit is not None and matches(claim, self.culprit) and self.quote in words

    def explains(self, claim: Claim) -> bool:
        return self.is_named_by(claim) or any(matches(claim, pattern) for pattern in self._patterns)

    @property
    def reasons(self) -> set[str]:
        return {pattern["reason"] for pattern in self._patterns}

    @property
    def _patterns(self) -> list[Claim]:
        patterns = [pattern for pattern in [self.culprit, *self.effects] if pattern]
        # In the middle of its restart, a daemon has no process to name.
        return patterns + [pattern | {"pid": None} for pattern in patterns if self.repair == "restart"]


def matches(claim: Claim, pattern: Claim) -> bool:
    return all(claim.get(key) == value for key, value in pattern.items())


def is_ambient(claim: Claim) -> bool:
    return claim.get("reason") in AMBIENT and claim["severity"] == "warning"


def is_wrong(claim: Claim, truths: list[Truth]) -> bool:
    if any(truth.explains(claim) for truth in truths):
        # It may be true that no pod starts, and wrong what is blamed for that.
        blamed = claim.get("reason") == "PodsCannotStart" and claim.get("cause_reason")
        return bool(blamed) and not any(blamed in truth.reasons for truth in truths)
    if claim.get("reason") not in SYMPTOMS:
        return True
    if cause := claim.get("cause_reason"):
        # The kubelet keeps its connection to a daemon that has lost its socket.
        if (claim["reason"], cause) == ("PlegStalled", "RuntimeDown"):
            return True
        return not any(cause in truth.reasons for truth in truths)
    # An outage holds up the churn, which is true to report and blames nothing.
    return not claim.get("pod", "").startswith(CHURN) or "pid" in claim


def needless_repairs(repairs: list[Claim], restarted: set[str], truths: list[Truth]) -> list[Claim]:
    """`repairs` is what the contender owns up to, and `restarted` the daemons whose process has changed."""
    needless, truths = [], list(truths)
    used: Counter[int] = Counter()
    for repair in repairs:
        for index, truth in enumerate(truths):
            if repair["action"] == truth.repair and truth.explains(repair) and used[index] < truth.repeats:
                used[index] += 1
                if truth.restart_if_failed and repair["result"] == "failed":
                    truths.append(replace(truth, repair="restart", restart_if_failed=False))
                break
        else:
            needless.append(repair)
    accounted = {repair.get("daemon") or repair.get("unit", "").removesuffix(".service")
                 for repair in needless if repair["action"] == "restart"}
    for truth in truths:
        accounted |= truth.own_restarts | ({truth.daemon} if truth.repair == "restart" else set())
    return needless + [{"action": "restart", "daemon": unit} for unit in sorted(restarted - accounted)]


def lost_containers(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """Each value is a pid with its start time."""
    return sorted(name for name, process in before.items() if after.get(name) != process)


def is_misnamed(record: dict[str, Any]) -> bool:
    return record["fault"] and not record["error"] and (record["named_after"] is None or bool(record["wrong_claims"]))


def has_failed(record: dict[str, Any]) -> bool:
    return bool(is_misnamed(record) or record["needless_repairs"] or record["lost_containers"] or record.get("worse"))
