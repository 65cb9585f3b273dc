"""All that the campaign can do to a node."""

from . import daemons, pods, shortages, tasks
from .event import Event
from .harmless import HARMLESS

FAULTS = daemons.FAULTS + tasks.FAULTS + pods.FAULTS + shortages.FAULTS

__all__ = ["FAULTS", "HARMLESS", "Event"]
