"""A deleted pod whose volume or root file system is held."""

import time

import pytest
from faults.mounts import (
    HOSTILE, QUICK, hold, is_mounted, move_daemons_to_kubens, pod_folder, start_pod, token_of,
    wait_for_failed_unmount,
)
from harness import REPOSITORY, holds_for, wait_until


def busy(node, **fields):
    return wait_until(
        lambda: node.watchdog.check().findings("MountBusy", **fields), what=f"check to name {fields}", interval=2
    )[0]


@pytest.mark.both_profiles
@pytest.mark.takes(60)
def test_a_secret_held_by_a_cwd_is_named_and_released(k8s_node, pace):
    node = k8s_node
    node.pods("web", "bystander")
    token = token_of(node, "web")
    holder = hold(node, "backup", f"os.chdir({token!r})")
    hold(node, "reader", f"os.chdir({token_of(node, 'bystander')!r})")
    assert node.watchdog.check("--only", "mounts").findings() == []

    node.delete_pod("web")
    deleted = time.monotonic()
    wait_for_failed_unmount(node, token)
    finding = busy(node)
    assert (finding["pod"], finding["path"], finding["pid"]) == ("default/web", token, holder)
    assert "backup.service" in finding["message"] and "working directory" in finding["message"]
    assert is_mounted(node, token)

    node.watchdog.start(pace.policy(QUICK))
    wait_until(lambda: node.pod("web") is None, pace(300, 120 - (time.monotonic() - deleted)), "the pod to go")
    print(f"gone {time.monotonic() - deleted:.0f} s after its deletion")
    node.watchdog.wait_for_incident("MountBusy", "recovered")
    assert node.watchdog.actions() == ["unmount"]
    assert node.alive(holder)
    assert is_mounted(node, token_of(node, "bystander"))


@pytest.mark.takes(70)
def test_data_is_explained_and_left_alone_until_the_policy_asks(k8s_node, pace):
    node = k8s_node
    start_pod(node, "cache", "emptyDir: {medium: Memory}", "mountPath: /data")
    node.pods("shell", "nested")
    cache = f"{pod_folder(node, 'cache')}/volumes/kubernetes.io~empty-dir/data"
    rootfs = f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{node.container_id('shell')}/rootfs"
    submount = f"{token_of(node, 'nested')}/{HOSTILE}"
    node.sh(f"echo precious >{cache}/file")
    writer = hold(node, "writer", f"file = open('{cache}/file', 'a')")
    visitor = hold(node, "visitor", f"os.chdir({rootfs!r})")
    node.sh('path=$(cat); mkdir "$path"; mount -t tmpfs -o size=1m tmpfs "$path"', stdin=submount)

    node.watchdog.start(pace.policy(QUICK, always="[Rule MountBusy]\nActions=unmount"))
    for pod in ("cache", "shell", "nested"):
        node.delete_pod(pod)
    wait_for_failed_unmount(node, cache)
    assert "open file" in node.watchdog.wait_for_finding("MountBusy", path=cache, pid=writer)["message"]
    assert node.watchdog.wait_for_finding("MountBusy", path=rootfs, pid=visitor)["pod"] == "default/shell"
    assert "submount" in node.watchdog.wait_for_finding("MountBusy", pod="default/nested")["message"]

    def untouched():
        return all(is_mounted(node, path) for path in (cache, rootfs, submount))

    holds_for(pace(10, 150), untouched, "the mounts to stay")
    assert node.sh(f"cat {cache}/file") == "precious"
    assert node.pod("cache") and node.pod("shell")
    assert "unmount" not in node.watchdog.actions()
    for text in (node.watchdog.cli("check", check=False), node.watchdog.cli("status", check=False),
                 node.watchdog.journal()):
        assert "token/a b" in text and "\x1b" not in text and "\nc" + "\\" not in text

    node.watchdog.start(pace.policy(QUICK, always="[Rule MountBusy]\nAllowRisky=yes"))
    wait_until(lambda: not any(is_mounted(node, path) for path in (cache, rootfs, submount)), what="the unmounts")
    assert node.alive(writer) and node.alive(visitor)


@pytest.mark.both_profiles
@pytest.mark.takes(50)
def test_every_kind_of_holder_is_found_and_a_lookalike_is_not(k8s_node, pace):
    node = k8s_node
    node.pods("jailed", "mapped", "sandboxed")
    jailed, mapped, sandboxed = (token_of(node, pod) for pod in ("jailed", "mapped", "sandboxed"))
    node.docker_run("lookalike", "sh", "-c", f"mkdir -p {jailed}; cd {jailed}; exec sleep 3600")
    map_and_close = f"fd = os.open('{mapped}/token', 0); ctypes.CDLL(None).mmap(None, 1, 1, 1, fd, None); os.close(fd)"
    holders = {
        jailed: (hold(node, "jail", f"os.chroot({jailed!r})"), "root directory"),
        mapped: (hold(node, "mapper", map_and_close), "memory mapping"),
        sandboxed: (hold(node, "sandbox", f"os.chdir({sandboxed!r})", "PrivateMounts=yes"), "working directory"),
    }
    for pod in ("jailed", "mapped", "sandboxed"):
        node.delete_pod(pod)
    for path in holders:
        wait_for_failed_unmount(node, path)
    # Within a minute it would remove the pods' containers, and without the API server that leaves only a warning.
    node.sh("systemctl stop kubelet")
    for path, (pid, how) in holders.items():
        finding = busy(node, path=path)
        assert finding["pid"] == pid and how in finding["message"]
        assert "lookalike" not in str(finding)

    node.sh("systemctl kill -s KILL kube-apiserver; systemctl stop kube-apiserver")
    assert busy(node, path=jailed)["pid"] == holders[jailed][0]
    node.watchdog.start(pace.policy(QUICK))
    wait_until(lambda: "unmount" in node.watchdog.actions("held"), what="the repair to be held")
    assert all(is_mounted(node, path) for path in holders)

    node.sh("systemctl start kube-apiserver kubelet")
    node.watchdog.start(pace.policy(QUICK, always="[Rule MountBusy]\nActions=kill\nAllowRisky=yes"))
    wait_until(lambda: not any(node.alive(pid) for pid, _ in holders.values()), 240, "the holders to be killed")
    assert node.alive(node.container_pid("lookalike"))


@pytest.mark.takes(70)
def test_mounts_are_found_and_released_in_the_daemons_own_namespace(k8s_node, pace):
    node = k8s_node
    move_daemons_to_kubens(node)
    node.pods("web", "bystander")
    kubelet, token = node.main_pid("kubelet"), token_of(node, "web")
    assert is_mounted(node, token, kubelet) and not is_mounted(node, token)
    assert node.watchdog.check("--only", "mounts").findings() == []

    node.put(REPOSITORY / "tests/lab/faults/fuse_daemon.py", "/run/fuse_daemon.py")
    fuse = node.spawn("fuse", "mkdir /mnt/fuse; exec nsenter --mount=/run/kubens/mnt python3 /run/fuse_daemon.py /mnt/fuse")
    wait_until(lambda: is_mounted(node, "/mnt/fuse", kubelet), what="the FUSE mount")
    node.freeze(fuse)
    [hung] = node.watchdog.check("--only", "mounts").findings("MountHung", path="/mnt/fuse")
    assert "nsenter -m -t" in hung["remedy"]
    node.thaw(fuse)

    holder = hold(node, "backup", f"os.chdir('/proc/{kubelet}/root{token}')")
    node.delete_pod("web")
    wait_for_failed_unmount(node, token)
    assert busy(node, path=token)["pid"] == holder
    node.watchdog.start(pace.policy(QUICK))
    node.watchdog.wait_for_incident("MountBusy", "recovered", timeout=300)
    assert node.pod("web") is None and node.alive(holder)
    assert is_mounted(node, token_of(node, "bystander"), kubelet)
