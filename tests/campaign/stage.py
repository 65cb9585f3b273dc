"""A Kubernetes lab node with bystanders, pod churn and a CPU load, on which events are played."""

from __future__ import annotations

import pod_log
from faults import tasks
from harness import IMAGE, Node, wait_until
from harness.node import PODS

BYSTANDER_PODS = ["bystander-1", "bystander-2", "bystander-3", "bystander-exec"]
BYSTANDER_CONTAINERS = ["bystander-a", "bystander-b", "bystander-c"]
DAEMONS = ["containerd", "docker", "kubelet"]
# A small file system of Docker's own, so that it can be filled.
DOCKER_DISK = "/var/lib/docker"

# As lab-pods makes it. That program's polling would cost more than the pod.
CHURN_POD = (
    "{apiVersion: v1, kind: Pod, metadata: {name: churn-$turn}, spec: {nodeName: lab-node, terminationGracePeriodSeconds: 2, "
    "volumes: [{name: token, secret: {secretName: token}}], containers: [{name: app, image: '" + IMAGE + "', "
    "imagePullPolicy: Never, volumeMounts: [{name: token, mountPath: /token}]}]}}"
)
CHURN = f"""
    for ((turn = 0; ; turn++)); do
        lab-api {PODS} -H 'Content-Type: application/yaml' -d "{CHURN_POD}" || true
        for _ in $(seq 60); do
            sleep 1
            tail -n 40 {pod_log.FILE} | grep -q "\\"churn-$turn\\".*\\"ready\\":true" && break
        done
        # A connection would start a Docker that was stopped on purpose.
        if ((turn % 3 == 0)) && systemctl is-active -q docker; then
            timeout 30 docker container prune -f --filter label=churn || true
            timeout 30 docker run -d --label churn {IMAGE} sleep 5 || true
        fi
        sleep 15
        until lab-api {PODS}/churn-$turn -X DELETE 2>&1 | grep -E '"kind": *"Pod"|404'; do
            sleep 5
        done
    done >/dev/null 2>&1
"""

NODE_IS_WELL = """
    systemctl is-active -q containerd; systemctl is-active -q docker
    ctr version; docker ps; curl -sf http://127.0.0.1:10248/healthz; lab-api /readyz
"""


def set_up(node: Node, load_percent: int) -> None:
    node.sh(
        f"""
        systemctl stop docker.socket docker
        mount -t tmpfs -o size=64M small /mnt
        cp -aT {DOCKER_DISK} /mnt
        mount --bind /mnt {DOCKER_DISK}
        umount /mnt
        mount --make-private {DOCKER_DISK}; mount --make-shared {DOCKER_DISK}
        systemctl start docker
        """
    )
    tasks.wrap_runc(node)
    tasks.wrap_cni(node)
    node.pods(*BYSTANDER_PODS)
    node.spawn("pod-log", pod_log.WATCH)
    node.spawn("churn", CHURN)
    if load_percent > 0:
        # Not by a quota, which needs a cgroup controller.
        busy = min(load_percent, 100) / 100
        node.spawn("load", f"while :; do timeout {busy} sh -c 'while :; do :; done' || sleep {1 - busy}; done")


def wait_until_well(node: Node) -> None:
    wait_until(lambda: node.ok(NODE_IS_WELL, timeout=30), 300, "the node to be well", interval=3)


def bystanders(node: Node) -> dict[str, int]:
    """The pid of each, after starting again any that was lost."""

    def running() -> dict[str, int]:
        for name in BYSTANDER_CONTAINERS:
            # Docker goes on listing a container that ended while containerd was away.
            if node.sh(f"docker ps -q --no-trunc -f name={name}") not in tasks.task_pids(node):
                node.sh(f"docker rm -f {name}", check=False)
                node.docker_run(name)
        node.pods(*BYSTANDER_PODS)
        tasks_by_id = tasks.task_pids(node)
        pids = {name: tasks_by_id.get(node.container_id(name), 0) for name in BYSTANDER_PODS + BYSTANDER_CONTAINERS}
        return pids if all(pids.values()) else {}

    return wait_until(running, 400, "the bystanders to run", interval=5)


def processes(node: Node, pids: dict[str, int]) -> dict[str, str]:
    """The pid and start time of each that lives."""
    found = {}
    for line in node.sh(f"cat {' '.join(f'/proc/{pid}/stat' for pid in pids.values())}", check=False).splitlines():
        pid, fields = line.split()[0], line.rpartition(") ")[2].split()
        if fields[0] not in "ZX":
            found[int(pid)] = f"{pid}@{fields[19]}"
    return {name: found[pid] for name, pid in pids.items() if pid in found}


def daemon_pids(node: Node) -> dict[str, str]:
    return dict(zip(DAEMONS, node.sh(f"systemctl show --value -p MainPID {' '.join(DAEMONS)}").split()))


def leaked_shims(node: Node) -> set[int]:
    """A containerd that ends while it starts a container really leaks one, with no child or a waiting `runc init`."""
    rows = [line.split(maxsplit=3) for line in node.sh("ps -eo pid=,ppid=,etimes=,comm=").splitlines()]
    parents = {parent for _, parent, _, name in rows if not name.startswith("runc:[")}
    return {int(pid) for pid, parent, age, name in rows
            if (name, parent) == ("containerd-shim", "1") and pid not in parents and int(age) >= 5}
