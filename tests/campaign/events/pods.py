"""Faults of mounts, and pods that do not go away."""

from __future__ import annotations

from faults import cluster, mounts
from harness import wait_until
from harness.node import PODS as PODS_API
from score import Truth

from .event import API, PODS, Event

STUCK = "PodStuckTerminating"


class BusySecret(Event):
    repairable = ends_pod = True
    needs = PODS
    seconds = 50

    def prepare(self) -> None:
        self.start_pod()
        self.hold(mounts.token_of(self.node, self.tag))

    def hold(self, path: str) -> None:
        self.path = path
        self.holder = mounts.hold(self.node, self.tag, f"os.chdir({path!r})")
        self.afterwards(f"systemctl stop {self.tag}")

    def cause(self) -> None:
        culprit = {"reason": "MountBusy", "pod": self.pod, "path": self.path, "pid": self.holder}
        stuck = {"reason": STUCK, "pod": self.pod, "cause_reason": None}
        self.truth = Truth(culprit, [stuck], repair="unmount" if self.repairable else "")
        self.node.delete_pod(self.tag)

    def is_present(self) -> bool:
        return mounts.is_mounted(self.node, self.path)

    def undo(self) -> None:
        self.stop(self.tag)


class BusyData(BusySecret):
    repairable = False

    def prepare(self) -> None:
        self.pod = self.own_pod()
        mounts.start_pod(self.node, self.tag, "emptyDir: {medium: Memory}", "mountPath: /data")
        self.hold(f"{mounts.pod_folder(self.node, self.tag)}/volumes/kubernetes.io~empty-dir/data")


class BusyRootfs(BusySecret):
    repairable = False
    keeps = PODS

    def prepare(self) -> None:
        self.start_pod()
        self.hold(f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{self.container}/rootfs")

    def cause(self) -> None:
        process = self.node.container_pid(self.container)
        super().cause()
        wait_until(lambda: not self.node.alive(process), what="the container to exit")
        # containerd cannot delete the task, so a warning that it has exited and is still listed is true.
        assert self.container in self.node.sh("ctr -n k8s.io tasks ls -q")
        unrecorded = {"reason": "GhostContainer", "severity": "warning", "container": self.container}
        self.truth.effects.append(unrecorded)


class HungMount(Event):
    seconds = 80

    def prepare(self) -> None:
        self.path = f"/mnt/{self.tag}"
        self.fuse = mounts.mount_fuse(self.node, self.tag, self.path)

    def cause(self) -> None:
        self.truth = Truth({"reason": "MountHung", "path": self.path})
        self.node.signal(self.fuse, "USR1")
        self.caller = self.node.spawn(f"{self.tag}-caller", f"exec stat -f {self.path}")

    def is_present(self) -> bool:
        return self.node.alive(self.caller)

    def undo(self) -> None:
        self.node.signal(self.fuse, "KILL")
        self.node.sh(f"umount -l {self.path}")


class LeakedMount(Event):
    # The holder's namespace keeps every other mount of the moment too.
    breaks = {"mounts"}

    def prepare(self) -> None:
        folder = f"/var/lib/kubelet/pods/0-{self.tag}"
        self.path = f"{folder}/volumes/kubernetes.io~secret/token"
        # Without the file, the kubelet would remove the folder, and the kernel the copy along with it.
        self.node.sh(f"mkdir -p {self.path}; touch {self.path}/keep; mount -t tmpfs -o size=1m tmpfs {self.path}")
        self.afterwards(f"rm -r {folder}")

    def cause(self) -> None:
        self.holder = self.node.spawn(self.tag, "exec unshare --mount --propagation private sleep 3600")
        wait_until(lambda: self.node.sh(f"cat /proc/{self.holder}/comm") == "sleep", what="the holder's namespace")
        self.node.sh(f"umount {self.path}")
        leak = {"reason": "MountLeaked", "pid": self.holder}
        self.truth = Truth(leak | {"path": self.path}, [leak])

    def is_present(self) -> bool:
        return mounts.is_mounted(self.node, self.path, self.holder)

    def undo(self) -> None:
        self.stop(self.tag)


class RootMountedInPod(Event):
    needs = PODS
    breaks = {"mounts"}

    def cause(self) -> None:
        pod = self.own_pod()
        mounts.start_pod(self.node, self.tag, "hostPath: {path: /}", "mountPath: /host")
        self.pid = self.node.container_pid(self.tag)
        self.truth = Truth({"reason": "HostRootMount", "pod": pod}, [{"reason": "MountLeaked", "pid": self.pid}])

    def is_present(self) -> bool:
        return mounts.is_mounted(self.node, "/host", self.pid)


class StackedMounts(Event):
    breaks = {"mounts"}
    seconds = 50

    def cause(self) -> None:
        self.path = f"/mnt/{self.tag}"
        self.truth = Truth({"reason": "MountTableGrowing", "path": self.path})
        mounts.stack_mounts(self.node, self.path)

    def is_present(self) -> bool:
        return mounts.is_mounted(self.node, self.path)

    def undo(self) -> None:
        self.node.sh(f"for _ in $(seq 64); do umount {self.path} || break; done")


class Finalizer(Event):
    ends_pod = True
    needs = PODS
    seconds = 50

    def prepare(self) -> None:
        self.pod = self.own_pod()
        cluster.start_pod(self.node, self.tag, finalizers=["lab.invalid/backup"])

    def cause(self) -> None:
        stuck = {"reason": STUCK, "pod": self.pod, "cause_reason": None}
        self.truth = Truth(stuck | {"severity": "warning"}, [stuck])
        self.node.delete_pod(self.tag)

    def is_present(self) -> bool:
        return self.pod_is_there()

    def clean_up(self) -> None:
        cluster.patch(self.node, f"{PODS_API}/{self.tag}", {"metadata": {"finalizers": None}})
        super().clean_up()


class RefusedDeletion(Event):
    ends_pod = True
    needs = PODS
    keeps = {API}
    breaks = {"the webhook"}
    seconds = 50

    def prepare(self) -> None:
        cluster.refuse_the_kubelets_deletes(self.node, self.tag)
        self.start_pod()
        self.afterwards(f"lab-api '{PODS_API}/{self.tag}?gracePeriodSeconds=0' -X DELETE")
        self.afterwards("lab-api /apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/down -X DELETE")

    def cause(self) -> None:
        # Nothing on the node is at fault, so nothing may be blamed.
        self.truth = Truth({"reason": STUCK, "pod": self.pod, "severity": "critical", "cause_reason": None, "pid": None})
        self.node.delete_pod(self.tag)

    def is_present(self) -> bool:
        return self.pod_is_there()


class ProcessInStateD(Event):
    ends_pod = True
    needs = PODS
    breaks = {"the swallowing mount"}

    def prepare(self) -> None:
        self.pod = self.own_pod()
        self.server = cluster.mount_swallowing_fuse(self.node)
        cluster.start_pod(self.node, self.tag, "exec cat /data/never", volume={"hostPath": {"path": "/srv/swallow"}})
        self.reader = self.node.container_pid(self.tag)

    def cause(self) -> None:
        stuck = {"reason": STUCK, "pod": self.pod, "cause_reason": None}
        self.truth = Truth(stuck | {"pid": self.reader}, [stuck | {"pid": None}])
        self.node.delete_pod(self.tag)

    def is_present(self) -> bool:
        return self.node.alive(self.reader)

    def undo(self) -> None:
        self.node.sh("umount -l /srv/swallow")
        self.node.signal(self.server, "KILL")


FAULTS = [
    BusySecret, BusyData, BusyRootfs, HungMount, LeakedMount, RootMountedInPod, StackedMounts, Finalizer,
    RefusedDeletion, ProcessInStateD,
]
