"""From a seed to the rounds of one profile. A round is one event, or a pair."""

from __future__ import annotations

from random import Random
from typing import Callable

from events import Event
from events.event import EVERYTHING

Kind = type[Event]
Round = tuple[Kind, ...]

PAIRED_SHARE = 0.9
# A round takes as long as its longer event, so the partner is one of the few that are nearest in length.
PARTNERS = 6
SECONDS_BETWEEN_ROUNDS = 25


def deal(random: Random, kinds: list[Kind], count: int) -> list[Kind]:
    """No kind comes twice before all have come, the classic ones first. After that, the short ones come more often."""
    dealt = sorted(random.sample(kinds, len(kinds)), key=lambda kind: not kind.classic)
    repeatable = [kind for kind in dealt if not kind.once]
    while repeatable and len(dealt) < count:
        dealt.append(min(repeatable, key=lambda kind: dealt.count(kind) * kind.seconds ** 2))
    return dealt[:count]


def can_follow(first: Kind, second: Kind) -> bool:
    spoils = first.breaks & (second.needs | second.keeps | second.breaks) or second.breaks & first.keeps
    alone = any(kind.breaks >= {"containerd", "docker", "kubelet"} for kind in (first, second))
    return not spoils and not alone and first is not second


def delays(one: Kind, other: Kind) -> bool:
    """Whether the time that `other` takes to end says nothing, beside `one`."""
    return other.ends_pod and bool(one.breaks & other.needs & EVERYTHING)


def can_follow_undisturbed(first: Kind, second: Kind) -> bool:
    return can_follow(first, second) and not delays(first, second) and not delays(second, first)


def make_rounds(random: Random, faults: list[Kind], harmless: list[Kind], counts: tuple[int, int],
                fits: Callable[[Kind, Kind], bool] = can_follow) -> list[Round]:
    waiting = deal(random, faults, counts[0]) + deal(random, harmless, counts[1])
    random.shuffle(waiting)
    waiting.sort(key=lambda kind: -kind.seconds)
    rounds: list[Round] = []
    while waiting:
        kind = waiting.pop(0)
        pairs = [pair for other in dict.fromkeys(waiting) for pair in ((kind, other), (other, kind)) if fits(*pair)]
        if pairs and random.random() < PAIRED_SHARE:
            pair = random.choice(pairs[:PARTNERS])
            waiting.remove(pair[1] if pair[0] is kind else pair[0])
            rounds.append(pair)
        else:
            rounds.append((kind,))
    return rounds


def seconds_of(rounds: list[Round]) -> int:
    return sum(max(kind.seconds for kind in each) + SECONDS_BETWEEN_ROUNDS for each in rounds)


def in_order(random: Random, rounds: list[Round], nodes: int) -> list[Round]:
    """For nodes that each take the next round when they are free. No long one comes late, so they finish together."""
    total = seconds_of(rounds) / nodes

    def start(each: Round) -> float:
        return -1 if any(kind.early for kind in each) else random.uniform(0, max(0, total - 2 * seconds_of([each])))

    return sorted(rounds, key=start)
