"""A daemon runs short of something."""

from __future__ import annotations

from faults import resources
from harness import Node, wait_until
from score import Truth
from stage import DOCKER_DISK

from .event import CONTAINERD, DOCKER, EVERYTHING, KUBELET, SAME_CONTAINERD, WITH_CONTROLLERS, Event

STATE = "/run/containerd"


class StarvedContainerd(Event):
    profiles = WITH_CONTROLLERS
    needs = breaks = EVERYTHING

    def cause(self) -> None:
        culprit = {"reason": "DaemonStarved", "runtime": "containerd", "severity": "critical"}
        # The shims share its cgroup, and starve with it.
        effects = [{"reason": reason} for reason in ("ShimUnresponsive", "ExecTimeout")]
        effects += [{"reason": reason, "runtime": "containerd"} for reason in ("RuntimeUnresponsive", "DaemonStarved")]
        self.truth = Truth(culprit, effects, daemon="containerd")
        resources.set_cpu_quota(self.node, 1000)
        wait_until(self.is_present, what="containerd to miss a call")

    def is_present(self) -> bool:
        return not self.node.ok("ctr plugins ls; ctr version", timeout=3)

    def undo(self) -> None:
        resources.set_cpu_quota(self.node, None)


class FullDisk(Event):
    needs = breaks = {DOCKER}
    seconds = 30

    def cause(self) -> None:
        self.truth = Truth({"reason": "DiskFull", "runtime": "docker", "path": DOCKER_DISK, "severity": "critical"},
                           [{"reason": "DiskFull", "path": DOCKER_DISK}])
        self.node.sh(
            f"""
            [[ $(findmnt -no SOURCE -T {DOCKER_DISK} | tail -1) == small ]]
            ! head -c 65M /dev/zero >{DOCKER_DISK}/filling
            """
        )

    def is_present(self) -> bool:
        return int(self.node.sh(f"df -k --output=avail {DOCKER_DISK} | tail -1")) < 600

    def undo(self) -> None:
        self.node.sh(f"rm {DOCKER_DISK}/filling")


class FullStateFolder(Event):
    needs = breaks = EVERYTHING
    seconds = 40

    @classmethod
    def set_up(cls, node: Node) -> None:
        node.sh(f"systemctl stop containerd; mount -t tmpfs -o size=32m small {STATE}; systemctl start containerd")

    def prepare(self) -> None:
        self.start_pod()
        self.spare_container()
        self.log = f"{STATE}/io.containerd.runtime.v2.task/k8s.io/{self.container}/log.json"

    def cause(self) -> None:
        full = {"reason": "DiskFull", "path": STATE}
        # An exec has to write its pid there.
        effects = [full, {"reason": "ExecFailed", "pod": "default/bystander-exec"}]
        self.truth = Truth(full | {"severity": "critical"}, effects, quote=f"{self.log} of pod {self.pod}")
        self.node.sh(f"[[ $(findmnt -no SOURCE -T {self.log} | tail -1) == small ]]; ! head -c 33M /dev/zero >>{self.log}")

    def is_present(self) -> bool:
        return int(self.node.sh(f"df -k --output=avail {STATE} | tail -1")) < 300

    def undo(self) -> None:
        self.node.sh(f": >{self.log}")


class FewPids(Event):
    profiles = WITH_CONTROLLERS
    breaks = {"containerd's limits"}
    seconds = 30

    def cause(self) -> None:
        self.truth = Truth({"reason": "PidsLow", "runtime": "containerd"})
        resources.take_pids(self.node, self.tag, limit=1000, taken=930)
        wait_until(self.is_present, what="the sleepers")

    def is_present(self) -> bool:
        counts = self.node.sh(f"cat /sys/fs/cgroup{{,/pids}}{resources.CONTAINERD}/pids.current", check=False)
        return int(counts) >= 900

    def undo(self) -> None:
        self.node.sh("systemctl set-property --runtime containerd TasksMax=infinity")
        self.stop(self.tag)


class NoFds(Event):
    repairable = True
    needs = {CONTAINERD}
    breaks = {CONTAINERD, SAME_CONTAINERD, "containerd's limits"}
    seconds = 40

    def cause(self) -> None:
        self.pid = self.node.main_pid("containerd")
        used_up = {"reason": "FdsLow", "runtime": "containerd"}
        silent = {"reason": "RuntimeUnresponsive", "runtime": "containerd", "pid": self.pid}
        self.truth = Truth(used_up | {"pid": self.pid}, [used_up, silent], "containerd", "restart")
        held = int(self.node.sh(f"ls /proc/{self.pid}/fd | wc -l"))
        resources.take_fds(self.node, self.tag, self.pid, limit=held + 50)
        self.afterwards(f"systemctl stop {self.tag}")
        wait_until(self.is_present, what="containerd to miss a call")

    def is_present(self) -> bool:
        return not self.node.ok("ctr version", timeout=5)

    def undo(self) -> None:
        self.stop(self.tag)
        self.node.sh(f"prlimit --pid {self.pid} --nofile=$(ulimit -Hn):", check=False)


class SmallReservation(Event):
    once = True
    needs = keeps = {KUBELET, CONTAINERD}
    seconds = 930

    def cause(self) -> None:
        self.truth = Truth({"reason": "ReservationExceeded"}, own_restarts={"kubelet"})
        resources.reserve_memory(self.node, "10Mi")

    def is_present(self) -> bool:
        return self.node.ok("grep -q 10Mi /etc/kubernetes/kubelet.yaml")

    def undo(self) -> None:
        resources.reserve_memory(self.node, "1Gi")


FAULTS = [StarvedContainerd, FullDisk, FullStateFolder, FewPids, NoFds, SmallReservation]
