"""One test, two speeds: shortened through the policy, or at the defaults with --long."""

from dataclasses import dataclass
from textwrap import dedent
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Pace:
    long: bool

    def __call__(self, short: T, long: T) -> T:
        return long if self.long else short

    def policy(self, short: str, always: str = "") -> str:
        """The policy `always`, with `short` before it unless the run is long."""
        return self(f"{dedent(short)}\n", "") + dedent(always)
