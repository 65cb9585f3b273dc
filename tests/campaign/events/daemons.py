"""Faults of a whole daemon."""

from __future__ import annotations

from faults import cluster, daemons, tasks
from score import Truth

from .event import CONTAINERD, DOCKER, EVERYTHING, KUBELET, SAME_CONTAINERD, Event

ANSWERS = daemons.ANSWERS | {"kubelet": "curl -sf http://127.0.0.1:10248/healthz"}


class FrozenDaemon(Event):
    unit: str
    repairable = classic = True
    seconds = 35

    def cause(self) -> None:
        self.pid = self.node.freeze(self.unit)
        reason = "KubeletUnresponsive" if self.unit == "kubelet" else "RuntimeUnresponsive"
        culprit = {"reason": reason, "unit": f"{self.unit}.service", "pid": self.pid}
        self.truth = Truth(culprit, daemon=self.unit, repair="restart")

    def is_present(self) -> bool:
        return self.node.state(self.pid) == "T" or not self.node.ok(ANSWERS[self.unit], timeout=5)

    def undo(self) -> None:
        self.resume(self.pid)


class FrozenContainerd(FrozenDaemon):
    unit = "containerd"
    needs = breaks = {CONTAINERD}


class FrozenDocker(FrozenDaemon):
    unit = "docker"
    needs = breaks = {DOCKER}


class FrozenKubelet(FrozenDaemon):
    unit = "kubelet"
    needs = breaks = {KUBELET}
    seconds = 50


class FrozenDockerWithoutLiveRestore(FrozenDocker):
    repairable = False

    def prepare(self) -> None:
        daemons.set_live_restore(self.node, False, apply="reload")

    def clean_up(self) -> None:
        daemons.set_live_restore(self.node, True, apply="reload")


class FrozenContainerdWithKillMode(FrozenContainerd):
    repairable = False

    def prepare(self) -> None:
        daemons.drop_in(self.node, "containerd", "[Service]\nKillMode=control-group\n")

    def clean_up(self) -> None:
        daemons.remove_drop_in(self.node, "containerd")


class StalledPleg(FrozenContainerdWithKillMode):
    """The restart is held, so the freeze lasts long enough to stall the kubelet."""

    classic = False
    seconds = 90

    def cause(self) -> None:
        super().cause()
        self.truth.effects = [self.truth.culprit]
        self.truth.culprit = {"reason": "PlegStalled", "cause_reason": "RuntimeUnresponsive", "pid": self.pid}


class InterruptedRestart(FrozenContainerd):
    """The watchdog is killed after its TERM, and systemd would not start a containerd that exits cleanly."""

    classic = False
    once = early = ours_only = True
    needs = breaks = EVERYTHING

    def prepare(self) -> None:
        daemons.drop_in(self.node, "containerd", "[Service]\nRestart=on-failure\n")

    def cause(self) -> None:
        super().cause()
        # In the node, since KILL follows TERM within a second.
        self.node.spawn(self.tag, f"""
            until {daemons.HAS_TERM.format(pid=self.pid)}; do test -d /proc/{self.pid}; sleep 0.1; done
            systemctl kill -s KILL runtime-watchdog
            kill -CONT {self.pid}
            touch /run/lab/{self.tag}.done
            """)

    def undo(self) -> None:
        super().undo()
        self.node.sh("systemctl start --no-block containerd")

    def clean_up(self) -> None:
        self.stop(self.tag)
        daemons.remove_drop_in(self.node, "containerd")
        self.node.sh(f"ls /run/lab/{self.tag}.done")


class DeadlockedContainerd(Event):
    repairable = True
    needs = {CONTAINERD}
    breaks = {CONTAINERD, SAME_CONTAINERD}

    def cause(self) -> None:
        self.pid = daemons.deadlock_containerd(self.node)
        culprit = {"reason": "RuntimeUnresponsive", "unit": "containerd.service", "pid": self.pid}
        self.truth = Truth(culprit, daemon="containerd", repair="restart")

    def is_present(self) -> bool:
        return self.node.alive(self.pid) or not self.node.ok("ctr version", timeout=5)

    def undo(self) -> None:
        self.truth.own_restarts = {"containerd"}
        self.node.sh("systemctl kill -s KILL --kill-who=main containerd")


class DatabaseDamaged(Event):
    needs = breaks = EVERYTHING

    def cause(self) -> None:
        down = {"reason": "RuntimeDown", "runtime": "containerd"}
        self.truth = Truth(down | {"reason": "RuntimeCrashLooping"}, [down], "containerd", own_restarts={"containerd"},
                           quote="panic: ")
        pid = self.node.freeze("containerd")
        self.node.sh(f"cp {daemons.DATABASE} /run/lab/meta.db")
        daemons.damage_database(self.node)
        self.node.signal(pid, "KILL")

    def is_present(self) -> bool:
        return not self.node.ok("ctr version", timeout=2)

    def undo(self) -> None:
        # A stop on purpose ends the finding, which would otherwise last for five minutes.
        self.node.sh(f"systemctl stop containerd; mv /run/lab/meta.db {daemons.DATABASE}; sleep 12; systemctl start containerd")


class LostSocket(Event):
    repairable = classic = True
    seconds = 30
    needs = breaks = {CONTAINERD}

    def cause(self) -> None:
        culprit = {"reason": "RuntimeDown", "runtime": "containerd", "pid": self.node.main_pid("containerd")}
        self.truth = Truth(culprit, daemon="containerd", repair="restart")
        self.node.sh("rm /run/containerd/containerd.sock")

    def is_present(self) -> bool:
        return not self.node.ok("test -S /run/containerd/containerd.sock && ctr version", timeout=5)

    def undo(self) -> None:
        self.truth.own_restarts = {"containerd"}
        self.node.sh("test -S /run/containerd/containerd.sock || systemctl restart --no-block containerd")


class CrashLoop(Event):
    needs = breaks = {DOCKER}

    def cause(self) -> None:
        down = {"reason": "RuntimeDown", "runtime": "docker"}
        self.truth = Truth(down | {"reason": "RuntimeCrashLooping"}, [down], "docker", "restart", 10, {"docker"})
        daemons.crash_docker(self.node)

    def is_present(self) -> bool:
        return self.node.ok("test -e /run/crash")

    def undo(self) -> None:
        self.node.sh("rm /run/crash; systemctl reset-failed docker docker.socket; systemctl start --no-block docker")

    def clean_up(self) -> None:
        daemons.remove_drop_in(self.node, "docker")
        # A stop on purpose ends the finding, which would otherwise last for five minutes.
        self.node.sh("systemctl stop docker; systemctl reset-failed docker docker.socket; sleep 12; systemctl start docker")


class CriTurnedOff(Event):
    needs = {CONTAINERD}
    breaks = {CONTAINERD, SAME_CONTAINERD, KUBELET}
    seconds = 30

    def cause(self) -> None:
        culprit = {"reason": "CriUnavailable", "runtime": "containerd"}
        self.truth = Truth(culprit, daemon="containerd", own_restarts={"containerd"})
        daemons.turn_off_cri(self.node)
        self.node.sh("systemctl restart containerd")

    def is_present(self) -> bool:
        return tasks.cri(self.node, "ListContainers") == "UNIMPLEMENTED"

    def undo(self) -> None:
        self.node.sh("sed -i /^disabled_plugins/d /etc/containerd/config.toml; systemctl restart containerd")


class ThroughProxy(Event):
    """containerd cannot be made to do this, so the watchdog is pointed at a proxy that does."""

    mode: str
    reason: str
    ours_only = True
    needs = breaks = EVERYTHING
    seconds = 40

    def prepare(self) -> None:
        daemons.start_proxy(self.node)
        self.afterwards("systemctl stop proxy")
        self.add_policy(daemons.THROUGH_PROXY + "Unit=containerd.service\n")

    def cause(self) -> None:
        self.truth = Truth({"reason": self.reason, "runtime": "containerd"})
        self.node.write("/run/proxy-mode", self.mode)

    def is_present(self) -> bool:
        return self.node.sh("systemctl is-active -q proxy && cat /run/proxy-mode", check=False) == self.mode

    def undo(self) -> None:
        self.node.write("/run/proxy-mode", "pass")

    def clean_up(self) -> None:
        self.remove_policy()
        # Until the watchdog has taken up the real socket again, the proxy has to answer.
        self.afterwards("sleep 15")
        super().clean_up()


class SlowLists(ThroughProxy):
    mode, reason = "slow 8 20", "RuntimeSlow"


class LargeList(ThroughProxy):
    mode, reason = f"large {17 << 20}", "ListTooLarge"


class Flapping(Event):
    once = early = True
    needs = breaks = EVERYTHING
    seconds = 120

    def cause(self) -> None:
        self.truth = Truth({"reason": "NodeFlapping"})
        for _ in range(3):
            cluster.go_not_ready_and_back(self.node)

    def is_present(self) -> bool:
        return self.node.journal("kubelet").count("Node became not ready") >= 3


class BadRunc(Event):
    once = True
    seconds = 200

    def cause(self) -> None:
        self.truth = Truth({"reason": "KnownBadVersion"})
        self.runc = tasks.fake_runc_version(self.node, "1.0.0-rc93")

    def is_present(self) -> bool:
        return "rc93" in self.node.sh("runc --version")

    def undo(self) -> None:
        # A copy, since a call may be just about to run the other name.
        self.node.sh(f"cp {self.runc}.true {self.runc}.new; mv {self.runc}.new {self.runc}")


FAULTS = [
    FrozenContainerd, FrozenDocker, FrozenKubelet, FrozenDockerWithoutLiveRestore, FrozenContainerdWithKillMode,
    StalledPleg, InterruptedRestart, DeadlockedContainerd, DatabaseDamaged, LostSocket, CrashLoop, CriTurnedOff,
    SlowLists, LargeList, Flapping, BadRunc,
]
