"""Mount repairs and their look-alikes, on a node with every repair allowed and on one without the watchdog."""

import math
import time

import pytest
from faults.mounts import QUICK, hold, is_mounted, mount_fuse, pod_folder, start_pod, token_of
from harness import holds_for, wait_until
from harness.control import Ending
from harness.node import PODS

EVERY_REPAIR = """
    [Rule MountBusy]
    Actions=unmount kill
    AllowRisky=yes
    [Rule MountHung]
    Actions=unmount
    AllowRisky=yes
    [Rule MountLeaked]
    Actions=unmount
    AllowRisky=yes
"""


def copy_slowly(path: str, target: str) -> str:
    """Python that reads a file, a byte a second from when /run/go exists, and then opens it again by its name."""
    return (
        f"file = open({path!r}, 'rb', 0); print('holding', flush=True); data = b''\n"
        "while not os.path.exists('/run/go'): time.sleep(0.2)\n"
        "while byte := file.read(1): data += byte; time.sleep(1)\n"
        f"open({target!r}, 'wb', 0).write(data + open({path!r}, 'rb').read()); os._exit(0)"
    )


@pytest.mark.takes(150)
def test_holders_that_leave_by_themselves_finish_their_work(k8s_pair, pace):
    k8s_pair.watched.watchdog.start(pace.policy(QUICK, always=EVERY_REPAIR))
    content = "x" * pace(24, 100)

    def event(node):
        start_pod(node, "cache", "emptyDir: {medium: Memory}", "mountPath: /data")
        node.pods("scanned", "secret")
        rootfs = f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{node.container_id('scanned')}/rootfs"
        files = {"backup": f"{pod_folder(node, 'cache')}/volumes/kubernetes.io~empty-dir/data/file",
                 "scan": f"{rootfs}/file"}
        token = token_of(node, "secret")
        for unit, path in files.items():
            node.sh(f"printf {content} >{path}")
            hold(node, unit, copy_slowly(path, f"/run/{unit}.out"))
        hold(node, "reader", f"os.chdir({token!r}); print('holding', flush=True); time.sleep({len(content)})\n"
                             "open('/run/reader.out', 'wb', 0).write(open('token', 'rb').read()); os._exit(0)")
        start = time.monotonic()
        node.sh(f"for pod in cache scanned secret; do lab-api {PODS}/$pod -X DELETE; done; touch /run/go")
        wait_until(lambda: node.ok("! systemctl -q is-active backup scan reader"), 200, "the holders to end")
        wait_until(lambda: not node.api(PODS)["items"], 400, "the pods to go")
        facts = {unit: node.sh(f"cat /run/{unit}.out", check=False).stdout for unit in (*files, "reader")}
        return Ending(facts, time.monotonic() - start)

    watched, _ = k8s_pair.compare(event)
    assert watched.facts == {"backup": content * 2, "scan": content * 2, "reader": "x"}
    repaired = [incident for incident in k8s_pair.watched.watchdog.incidents("MountBusy")
                if any(action["result"] == "done" for action in incident["actions"])]
    assert {incident["pod"] for incident in repaired} <= {"default/secret"}


@pytest.mark.takes(90)
def test_a_slow_server_and_a_copy_in_use_are_left_alone(pair, pace):
    pair.watched.watchdog.start(pace.policy(QUICK, always=EVERY_REPAIR))
    volume = "/var/lib/kubelet/pods/0-gone/volumes/kubernetes.io~secret/token"

    def event(node):
        node.sh(f"mkdir -p {volume}; mount -t tmpfs -o size=1m tmpfs {volume}; echo precious >{volume}/file")
        read_late = f"cd {volume}; touch /run/in; sleep 15; cat file >/run/out"
        node.spawn("copy", f"exec unshare --mount --propagation private sh -c '{read_late}'")
        wait_until(lambda: node.ok("test -e /run/in"), what="the copy to be in use")
        node.sh(f"umount {volume}")
        node.signal(mount_fuse(node, "slow", "/mnt/slow"), "USR2")
        assert node.sh("stat -f /mnt/slow").seconds >= 8
        if node is pair.watched:
            wait_until(lambda: "to answer; waiting for its server" in str(node.watchdog.findings("MountHung")),
                       200, "a warning about the slow server")
            wait_until(lambda: node.ok("pgrep -x mount-probe"), what="a probe to be under way", interval=0.2)
        # A probe that kept the mount busy would make this fail.
        unmount = node.sh("umount --no-canonicalize --internal-only /mnt/slow", check=False)
        data = wait_until(lambda: node.sh("cat /run/out", check=False), what="the copy to be read")
        return Ending({"code": unmount.code, "mounted": is_mounted(node, "/mnt/slow"), "data": data}, unmount.seconds)

    watched, _ = pair.compare(event)
    assert watched.facts == {"code": 0, "mounted": False, "data": "precious"}
    assert pair.watched.watchdog.incidents("MountHung") == []


@pytest.mark.takes(70)
def test_a_killed_holder_and_a_detached_dead_mount_cost_other_pods_nothing(k8s_pair, pace):
    def event(node):
        node.pods("held", "hung", "bystander")
        bystander, bucket = node.container_pid("bystander"), f"{pod_folder(node, 'hung')}/bucket/mount"
        hold(node, "holder", f"os.chdir({token_of(node, 'held')!r})")
        node.freeze(mount_fuse(node, "bucket", bucket))
        start = time.monotonic()
        node.sh(f"for pod in held hung; do lab-api {PODS}/$pod -X DELETE; done")
        if node is k8s_pair.watched:
            node.watchdog.start(pace.policy(QUICK, always=EVERY_REPAIR.replace("unmount kill", "kill")))
            for reason in ("MountBusy", "MountHung"):
                node.watchdog.wait_for_incident(reason, "recovered", timeout=400)
        else:
            holds_for(20, lambda: node.pod("held") and is_mounted(node, bucket), "the pod and the dead mount to stay")
        seconds = math.inf if node.pod("held") or is_mounted(node, bucket) else time.monotonic() - start
        restarts = node.pod("bystander")["status"]["containerStatuses"][0]["restartCount"]
        token = node.sh(f"cat {token_of(node, 'bystander')}/token")
        return Ending({"restarts": restarts, "alive": node.alive(bystander), "token": token}, seconds)

    watched, _ = k8s_pair.compare(event)
    assert watched.facts == {"restarts": 0, "alive": True, "token": "x"} and watched.seconds < math.inf


@pytest.mark.takes(30)
def test_a_released_copy_costs_its_namespace_nothing_else(pair, pace):
    leaked, live = (f"/var/lib/kubelet/pods/{pod}/volumes/kubernetes.io~secret/token" for pod in ("0-gone", "0-live"))

    def event(node):
        node.sh(f"for path in {leaked} {live}; do mkdir -p $path; mount -t tmpfs -o size=1m tmpfs $path; done")
        node.sh(f"echo precious >{live}/file")
        copy = node.spawn("copy", "exec unshare --mount --propagation private sleep 3600")
        wait_until(lambda: node.sh(f"cat /proc/{copy}/comm") == "sleep", what="the copy's namespace")
        node.sh(f"umount {leaked}")
        assert is_mounted(node, leaked, copy)
        start = time.monotonic()
        if node is pair.watched:
            node.watchdog.start(pace.policy(QUICK, always=EVERY_REPAIR))
            node.watchdog.wait_for_incident("MountLeaked", "recovered")
        seconds = math.inf if is_mounted(node, leaked, copy) else time.monotonic() - start
        return Ending({"alive": node.alive(copy), "data": node.sh(f"cat /proc/{copy}/root{live}/file")}, seconds)

    watched, _ = pair.compare(event)
    assert watched.facts == {"alive": True, "data": "precious"} and watched.seconds < math.inf
