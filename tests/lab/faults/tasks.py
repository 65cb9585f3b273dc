"""Faults of one container: a hung runc or CNI plugin, a ghost, a leaked shim, a frozen cgroup."""

from __future__ import annotations

import json
import math
import shlex
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import IMAGE, Ending, Node, Pair, wait_until

HERE = Path(__file__).parent
CONTAINERD = "/run/containerd/containerd.sock"
QUICK_SWEEP = "[Check tasks]\nPeriodSec=4s\nTimeoutSec=3s\nFailureThreshold=3\n"
MAY_KILL_SHIMS = "[Rule ShimUnresponsive]\nDisruptiveAfterSec=0\n"
# A workload whose processes have the names and arguments of a shim, a CNI plugin and runc.
LOOKALIKES = f"""
    cd /tmp
    printf '#!/bin/sh\\nsleep 1000\\n' | tee runc bridge containerd-shim-runc-v2 && chmod +x *
    (./containerd-shim-runc-v2 -namespace k8s.io -id x -address {CONTAINERD} &)
    (CNI_COMMAND=ADD CNI_CONTAINERID=x CNI_ARGS=K8S_POD_NAME=paused ./bridge &)
    (./runc --root /run/containerd/runc/k8s.io --log log.json kill x 9 &)
    exec ./runc --root /run/containerd/runc/k8s.io --log log.json kill x 9
"""


def put_scripts(node: Node) -> None:
    for name in ("cri_wire.py", "ghost_proxy.py", "fake_crio.py"):
        node.put(HERE / name, f"/run/lab/{name}")


def cri(node: Node, method: str, container: str = "", socket: str = CONTAINERD, verbose: bool = False) -> str:
    """Calls the runtime as the kubelet would. Returns the reply's raw text, or the name of the error code."""
    if not node.ok("test -e /run/lab/cri_wire.py"):
        put_scripts(node)
    return node.sh(shlex.join(["python3", "/run/lab/cri_wire.py", socket, method, container, "1" * verbose]))


def create_pod(node: Node, name: str, script: str = "", **spec: object) -> None:
    """Does not wait for it."""
    container = {"name": "app", "image": IMAGE, "imagePullPolicy": "Never"}
    command = {"command": ["sh", "-c", script]} if script else {}
    spec = {"nodeName": node.hostname, "terminationGracePeriodSeconds": 2, "containers": [container | command], **spec}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    post = "lab-api /api/v1/namespaces/default/pods -H 'Content-Type: application/json' --data-binary @-"
    node.sh(post, stdin=json.dumps(pod))


def phase(node: Node, pod: str) -> str | None:
    found = node.pod(pod)
    return found and found["status"]["phase"]


def finished_container(node: Node, pod: str) -> str:
    create_pod(node, pod, "true", restartPolicy="Never")
    wait_until(lambda: phase(node, pod) == "Succeeded", what="the pod to finish")
    return node.container_id(pod)


def task_pids(node: Node) -> dict[str, int]:
    """The living first process of every container and sandbox, by id."""
    script = """
        for file in /run/containerd/io.containerd.runtime.v2.task/*/*/init.pid; do
            pid=$(<"$file") && bundle=${file%/*} && [[ -d /proc/$pid ]] && echo "${bundle##*/} $pid"
        done
    """
    return {id: int(pid) for id, pid in map(str.split, node.sh(script, check=False).splitlines())}


def daemon_pids(node: Node) -> list[int]:
    return [node.main_pid(unit) for unit in ("containerd", "docker", "kubelet")]


def wrap_runc(node: Node) -> None:
    """From now on, runc first runs /run/lab/runc/ID if that is there for an id among its arguments."""
    runc = node.sh(f"command -v {node.oci_runtime}")
    node.sh(f"mkdir -p /run/lab/runc; cp {runc} {runc}.real")
    script = f"""
        #!/bin/sh
        for word; do [ -f "/run/lab/runc/$word" ] && . "/run/lab/runc/$word"; done
        exec {runc}.real "$@"
    """
    node.write(runc, script, mode=0o755)


def fake_runc_version(node: Node, version: str) -> str:
    """Returns the path of runc. The program that was there is now at that path plus `.true`."""
    runc = node.sh("realpath $(command -v runc)")
    node.sh(f"cp {runc} {runc}.true")
    script = f"""
        #!/bin/sh
        [ "$1" = --version ] || exec {runc}.true "$@"
        {runc}.true --version | sed '1s/version .*/version {version}/'
        """
    node.write(runc, script, mode=0o755)
    return runc


def hang_runc(node: Node, container: str, verb: str = "kill", namespace: str = "moby", wait: str = "sleep 1000") -> int:
    """Makes the shim call a runc that hangs, and returns its pid. `kill` holds the task's lock, `ps` does not."""
    node.write(f"/run/lab/runc/{container}", f"echo $$ >/run/lab/runc/{container}.pid; {wait}\n")
    call = "kill -s CONT" if verb == "kill" else verb
    node.spawn(f"call-{container[:12]}", f"exec ctr -n {namespace} tasks {call} {container}")
    return int(wait_until(lambda: node.sh(f"cat /run/lab/runc/{container}.pid", check=False), what="runc to start"))


def add_hook(node: Node, name: str, stage: str, seconds: int) -> str:
    """Creates a Docker container that prints "ran" and exits 7, with an OCI hook that sleeps. Needs wrap_runc."""
    container = node.sh(f"docker create --name {name} {IMAGE} sh -c 'echo ran; exit 7'")
    hook = json.dumps({"path": "/bin/sh", "args": ["sh", "-c", f"sleep {seconds}"]})
    script = f"""
        case "$*" in *" create "*)
            config=/run/containerd/io.containerd.runtime.v2.task/moby/{container}/config.json
            jq '.hooks.{stage} += [{hook}]' $config >$config.new && mv $config.new $config
        esac
    """
    node.write(f"/run/lab/runc/{container}", script)
    return container


def block_unmount(node: Node, container: str, fuse: int, mount: str) -> str:
    """Once the container is deleted, its shim's unmount has to pass through a stopped FUSE mount. Needs wrap_runc.

    Returns the command that ends the wait.
    """
    rootfs = f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{container}/rootfs"
    # Only the root file system blocks. The rest of the bundle stays readable, as in a real slow unmount.
    script = f"""
        case "$*" in *" delete "*)
            rm /run/lab/runc/{container}
            "$0.real" "$@" && umount -l {rootfs} && rmdir {rootfs} && ln -s {mount}/rootfs {rootfs} && kill -STOP {fuse}
            exit
        esac
    """
    node.write(f"/run/lab/runc/{container}", script)
    return f"unlink {rootfs}; kill -CONT {fuse}"


def end_hung_calls(node: Node, *pids: int) -> None:
    """Ends the sleep of each runc that hang_runc made hang, which then carries on."""
    node.sh(f"pkill -P {','.join(map(str, pids))} -x sleep", check=False)


def wrap_cni(node: Node) -> None:
    """From now on, a pod's next ADD first sleeps for the seconds in /run/lab/cni/POD, and each DEL for those in POD.DEL.

    While /run/lab/cni/.xtables exists, every call waits for the xtables lock.
    """
    node.sh("mkdir -p /usr/lib/cni/real; cp /usr/lib/cni/bridge /usr/lib/cni/real/")
    script = """
        #!/bin/sh
        pod=${CNI_ARGS##*K8S_POD_NAME=}
        delay=/run/lab/cni/${pod%%;*}
        if [ "$CNI_COMMAND" = ADD ] && [ -f "$delay" ]; then
            mv "$delay" "$delay.used"
            echo $$ >"$delay.pid"
            sleep "$(cat "$delay.used")"
        fi
        [ "$CNI_COMMAND" = DEL ] && [ -f "$delay.DEL" ] && sleep "$(cat "$delay.DEL")"
        [ -f /run/lab/cni/.xtables ] && flock /run/xtables.lock true
        exec /usr/lib/cni/real/bridge
    """
    node.write("/usr/lib/cni/bridge", script, mode=0o755)


def create_pod_on_slow_plugin(node: Node, pod: str, seconds: int) -> int:
    """Returns the plugin's pid."""
    node.write(f"/run/lab/cni/{pod}", str(seconds))
    create_pod(node, pod)
    return int(wait_until(lambda: node.sh(f"cat /run/lab/cni/{pod}.pid", check=False), what="the plugin to start"))


def compare_all(pair: Pair, *events: Callable[[Node], Ending]) -> None:
    """Plays several events side by side, each on both nodes."""
    with ThreadPoolExecutor(len(events)) as pool:
        for event, (watched, control) in zip(events, pool.map(pair.compare, events)):
            print(f"{event.__name__}: {watched.seconds:.0f} s with the watchdog, {control.seconds:.0f} s without")


class Cure:
    """Times a fault that only the watchdog ends. The control node is watched for as long as that takes."""

    def __init__(self, pair: Pair, timeout: float) -> None:
        self.pair, self.timeout = pair, timeout
        self.over = threading.Event()

    def seconds(self, node: Node, has_ended: Callable[[], bool]) -> float:
        start = time.monotonic()
        if node is self.pair.control:
            assert self.over.wait(2 * self.timeout) and not has_ended(), "the fault should last without the watchdog"
            return math.inf
        try:
            wait_until(has_ended, self.timeout, "the repair", interval=2)
        finally:
            self.over.set()
        return time.monotonic() - start


def keep_pod(node: Node, pod: str) -> None:
    """Adds a finalizer, so that its last status can be read after its deletion."""
    patch = json.dumps({"metadata": {"finalizers": ["lab.invalid/keep"]}})
    options = "-X PATCH -H 'Content-Type: application/merge-patch+json' --data-binary @-"
    node.sh(f"lab-api /api/v1/namespaces/default/pods/{pod} {options}", stdin=patch)


def exit_code(node: Node, pod: str) -> int | None:
    return node.pod(pod)["status"]["containerStatuses"][0]["state"].get("terminated", {}).get("exitCode")


def leak_shim(node: Node, name: str) -> int:
    """Starts a shim as containerd does, and then loses its bundle, as after a failed start. Returns its pid."""
    bundle = f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{name}"
    node.sh(
        f"""
        mkdir -p {bundle} && cd {bundle} && echo '{{}}' >config.json && touch log
        export NAMESPACE=k8s.io GRPC_ADDRESS={CONTAINERD} TTRPC_ADDRESS={CONTAINERD}.ttrpc
        containerd-shim-runc-v2 -namespace k8s.io -address {CONTAINERD} -id {name} start
        """
    )
    pid = int(node.sh(f"pgrep -f '^[^ ]*containerd-shim-runc-v2 .*-id {name} '"))
    wait_until(lambda: node.ok(f"ls -l /proc/{pid}/fd | grep -q 'log$'"), what="the shim to start")
    node.sh(f"rm -r {bundle}")
    return pid


def set_frozen(node: Node, pid: int, frozen: bool) -> None:
    """Freezes or thaws a process's cgroup behind the runtime's back."""
    node.sh(
        f"""
        if [[ -d /sys/fs/cgroup/freezer ]] && path=$(grep -oP ':freezer:\\K.*' /proc/{pid}/cgroup); then
            echo {"FROZEN" if frozen else "THAWED"} >/sys/fs/cgroup/freezer$path/freezer.state
        else
            echo {int(frozen)} >/sys/fs/cgroup$(grep -oP '^0::\\K.*' /proc/{pid}/cgroup)/cgroup.freeze
        fi
        """
    )
