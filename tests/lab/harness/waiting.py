"""Tests wait for conditions, never for a guessed time."""

import time
from typing import Callable, TypeVar

T = TypeVar("T")

PATIENCE = 120.0


def wait_until(predicate: Callable[[], T], timeout: float = PATIENCE, what: str = "", interval: float = 1.0) -> T:
    """Returns the predicate's first true value."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = min(0.25, interval)
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what or 'a condition'}; last value: {value!r}")
        time.sleep(pause)
        pause = min(2 * pause, interval)
    return value


def holds_for(seconds: float, predicate: Callable[[], object], what: str = "", interval: float = 1.0) -> None:
    """Fails as soon as the predicate is false. Its last look comes after the time is up."""
    __tracebackhide__ = True
    start = time.monotonic()
    while True:
        elapsed = time.monotonic() - start
        if not (value := predicate()):
            raise AssertionError(f"{what or 'the condition'} held for {elapsed:.0f} s of {seconds:g}: {value!r}")
        if elapsed >= seconds:
            return
        time.sleep(interval)
