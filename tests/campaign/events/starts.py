"""Faults that keep every pod from starting."""

from __future__ import annotations

from faults import cluster, starts, tasks
from harness import IMAGE
from score import Truth

from .event import EVERYTHING, PODS, SAME_CONTAINERD, Event

CANNOT = {"reason": "PodsCannotStart", "severity": "critical"}
NETWORK = "/etc/cni/net.d"


class NoStart(Event):
    needs = keeps = PODS
    breaks = PODS
    seconds = 160

    def create_pod(self) -> None:
        self.own_pod()
        cluster.create_pod(self.node, self.tag)

    def is_present(self) -> bool:
        return tasks.phase(self.node, self.tag) == "Pending"


class AddressesLeaked(NoStart):
    def cause(self) -> None:
        self.truth = Truth(CANNOT | {"runtime": "containerd"}, quote=starts.LEASES)
        starts.leak_leases(self.node, "10.88.200.{1..4}")
        # containerd takes a moment to load it.
        self.node.sh(f"""sed -i 's|/16"|&, "rangeStart": "10.88.200.1", "rangeEnd": "10.88.200.4"|' {NETWORK}/*; sleep 2""")
        self.create_pod()

    def undo(self) -> None:
        self.node.sh(f"""rm {starts.LEASES}/10.88.200.*; sed -i 's|, "rangeStart.*200.4"||' {NETWORK}/*""")


class RuncAlwaysFails(NoStart):
    needs = breaks = EVERYTHING

    def cause(self) -> None:
        self.truth = Truth(CANNOT | {"runtime": "containerd"}, [CANNOT | {"runtime": "docker"}], quote="errno 524")
        starts.install_faulty_runc(self.node)
        self.node.write("/run/fail-runc", "create")
        # Docker does not try again by itself.
        self.afterwards(f"docker run --rm {IMAGE} true")
        self.create_pod()

    def undo(self) -> None:
        # A copy, since a call may be just about to run the other name.
        self.node.sh("rm /run/fail-runc; cd /usr/sbin; cp runc.sound runc.new; mv runc.new runc")


class XtablesLock(NoStart):
    keeps = PODS | {SAME_CONTAINERD}

    def cause(self) -> None:
        hung = {"reason": "CniHung", "runtime": "containerd"}
        self.truth = Truth(hung | {"severity": "critical"}, [hung], quote=f"{self.tag}.service")
        starts.hold_xtables_lock(self.node, self.tag)
        self.node.write("/run/lab/cni/.xtables", "")
        self.create_pod()

    def undo(self) -> None:
        self.node.sh("rm /run/lab/cni/.xtables")
        self.stop(self.tag)


class CniFolderReplaced(Event):
    repairable = True
    needs = keeps = PODS
    breaks = PODS | {SAME_CONTAINERD}
    seconds = 100

    def cause(self) -> None:
        culprit = {"reason": "NetworkNotReady", "runtime": "containerd", "severity": "critical"}
        self.truth = Truth(culprit, daemon="containerd", repair="restart")
        self.node.sh(f"cp -r {NETWORK} /run/lab/; rm -r {NETWORK}; sleep 3; mv /run/lab/net.d {NETWORK}")
        cluster.wait_for_condition(self.node, "Ready", "False")

    def is_present(self) -> bool:
        return cluster.conditions(self.node)["Ready"]["status"] != "True"

    def undo(self) -> None:
        self.truth.own_restarts = {"containerd"}
        self.node.sh("systemctl restart containerd")


FAULTS = [AddressesLeaked, RuncAlwaysFails, XtablesLock, CniFolderReplaced]
