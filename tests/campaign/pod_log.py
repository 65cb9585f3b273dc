"""The life of each pod, from a watch on the API server that runs throughout."""

from __future__ import annotations

import json
import math
import time
from dataclasses import dataclass
from datetime import datetime

from harness import Node
from harness.node import PODS

FILE = "/run/lab/pods.jsonl"
WATCH = f"while :; do lab-api '{PODS}?watch=1' -N --max-time 86400 || true; echo; sleep 1; done >>{FILE} 2>/dev/null"


@dataclass
class Life:
    """The times are the wall clock's."""

    created: float
    started: float = math.inf
    gone: float = math.inf
    exit_code: int | None = None
    restarts: int = 0


def _seconds(timestamp: str) -> float:
    return datetime.strptime(timestamp, "%Y-%m-%dT%H:%M:%S%z").timestamp()


class PodLog:
    def __init__(self, node: Node) -> None:
        self.pods: dict[str, Life] = {}
        self._node, self._lines = node, 0

    def read(self) -> None:
        # The last piece is empty, or a line that is still being written.
        *lines, _ = self._node.sh(f"tail -n +{self._lines + 1} {FILE}").stdout.split("\n")
        self._lines += len(lines)
        for line in lines:
            try:
                change = json.loads(line)
            except ValueError:  # The watch broke off.
                continue
            if change.get("object", {}).get("kind") == "Pod":
                self._note(change["object"], change["type"] == "DELETED")

    def _note(self, pod: dict, gone: bool) -> None:
        life = self.pods.setdefault(pod["metadata"]["name"], Life(_seconds(pod["metadata"]["creationTimestamp"])))
        if gone:
            life.gone = time.time()
        for container in pod["status"].get("containerStatuses", []):
            life.restarts = container["restartCount"]
            state = container["state"].get("running") or container["state"].get("terminated", {})
            # A container that failed to start, or was never made, has no time or that of 1970.
            if state.get("startedAt") and (started := _seconds(state["startedAt"])) >= life.created:
                life.started = min(life.started, started)
                if life.exit_code is None:
                    life.exit_code = state.get("exitCode")

    def longest_without_start(self, since: float) -> float:
        """From a pod's creation to the next start of any pod, for such spans as ended after `since`."""
        starts = [life.started for life in self.pods.values()] + [time.time()]
        spans = [(life.created, min(each for each in starts if each >= life.created)) for life in self.pods.values()]
        return max((end - begin for begin, end in spans if end >= since), default=0)

    def slow_to_start(self, seconds: float) -> list[str]:
        return [name for name, life in self.pods.items() if min(life.started, life.gone, time.time()) - life.created >= seconds]
