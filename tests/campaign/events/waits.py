"""Starts and ends that take long for a good reason. Each lasts until its pod or container gets there."""

from __future__ import annotations

from faults import cluster, ghosts, tasks
from harness import wait_until

from .event import CONTAINERD, DOCKER, PODS, SAME_CONTAINERD
from .harmless import Harmless


class Wait(Harmless):
    needs = PODS
    keeps = PODS | {SAME_CONTAINERD}
    ends_pod = True
    seconds = 100

    def has_arrived(self) -> bool:
        return not self.pod_is_there()

    def is_present(self) -> bool:
        return super().is_present() or not self.has_arrived()

    def may_warn(self, *reasons: str, **subject: str) -> None:
        self.truth.effects = [{"reason": reason, "severity": "warning", **subject} for reason in reasons]


class SlowCni(Wait):
    seconds = 50

    def script(self) -> str:
        self.own_pod()
        return f"tail -f /dev/null --pid {tasks.create_pod_on_slow_plugin(self.node, self.tag, self.pace(5, 30))}"

    def has_arrived(self) -> bool:
        return tasks.phase(self.node, self.tag) == "Running"


class SlowCniDel(Wait):
    def prepare(self) -> None:
        self.start_pod()

    def script(self) -> str:
        self.may_warn("CniHung", "PodStuckTerminating", pod=self.pod)
        self.node.write(f"/run/lab/cni/{self.tag}.DEL", str(self.pace(25, 75)))
        self.node.delete_pod(self.tag)
        # The kubelet's later clean-up calls DEL again, which would fall into another round.
        return f"sleep {self.pace(25, 75)}; rm /run/lab/cni/{self.tag}.DEL"


class DeletedDuringHook(Wait):
    def prepare(self) -> None:
        self.pod = self.own_pod()
        hook = {"exec": {"command": ["sh", "-c", "until [ -e /dev/shm/go ]; do sleep 1; done", self.tag]}}
        cluster.create_pod(self.node, self.tag, app={"lifecycle": {"postStart": hook}})
        self.hook = wait_until(lambda: self.node.sh(f"pgrep -of '^sh -c until.* {self.tag}$'", check=False), what="the hook")

    def script(self) -> str:
        self.may_warn("PodStuckTerminating", pod=self.pod)
        self.node.delete_pod(self.tag)
        return f"sleep {self.pace(40, 80)}; touch /proc/{self.hook}/root/dev/shm/go"


class DeletedDuringPull(Wait):
    def prepare(self) -> None:
        self.pod = self.own_pod()
        self.afterwards("systemctl stop registry; rm /run/pulling")
        cluster.start_slow_registry(self.node)
        cluster.create_pod(self.node, self.tag, app={"image": "127.0.0.1:5000/large:1", "imagePullPolicy": "IfNotPresent"})
        wait_until(lambda: self.node.ok("test -e /run/pulling"), what="the pull")

    def script(self) -> str:
        self.may_warn("PodStuckTerminating", pod=self.pod)
        self.node.delete_pod(self.tag)
        return f"sleep {self.pace(40, 80)}; systemctl stop registry"


class FinishedJob(Wait):
    """It exits while a scanner is in its root file system."""

    def prepare(self) -> None:
        self.pod = self.own_pod()
        tasks.create_pod(self.node, self.tag, ghosts.until_told(0), restartPolicy="Never")
        wait_until(lambda: tasks.phase(self.node, self.tag) == "Running", what="the job to start")
        self.container = self.node.container_id(self.tag)
        ghosts.hold_rootfs(self.node, f"{self.tag}-scanner", self.container)
        self.afterwards(f"systemctl stop {self.tag}-scanner")

    def script(self) -> str:
        self.may_warn("GhostContainer", pod=self.pod, container=self.container)
        ghosts.tell_to_exit(self.node, self.node.container_pid(self.container))
        return f"sleep {self.pace(25, 65)}; systemctl stop {self.tag}-scanner"

    def has_arrived(self) -> bool:
        return tasks.phase(self.node, self.tag) != "Running"


class SlowDockerCp(Wait):
    """The copy holds the lock of a container that exits."""

    needs = {DOCKER, CONTAINERD}
    keeps = {DOCKER, CONTAINERD, SAME_CONTAINERD}
    # It fills a third of Docker's disk.
    breaks = {DOCKER}
    seconds = 240

    def prepare(self) -> None:
        self.own_container()
        self.container = ghosts.run_with_big_file(self.node, self.tag, 4)

    def script(self) -> str:
        self.may_warn("GhostContainer", container=self.container)
        return f"""
            docker cp {self.tag}:/tmp/big - | {{
                head -c 1000
                touch /proc/{self.node.container_pid(self.container)}/root/tmp/go
                sleep {self.pace(40, 220)}
                cat
            }} >/dev/null
        """

    def has_arrived(self) -> bool:
        return self.docker_state() == "exited"


HARMLESS = [SlowCni, SlowCniDel, DeletedDuringHook, DeletedDuringPull, FinishedJob, SlowDockerCp]
