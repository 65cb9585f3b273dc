"""From a seed to each node's rounds. A round is one event, or a pair."""

from __future__ import annotations

from random import Random

from events import Event

Kind = type[Event]
Round = tuple[Kind, ...]

PAIRED_SHARE = 0.75
SECONDS_BETWEEN_ROUNDS = 25


def deal(random: Random, kinds: list[Kind], count: int) -> list[Kind]:
    """Like cards, so that no kind comes twice before all have come. The classic ones lie on top."""
    dealt = sorted(random.sample(kinds, len(kinds)), key=lambda kind: not kind.classic)
    repeatable = [kind for kind in kinds if not kind.once]
    while repeatable and len(dealt) < count:
        dealt += random.sample(repeatable, len(repeatable))
    return dealt[:count]


def can_follow(first: Kind, second: Kind) -> bool:
    spoils = first.breaks & (second.needs | second.keeps | second.breaks) or second.breaks & first.keeps
    alone = any(kind.breaks >= {"containerd", "docker", "kubelet"} for kind in (first, second))
    return not spoils and not alone and first is not second


def make_rounds(random: Random, faults: list[Kind], harmless: list[Kind], counts: tuple[int, int]) -> list[Round]:
    waiting = deal(random, faults, counts[0]) + deal(random, harmless, counts[1])
    random.shuffle(waiting)
    rounds: list[Round] = []
    while waiting:
        kind = waiting.pop()
        pairs = [pair for other in waiting for pair in ((kind, other), (other, kind)) if can_follow(*pair)]
        if pairs and random.random() < PAIRED_SHARE:
            pair = random.choice(pairs)
            waiting.remove(pair[1] if pair[0] is kind else pair[0])
            rounds.append(pair)
        else:
            rounds.append((kind,))
    return rounds


def seconds_of(rounds: list[Round]) -> int:
    return sum(max(kind.seconds for kind in each) + SECONDS_BETWEEN_ROUNDS for each in rounds)


def shard(random: Random, rounds: list[Round], nodes: int) -> list[list[Round]]:
    """Into shares of about the same length."""
    shares: list[list[Round]] = [[] for _ in range(nodes)]
    for each in sorted(rounds, key=lambda each: seconds_of([each]), reverse=True):
        min(shares, key=seconds_of).append(each)
    for share in shares:
        random.shuffle(share)
    return shares
