"""A kubelet that does not run, or that the cluster does not hear."""

from __future__ import annotations

import time

from faults import cluster, daemons, kubelet
from score import Truth

from .event import API, CONTAINERD, KUBELET, PODS, Event


class FailedKubelet(Event):
    repairable = True
    needs = {KUBELET, CONTAINERD}
    keeps = {CONTAINERD}
    breaks = {KUBELET}
    seconds = 35

    def prepare(self) -> None:
        daemons.drop_in(self.node, "kubelet", "[Service]\nRestart=no\n")

    def cause(self) -> None:
        self.truth = Truth({"reason": "KubeletDown", "severity": "critical"}, daemon="kubelet", repair="restart")
        self.node.signal(self.node.main_pid("kubelet"), "KILL")

    def is_present(self) -> bool:
        return not cluster.kubelet_answers(self.node)

    def undo(self) -> None:
        self.node.sh("systemctl start kubelet")

    def clean_up(self) -> None:
        daemons.remove_drop_in(self.node, "kubelet")


class KubeletCrashLoop(Event):
    needs = keeps = {KUBELET, CONTAINERD}
    breaks = {KUBELET}

    def cause(self) -> None:
        self.truth = Truth({"reason": "KubeletCrashLooping", "severity": "critical"}, daemon="kubelet",
                           own_restarts={"kubelet"}, quote="cpu_manager_state")
        kubelet.damage_checkpoint(self.node)

    def is_present(self) -> bool:
        return self.node.ok(f"grep static {kubelet.CHECKPOINT}")

    def undo(self) -> None:
        self.node.sh(f"rm {kubelet.CHECKPOINT}; systemctl restart kubelet")


class KubeletDeadConnection(Event):
    repairable = True
    needs = keeps = PODS
    breaks = {KUBELET, API}
    seconds = 150

    def prepare(self) -> None:
        self.afterwards("while ip rule del pref 10; do :; done; ip rule add pref 0 lookup local; ip rule del pref 100")
        daemons.drop_in(self.node, "kubelet", kubelet.NO_PINGS)
        self.node.sh("systemctl restart kubelet")
        # The new kubelet has made its connection once it runs a pod.
        self.start_pod()
        self.spare_container()

    def cause(self) -> None:
        culprit = {"reason": "KubeletDisconnected", "pid": self.node.main_pid("kubelet")}
        self.truth = Truth(culprit, daemon="kubelet", repair="restart")
        kubelet.cut_the_kubelets_connections(self.node)
        # A renewal may have been under way.
        time.sleep(3)
        self.renewed = kubelet.renewed_at(self.node)

    def is_present(self) -> bool:
        return kubelet.renewed_at(self.node) == self.renewed

    def undo(self) -> None:
        self.node.sh("systemctl restart kubelet")

    def clean_up(self) -> None:
        daemons.remove_drop_in(self.node, "kubelet")
        super().clean_up()


FAULTS = [FailedKubelet, KubeletCrashLoop, KubeletDeadConnection]
