"""What happens on healthy nodes, and calls for no repair."""

from __future__ import annotations

from faults import cluster, daemons, tasks

from .event import API, CONTAINERD, DOCKER, KUBELET, PODS, SAME_CONTAINERD, Event

CLOCK_OFFSET = "/run/lab/clock-offset"
# Only the wall clock moves, and only for the watchdog's processes: the node's clock is the host's.
FAKE_CLOCK = f"""
    [Service]
    Environment=LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1 FAKETIME_TIMESTAMP_FILE={CLOCK_OFFSET}
    Environment=FAKETIME_DONT_FAKE_MONOTONIC=1 FAKETIME_CACHE_DURATION=1 FAKETIME_DISABLE_SHM=1 NO_FAKE_STAT=1
"""


class Harmless(Event):
    """One script in the node, so that a busy campaign does not stretch it."""

    is_fault = False
    seconds = 30
    restarts: frozenset[str] | set[str] = frozenset()

    def script(self) -> str:
        raise NotImplementedError

    def cause(self) -> None:
        self.truth.own_restarts = set(self.restarts)
        self.runner = self.node.spawn(self.tag, f"{self.script()}\ntouch /run/lab/{self.tag}.done")

    def is_present(self) -> bool:
        state = self.node.sh(f"test -d /proc/{self.runner} || ls /run/lab/{self.tag}.done")
        return not state


def stall(pid: int) -> str:
    assert pid > 1
    return f"kill -STOP {pid}; sleep 10; kill -CONT {pid}"


class DaemonStall(Harmless):
    unit: str

    def script(self) -> str:
        return stall(self.node.main_pid(self.unit))


class ContainerdStall(DaemonStall):
    unit = "containerd"
    classic = True
    needs = breaks = {CONTAINERD}


class DockerStall(DaemonStall):
    unit = "docker"
    needs = breaks = {DOCKER}


class KubeletStall(DaemonStall):
    unit = "kubelet"
    needs = breaks = {KUBELET}


class ShimStall(Harmless):
    keeps = {SAME_CONTAINERD}

    def prepare(self) -> None:
        self.start_pod()
        self.spare_container()

    def script(self) -> str:
        return stall(self.node.shim_pid(self.container))


class Restart(Harmless):
    def script(self) -> str:
        # It fails if a contender kills the daemon meanwhile, which is the contender's fault and not the lab's.
        return f"systemctl restart {' '.join(self.restarts)} || true"


class ContainerdRestart(Restart):
    restarts = needs = {CONTAINERD}
    breaks = {CONTAINERD, SAME_CONTAINERD}


class DockerRestart(Restart):
    restarts = breaks = {DOCKER}
    needs = {DOCKER, CONTAINERD}
    keeps = {CONTAINERD, SAME_CONTAINERD}


class KubeletRestart(Restart):
    restarts = breaks = {KUBELET}
    # A kubelet that starts without its runtime exits.
    needs = keeps = {CONTAINERD}


class SlowStart(ContainerdRestart):
    classic = True
    seconds = 80

    def prepare(self) -> None:
        daemons.delay_containerds_start(self.node, self.pace(20, 60))

    def clean_up(self) -> None:
        daemons.remove_drop_in(self.node, "containerd")


class Upgrade(ContainerdRestart):
    classic = True
    seconds = 45

    def script(self) -> str:
        return """
            systemctl stop containerd
            for program in /usr/bin/containerd /usr/bin/containerd-shim-runc-v2; do
                cp $program $program.new
                mv $program.new $program
            done
            sleep 20
            systemctl start containerd
        """


class ReloadedByHangup(ContainerdRestart):
    """containerd exits on SIGHUP, and systemd starts it again."""

    seconds = 70

    def script(self) -> str:
        return f"for _ in 1 2 3; do systemctl kill -s HUP --kill-who=main containerd; sleep {self.pace(12, 20)}; done"


class DockerStopped(Harmless):
    classic = True
    restarts = breaks = {DOCKER}
    needs = {DOCKER, CONTAINERD}
    keeps = {CONTAINERD, SAME_CONTAINERD}
    seconds = 60

    def script(self) -> str:
        return f"systemctl stop docker.socket docker; sleep {self.pace(20, 40)}; systemctl start docker"


class PausedPod(Harmless):
    needs = keeps = {CONTAINERD}
    seconds = 90

    def prepare(self) -> None:
        self.start_pod()
        self.spare_container()

    def script(self) -> str:
        tasks = "ctr -n k8s.io tasks"
        return f"{tasks} pause {self.container}; sleep {self.pace(20, 70)}; {tasks} resume {self.container}"


class PausedContainer(Harmless):
    needs = keeps = {CONTAINERD, DOCKER}
    seconds = 90

    def prepare(self) -> None:
        self.start_container()
        self.spare_container()

    def script(self) -> str:
        return f"docker pause {self.tag}; sleep {self.pace(20, 70)}; docker unpause {self.tag}"


class ClockJump(Harmless):
    ours_only = True
    packages = "libfaketime"
    breaks = {"the clock"}
    seconds = 60
    offset = "+2h"

    def script(self) -> str:
        return f"""
            grep -q libfaketime /proc/$(systemctl show --value -p MainPID runtime-watchdog)/maps
            set_offset() {{ echo "$1" >{CLOCK_OFFSET}.new; mv {CLOCK_OFFSET}.new {CLOCK_OFFSET}; }}
            set_offset {self.offset}; sleep {self.pace(20, 40)}; set_offset +0
        """


class ClockJumpBack(ClockJump):
    offset = "-2h"


class ApiOutage(Harmless):
    classic = True
    needs = breaks = {API}
    seconds = 70

    def script(self) -> str:
        return f"""
            systemctl stop kube-apiserver; sleep {self.pace(20, 40)}; systemctl start kube-apiserver
            until lab-api /readyz >/dev/null 2>&1; do sleep 2; done
        """


class LongGracePeriod(Harmless):
    needs = PODS
    seconds = 70

    def prepare(self) -> None:
        self.own_pod()
        cluster.start_pod(self.node, self.tag, "trap '' TERM; sleep 3600", grace=3600)
        self.container = self.node.container_id(self.tag)
        self.spare_container()
        self.afterwards(f"ctr -n k8s.io tasks kill -s KILL {self.container}")

    def script(self) -> str:
        self.node.delete_pod(self.tag)
        return f"sleep {self.pace(20, 50)}"


class Lookalikes(Harmless):
    seconds = 150

    def prepare(self) -> None:
        self.own_pod()
        tasks.create_pod(self.node, self.tag, tasks.LOOKALIKES, hostPID=True)
        self.node.pods(self.tag)
        self.container = self.node.container_id(self.tag)
        self.spare_container()

    def script(self) -> str:
        return f"sleep {self.pace(30, 130)}"


HARMLESS = [
    ContainerdStall, DockerStall, KubeletStall, ShimStall, ContainerdRestart, DockerRestart, KubeletRestart, SlowStart,
    Upgrade, ReloadedByHangup, DockerStopped, PausedPod, PausedContainer, ClockJump, ClockJumpBack, ApiOutage,
    LongGracePeriod, Lookalikes,
]
