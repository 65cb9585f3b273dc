"""What lab tests are written with. docs/testing.md describes it."""

from .control import Ending, Pair
from .node import IMAGE, REPOSITORY, Node, Output
from .pace import Pace
from .packages import Packages
from .waiting import holds_for, wait_until
from .watchdog import Report, Watchdog

__all__ = [
    "IMAGE", "REPOSITORY", "Ending", "Node", "Output", "Pace", "Packages", "Pair", "Report", "Watchdog",
    "holds_for", "wait_until",
]
