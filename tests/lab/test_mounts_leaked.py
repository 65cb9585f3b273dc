"""Copies of mounts in other namespaces, and tables that grow."""

import pytest
from faults.mounts import HOSTILE, QUICK, is_mounted, stack_mounts, start_pod, token_of
from harness import holds_for, wait_until

RELEASE = "[Rule MountLeaked]\nActions=unmount\nAllowRisky=yes"


@pytest.mark.takes(60)
def test_a_monitor_that_mounts_the_root_keeps_a_deleted_pods_secret(k8s_node, pace):
    node = k8s_node
    node.pods("web", "bystander")
    start_pod(node, "monitor", "hostPath: {path: /}", "mountPath: /host")
    start_pod(node, "careful", "hostPath: {path: /}", "mountPath: /host, mountPropagation: HostToContainer")
    monitor, token = node.container_pid("monitor"), token_of(node, "web")

    report = node.watchdog.check("--only", "mounts")
    [warning] = report.findings()
    assert report.code == 0
    assert (warning["reason"], warning["pod"], warning["path"]) == ("HostRootMount", "default/monitor", "/")
    assert "mountPropagation: HostToContainer" in warning["remedy"]

    # This kernel detaches the copy when the kubelet removes the folder, so the kubelet must not get that far.
    node.watchdog.start(pace.policy(QUICK))
    node.watchdog.wait_for_finding("HostRootMount")
    node.sh("systemctl stop kubelet")
    node.delete_pod("web")
    node.sh(f"umount {token}")
    assert not is_mounted(node, token) and is_mounted(node, f"/host{token}", monitor)

    leak = node.watchdog.wait_for_finding("MountLeaked")
    assert (leak["pod"], leak["path"], leak["pid"]) == ("default/web", token, monitor)
    assert "default/monitor" in leak["message"]
    assert len(node.watchdog.check().findings("MountLeaked", path=token)) == 1
    holds_for(pace(5, 60), lambda: is_mounted(node, f"/host{token}", monitor), "the copy to stay by default")

    node.watchdog.start(pace.policy(QUICK, always=RELEASE))
    node.watchdog.wait_for_incident("MountLeaked", "recovered")
    assert not is_mounted(node, f"/host{token}", monitor)
    assert is_mounted(node, f"/host{token_of(node, 'bystander')}", monitor)
    assert node.alive(monitor) and node.container_pid("monitor") == monitor
    assert node.ok(f"test -d {token}")


@pytest.mark.both_profiles
@pytest.mark.takes(30)
def test_an_unmount_takes_an_odd_path_and_follows_no_symlink(node, pace):
    pods = "/var/lib/kubelet/pods"
    odd, hidden = f"{pods}/0-odd/volumes/kubernetes.io~csi/{HOSTILE}", f"{pods}/0-hidden/volumes/kubernetes.io~csi/v"
    for path in (odd, hidden, "/mnt/keep/v"):
        node.sh('path=$(cat); mkdir -p "$path"; mount -t tmpfs -o size=1m tmpfs "$path"', stdin=path)
    # The holder covers one copy's folder, and puts a link to an unrelated mount in its place.
    holder = node.spawn(
        "holder",
        f"""
        exec unshare --mount --propagation private bash -ec '
            mount -t tmpfs -o size=1m cover {pods}/0-hidden
            mkdir {pods}/0-hidden/volumes
            ln -s /mnt/keep {pods}/0-hidden/volumes/kubernetes.io~csi
            exec sleep 3600'
        """,
    )
    wait_until(lambda: node.sh(f"cat /proc/{holder}/comm") == "sleep", what="the holder's namespace")
    for path in (odd, hidden):
        node.sh("xargs -0 umount", stdin=path)

    assert node.watchdog.check().findings("MountLeaked", path=odd, pid=holder)
    text = node.watchdog.cli("check", check=False)
    assert "a b" in text and "\x1b" not in text and "\x07" not in text

    node.watchdog.start(pace.policy(QUICK, always=RELEASE))
    wait_until(lambda: not is_mounted(node, odd, holder), what="the odd path's release")
    wait_until(lambda: "unmount" in node.watchdog.actions("failed"), what="the refusal")
    assert is_mounted(node, "/mnt/keep/v", holder) and is_mounted(node, "/mnt/keep/v")
    assert is_mounted(node, hidden, holder)


@pytest.mark.takes(20)
def test_a_namespace_without_a_process_is_searched_too(node, pace):
    volume = "/var/lib/kubelet/pods/0-gone/volumes/kubernetes.io~secret/token"
    # Some kernels refuse to bind a namespace that was made on another CPU than ours, hence the attempts.
    node.sh(
        f"""
        mkdir -p {volume} /run/pins
        mount -t tmpfs -o size=1m tmpfs {volume}
        mount --bind --make-private /run/pins /run/pins
        touch /run/pins/old
        for cpu in $(seq 0 $(($(nproc --all) - 1))); do
            taskset -c $cpu unshare --mount=/run/pins/old true && break
        done
        umount {volume}
        """
    )
    inside = f"nsenter --mount=/run/pins/old mountpoint -q {volume}"
    assert node.ok(inside)

    [leak] = node.watchdog.check().findings("MountLeaked", path=volume)
    assert "/run/pins/old" in leak["message"]
    node.watchdog.start(pace.policy(QUICK, always=RELEASE))
    node.watchdog.wait_for_incident("MountLeaked", "recovered")
    assert not node.ok(inside)


@pytest.mark.takes(20)
def test_a_table_that_doubles_is_warned_about(node, pace):
    node.docker_run("monitor", options="-v /:/host:ro")
    node.watchdog.start(pace.policy(QUICK))
    node.watchdog.wait_until_healthy()
    assert node.watchdog.check("--only", "mounts").findings() == [], "Docker makes such a mount a slave by itself"

    stack_mounts(node, "/mnt/csi")
    assert node.sh("grep -c ' /mnt/csi ' /proc/1/mountinfo") == "64"
    finding = node.watchdog.wait_for_finding("MountTableGrowing", path="/mnt/csi")
    assert finding["severity"] == "warning" and "64 of them" in finding["message"]
