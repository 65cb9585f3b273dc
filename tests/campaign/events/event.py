"""What every fault and harmless event has in common."""

from __future__ import annotations

from pathlib import Path

from harness import Node, Pace, wait_until
from score import Truth

# What an event may need or break, which decides the pairs that it can be in.
CONTAINERD, DOCKER, KUBELET, API = "containerd", "docker", "kubelet", "api"
# A new containerd gives up on stuck shims and calls, and so would end those faults unseen.
SAME_CONTAINERD = "the same containerd"
PODS = frozenset({CONTAINERD, KUBELET, API})
EVERYTHING = PODS | {DOCKER, SAME_CONTAINERD}

# On a host with hybrid cgroups, a current node has no controller.
WITH_CONTROLLERS = ("legacy", "current") if Path("/sys/fs/cgroup/cgroup.controllers").exists() else ("legacy",)

EXTRA_POLICY = "/etc/runtime-watchdog/policy.conf.d/event.conf"


class Event:
    is_fault = True
    repairable = False  # By the default policy. Any other fault is undone by the campaign, once it is named.
    seconds = 60  # Roughly how long it takes at the default durations.
    needs: frozenset[str] | set[str] = frozenset()  # To be caused.
    keeps: frozenset[str] | set[str] = frozenset()  # To last.
    breaks: frozenset[str] | set[str] = frozenset()
    once = False  # Its warning outlasts it, so a second one would prove nothing.
    ours_only = False  # It is done to the watchdog's own view of the node.
    classic = False  # A wedged daemon, which the peers are made for.
    packages = ""  # What the node needs for it.
    profiles = ("legacy", "current")  # Where it can be caused.
    early = False  # What other events leave behind would spoil it, or it would spoil the measure of growth.
    ends_pod = False  # Its pod or container ends, so the control gives the exit code and the time to compare with.

    def __init__(self, node: Node, number: int, pace: Pace) -> None:
        self.node, self.pace = node, pace
        self.tag = f"{self.name()}-{number}"
        self.truth = Truth()
        self.healthy: dict[str, int] = {}  # The pids of its containers that have to survive it.
        self.pods: list[str] = []
        self.in_docker = False  # Whether it has a Docker container, which is named after it.
        self._cleanup: list[str] = []

    @classmethod
    def name(cls) -> str:
        return "".join(f"-{letter.lower()}" if letter.isupper() else letter for letter in cls.__name__)[1:]

    @classmethod
    def set_up(cls, node: Node) -> None:
        """Runs once on each node that may get this event, before the node has any container."""

    def prepare(self) -> None:
        """Runs while the node is still well."""

    def cause(self) -> None:
        """Also fills in the truth."""
        raise NotImplementedError

    def is_present(self) -> bool:
        """By the campaign's own look at the node."""
        raise NotImplementedError

    def undo(self) -> None:
        """Ends it if it is still there, and must work while the other of a pair is not over."""

    def clean_up(self) -> None:
        """Runs when the node is well again."""
        for pod in self.pods:
            self.node.sh(f"lab-api /api/v1/namespaces/default/pods/{pod} -X DELETE", check=False)
        for script in reversed(self._cleanup):
            self.node.sh(script, check=False)
        for pod in self.pods:
            wait_until(lambda: self.node.pod(pod) is None, 300, f"{pod} to go", interval=2)

    def afterwards(self, script: str) -> None:
        self._cleanup.append(script)

    def own_pod(self) -> str:
        """Has the pod that is named after this event deleted afterwards. Returns its name as findings give it."""
        self.pods.append(self.tag)
        return f"default/{self.tag}"

    def start_pod(self) -> None:
        self.pod = self.own_pod()
        self.node.pods(self.tag)
        self.container = self.node.container_id(self.tag)

    def own_container(self) -> None:
        self.in_docker = True
        self.afterwards(f"docker rm -f {self.tag}")

    def start_container(self, options: str = "") -> None:
        self.own_container()
        self.container = self.node.docker_run(self.tag, options=options)

    def spare_container(self) -> None:
        self.healthy[self.tag] = self.node.container_pid(self.container)

    def pod_is_there(self) -> bool:
        """It counts as there while the API server is down."""
        reply = self.node.sh(f"lab-api /api/v1/namespaces/default/pods/{self.tag} -m 5", check=False)
        return "error: 404" not in reply.stderr

    def docker_state(self, fields: str = "{{.State.Status}}") -> str:
        return self.node.sh(f"docker inspect -f '{fields}' {self.tag}")

    def stop(self, unit: str) -> None:
        self.node.sh(f"systemctl stop {unit}", check=False)

    def resume(self, pid: int) -> None:
        if self.node.state(pid) == "T":
            self.node.thaw(pid)

    def add_policy(self, text: str) -> None:
        self.node.write(EXTRA_POLICY, text)
        self.node.sh("systemctl reload runtime-watchdog")

    def remove_policy(self) -> None:
        self.node.sh(f"rm -f {EXTRA_POLICY}; systemctl reload runtime-watchdog")
