"""Containers that exit on command, and ways to keep a runtime from recording that."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from harness import Node, wait_until

from .tasks import CONTAINERD, put_scripts


def until_told(code: int) -> str:
    """A script that notes each of its runs in the writable layer, and exits with `code` on `tell_to_exit`."""
    return f"echo run >>/tmp/runs; until [ -e /tmp/go ]; do sleep 1; done; rm /tmp/go; exit {code}"


def tell_to_exit(node: Node, *pids: int) -> None:
    node.sh("touch " + " ".join(f"/proc/{pid}/root/tmp/go" for pid in pids))
    wait_until(lambda: not any(map(node.alive, pids)), what="the containers to exit")


def wait_for_stopped_tasks(node: Node, *containers: str) -> None:
    def stopped() -> set[str]:
        return set(node.sh("ctr -n moby tasks ls | awk '/STOPPED/ {print $1}'").split())

    wait_until(lambda: stopped() >= set(containers), what="containerd to learn of the exits")


@contextmanager
def docker_misses_events(node: Node) -> Iterator[None]:
    """Replaces containerd, and keeps dockerd from subscribing to the new one until the block ends."""
    dockerd, containerd = node.freeze("docker"), node.main_pid("containerd")
    try:
        node.signal(containerd, "KILL")
        wait_until(lambda: node.main_pid("containerd") not in (0, containerd), what="another containerd")
        wait_until(lambda: node.ok("ctr version", timeout=10), what="containerd to answer")
        yield
    finally:
        node.thaw(dockerd)


def hold_rootfs(node: Node, unit: str, container: str) -> int:
    """Starts a scanner whose working directory is the root file system of a pod's container. Returns its pid."""
    rootfs = f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{container}/rootfs"
    return node.spawn(unit, "exec sleep 900", f"WorkingDirectory={rootfs}")


def run_with_big_file(node: Node, name: str, code: int) -> str:
    """Starts a Docker container that waits for `tell_to_exit`. No pipe holds its /tmp/big. Returns its id."""
    script = "head -c 20000000 /dev/zero >/tmp/big; touch /tmp/ready; " + until_told(code)
    container = node.docker_run(name, "sh", "-c", script)
    pid = node.container_pid(container)
    wait_until(lambda: node.ok(f"test -e /proc/{pid}/root/tmp/ready"), what="the file")
    return container


def start_ghost_proxy(node: Node) -> str:
    """Puts ghost_proxy.py in front of containerd, and returns the proxy's socket."""
    put_scripts(node)
    proxy = "/run/lab/cri-proxy.sock"
    node.spawn("cri-proxy", f"exec python3 /run/lab/ghost_proxy.py {proxy} {CONTAINERD}")
    wait_until(lambda: node.ok(f"test -S {proxy}"), what="the proxy")
    return proxy
