"""Control tests: one event on a node with the watchdog and on a node without it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from .node import Node

# Two nodes notice the same thing at different points of the kubelet's 1 s and 2 s loops, and of a test's polling.
JITTER = 10


class Ending(NamedTuple):
    """How an event ended on one node."""

    facts: dict[str, Any]  # Exit codes, restart counts and data: all that must be the same on both nodes.
    seconds: float  # From the fault to its end; `math.inf` if it had not ended when the test stopped waiting.


@dataclass
class Pair:
    watched: Node
    control: Node

    def each(self, work: Callable[[Node], Any]) -> list[Any]:
        """Runs on both nodes at once, so that both feel the same load. The watched node's result comes first."""
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(work, (self.watched, self.control)))

    def compare(self, event: Callable[[Node], Ending]) -> tuple[Ending, Ending]:
        """Asserts that the watchdog changed no fact, and made nothing end later."""
        watched, control = self.each(event)
        assert watched.facts == control.facts
        assert watched.seconds <= control.seconds + JITTER
        return watched, control
