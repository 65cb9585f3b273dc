"""All that the campaign can do to a node."""

from . import daemons, harmless, kubelet, pods, shortages, starts, tasks, waits
from .event import Event

FAULTS = daemons.FAULTS + tasks.FAULTS + pods.FAULTS + shortages.FAULTS + starts.FAULTS + kubelet.FAULTS
HARMLESS = harmless.HARMLESS + waits.HARMLESS

__all__ = ["FAULTS", "HARMLESS", "Event"]
