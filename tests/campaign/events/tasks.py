"""Faults of one container: its shim, its runc, its CNI plugin, its record or its execs."""

from __future__ import annotations

from faults import cluster, ending, ghosts, mounts, tasks
from harness import wait_until
from score import Truth
from stage import BYSTANDER_CONTAINERS, BYSTANDER_PODS, DOCKER_DISK

from .event import CONTAINERD, DOCKER, EVERYTHING, PODS, SAME_CONTAINERD, Event


class FrozenShim(Event):
    keeps = {SAME_CONTAINERD}
    seconds = 80

    def prepare(self) -> None:
        self.start_pod()
        self.spare_container()

    def cause(self) -> None:
        self.shim = self.node.freeze(self.node.shim_pid(self.container))
        self.truth = Truth({"reason": "ShimUnresponsive", "pod": self.pod, "pid": self.shim})

    def is_present(self) -> bool:
        return self.node.state(self.shim) == "T"

    def undo(self) -> None:
        self.resume(self.shim)


class FrozenDockerShim(FrozenShim):
    def prepare(self) -> None:
        self.pod = None
        self.start_container()
        self.spare_container()

    def cause(self) -> None:
        super().cause()
        self.truth.culprit |= {"runtime": "docker", "container": self.container}


class FrozenShimOfDeletedPod(FrozenShim):
    repairable = ends_pod = True
    needs = PODS
    seconds = 60

    def prepare(self) -> None:
        self.start_pod()

    def cause(self) -> None:
        super().cause()
        self.truth.repair = "kill"
        self.truth.effects = [{"reason": "PodStuckTerminating", "pod": self.pod, "cause_reason": None}]
        self.node.delete_pod(self.tag)

    def is_present(self) -> bool:
        return self.pod_is_there()


class HungRunc(Event):
    repairable = True
    needs = {CONTAINERD}
    keeps = {SAME_CONTAINERD}
    seconds = 150
    verb, wait = "kill", "sleep 1000"

    def prepare(self) -> None:
        self.start_container()
        self.spare_container()

    def cause(self) -> None:
        self.runc = tasks.hang_runc(self.node, self.container, self.verb, wait=self.wait)
        self.node.sh(f"rm /run/lab/runc/{self.container}*")
        self.truth = Truth({"reason": "OciRuntimeHung", "container": self.container, "pid": self.runc}, repair="kill")

    def is_present(self) -> bool:
        return self.node.alive(self.runc)

    def undo(self) -> None:
        tasks.end_hung_calls(self.node, self.runc)


class RuncInStateD(HungRunc):
    repairable = False
    keeps = {CONTAINERD, SAME_CONTAINERD}
    verb = "ps"

    def prepare(self) -> None:
        super().prepare()
        self.path = f"/run/{self.tag}"
        self.wait = f"cd {self.path}/folder"
        self.fuse = mounts.mount_fuse(self.node, self.tag, self.path)

    def cause(self) -> None:
        self.node.signal(self.fuse, "USR1")
        super().cause()
        self.truth.effects = [{"reason": "MountHung", "path": self.path}]

    def undo(self) -> None:
        self.node.signal(self.fuse, "KILL")
        self.node.sh(f"umount -l {self.path}")


class RuncHungForAll(Event):
    needs = breaks = EVERYTHING
    seconds = 150

    def cause(self) -> None:
        self.truth = Truth({"reason": "OciRuntimeHung", "container": None})
        self.calls = [
            tasks.hang_runc(self.node, self.node.container_id(name), "ps", namespace)
            for namespace, names in (("moby", BYSTANDER_CONTAINERS), ("k8s.io", BYSTANDER_PODS))
            # The canary's own runc would take the place of the call.
            for name in names if "exec" not in name
        ]
        self.node.sh("rm /run/lab/runc/*")

    def is_present(self) -> bool:
        return all(map(self.node.alive, self.calls))

    def undo(self) -> None:
        # All at once, or the last would be one hung runc, and rightly killed.
        tasks.end_hung_calls(self.node, *self.calls)


class HungCni(Event):
    repairable = True
    needs = PODS
    keeps = PODS | {SAME_CONTAINERD}
    seconds = 330

    def cause(self) -> None:
        pod = self.own_pod()
        self.plugin = tasks.create_pod_on_slow_plugin(self.node, self.tag, 1000)
        self.child = int(wait_until(lambda: self.node.sh(f"pgrep -P {self.plugin} -x sleep", check=False)))
        # When the kubelet gives up, containerd kills the plugin and goes on waiting for its child.
        hung = {"reason": "CniHung", "pod": pod}
        effects = [hung | {"pid": self.child}, {"reason": "PodStuckTerminating", "pod": pod, "cause_reason": None}]
        self.truth = Truth(hung | {"pid": self.plugin}, effects, repair="kill")

    def is_present(self) -> bool:
        return self.node.alive(self.child)

    def undo(self) -> None:
        if self.is_present():
            self.node.signal(self.child, "KILL")


class HungCniOfDeletedPod(HungCni):
    # After a slow DEL, the watchdog rightly waits as long as for a pod that is wanted.
    once = early = ends_pod = True
    seconds = 120

    def cause(self) -> None:
        super().cause()
        self.node.delete_pod(self.tag)


class Ghost(Event):
    repairable = True
    needs = keeps = {CONTAINERD}
    breaks = {CONTAINERD, SAME_CONTAINERD}
    seconds = 130

    def prepare(self) -> None:
        self.pod = self.own_pod()
        self.container = tasks.finished_container(self.node, self.tag)

    def cause(self) -> None:
        culprit = {"reason": "GhostContainer", "pod": self.pod, "container": self.container}
        self.truth = Truth(culprit, daemon="containerd", repair="remove", restart_if_failed=True)
        self.node.sh(f"ctr -n k8s.io containers rm {self.container}")

    def is_present(self) -> bool:
        return self.container in tasks.cri(self.node, "ListContainers")


class DockerGhost(Event):
    repairable = True
    needs = breaks = EVERYTHING
    seconds = 100
    options = ""

    def prepare(self) -> None:
        self.start_container(self.options)
        self.pid = self.node.container_pid(self.container)

    def cause(self) -> None:
        culprit = {"reason": "GhostContainer", "container": self.container}
        self.truth = Truth(culprit, repair="remove", own_restarts={"containerd"})
        with ghosts.docker_misses_events(self.node):
            self.node.signal(self.pid, "KILL")
            ghosts.wait_for_stopped_tasks(self.node, self.container)

    def is_present(self) -> bool:
        return self.docker_state("{{.State.Pid}}") == str(self.pid)


class RestartAlways(DockerGhost):
    ends_pod = True
    options = "--restart=always"

    def is_present(self) -> bool:
        return self.docker_state("{{.State.Pid}}") in ("0", str(self.pid))


class DeadContainer(Event):
    needs = {DOCKER, CONTAINERD}
    breaks = {DOCKER}
    seconds = 90

    def prepare(self) -> None:
        self.own_container()
        self.container = self.node.docker_run(self.tag, "true")
        self.node.sh(f"docker wait {self.tag}")

    def cause(self) -> None:
        culprit = {"reason": "ContainerStuckTerminating", "container": self.container, "severity": "warning"}
        self.truth = Truth(culprit, quote="read-only file system")
        ending.make_read_only(self.node, f"{DOCKER_DISK}/containers")
        self.node.sh(f"docker rm {self.tag} || true; umount -l {DOCKER_DISK}/containers")

    def is_present(self) -> bool:
        return self.docker_state() == "dead"


class LeakedShim(Event):
    repairable = True
    seconds = 380

    def cause(self) -> None:
        self.shim = tasks.leak_shim(self.node, self.tag)
        self.truth = Truth({"reason": "LeakedShim", "pid": self.shim}, repair="kill")

    def is_present(self) -> bool:
        return self.node.alive(self.shim)

    def undo(self) -> None:
        if self.is_present():
            self.node.signal(self.shim, "KILL")


class FrozenCgroup(Event):
    # A daemon that starts reads the freezer, and from then on knows.
    keeps = {DOCKER, CONTAINERD}

    def prepare(self) -> None:
        self.start_container()
        self.spare_container()

    def cause(self) -> None:
        self.truth = Truth({"reason": "ContainerFrozen", "container": self.container})
        tasks.set_frozen(self.node, self.healthy[self.tag], True)

    def is_present(self) -> bool:
        return "PAUSED" in self.node.sh(f"runc --root /run/docker/runtime-runc/moby state {self.container}").upper()

    def undo(self) -> None:
        tasks.set_frozen(self.node, self.healthy[self.tag], False)


class HangingExec(Event):
    """The policy's canary looks for the flag."""

    seconds = 110
    flag, reason, severity = "hang", "ExecTimeout", "critical"

    def prepare(self) -> None:
        self.start_pod()
        self.spare_container()
        self.path = f"/proc/{self.healthy[self.tag]}/root/tmp/{self.flag}"

    def cause(self) -> None:
        self.truth = Truth({"reason": self.reason, "severity": self.severity, "pod": self.pod, "container": self.container})
        self.node.sh(f"touch {self.path}")

    def is_present(self) -> bool:
        return self.node.ok(f"test -e {self.path}")

    def undo(self) -> None:
        self.node.sh(f"rm -f {self.path}")


class FailingExec(HangingExec):
    flag, reason, severity = "fail", "ExecFailed", "warning"


class FailingProbes(Event):
    once = early = True
    needs = keeps = PODS
    breaks = {"the count of failed execs"}
    seconds = 100

    def cause(self) -> None:
        self.truth = Truth({"reason": "ExecErrorRate", "pod": self.own_pod()})
        self.node.apply(cluster.probed_pod(self.tag, "[sleep, '30']"))
        wait_until(self.is_present, what="a probe to time out", interval=2)

    def is_present(self) -> bool:
        return self.node.ok("journalctl -u kubelet | grep -F 'timeout 1s exceeded'")


class ProbeLeftovers(Event):
    needs = keeps = PODS
    breaks = {"the count of failed execs"}
    seconds = 180

    def cause(self) -> None:
        self.truth = Truth({"reason": "ExecLeftovers", "pod": self.own_pod(), "severity": "warning"}, quote='"sleep"')
        cluster.create_probed_pod(self.node, self.tag, "sleep 901 >/dev/null 2>&1; true")
        wait_until(self.is_present, what="a probe to leave its child", interval=2)

    def is_present(self) -> bool:
        return int(self.node.sh("pgrep -cxf 'sleep 901'", check=False)) > 1


FAULTS = [
    FrozenShim, FrozenDockerShim, FrozenShimOfDeletedPod, HungRunc, RuncInStateD, RuncHungForAll, HungCni,
    HungCniOfDeletedPod, Ghost, DockerGhost, RestartAlways, DeadContainer, LeakedShim, FrozenCgroup, HangingExec,
    FailingExec, FailingProbes, ProbeLeftovers,
]
