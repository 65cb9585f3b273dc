"""FUSE mounts whose daemon has stopped answering."""

import pytest
from faults.mounts import HOSTILE, QUICK, is_mounted, mount_fuse, pod_folder, probes
from harness import IMAGE, holds_for, wait_until


def own_processes(node):
    """The processes of the service that run its program."""
    pid = node.watchdog.pid()
    same = f"[[ $p/exe -ef /proc/{pid}/exe ]] && cmp -s $p/cgroup /proc/{pid}/cgroup"
    return node.sh(f"for p in /proc/[0-9]*; do if {same}; then echo $p; fi; done").split()


@pytest.mark.takes(110)
def test_a_dead_mount_is_named_and_does_not_pile_up_or_blind_us(k8s_node, pace):
    node = k8s_node
    node.pods("web")
    path = f"{pod_folder(node, 'web')}/volumes/kubernetes.io~csi/bucket/mount"
    daemon = mount_fuse(node, "bucket", path)
    assert node.watchdog.check("--only", "mounts").findings() == []
    node.signal(daemon, "USR1")
    victim = node.spawn("victim", f"exec stat -f {path}")
    holds_for(2, lambda: node.alive(victim), "statfs to hang")

    # Through a pipe, which a stuck child would hold open for ever.
    output = node.sh("runtime-watchdog check --json | cat", timeout=60)
    assert output.seconds < pace(60, 15)
    [finding] = [finding for finding in output.json()["findings"] if finding["reason"] == "MountHung"]
    assert (finding["pod"], finding["path"]) == ("default/web", path)
    [stuck] = wait_until(lambda: probes(node))
    assert node.state(stuck) == "D"

    node.watchdog.start(pace.policy(QUICK + "[Check list]\nPeriodSec=2s\nTimeoutSec=3s"))
    node.watchdog.wait_for_finding("MountHung", path=path, severity="critical")
    assert node.watchdog.check().findings("MountHung", path=path)

    # A second mount dies under the service, and then the worker that probed it is lost.
    second = mount_fuse(node, "second", "/mnt/second")
    node.signal(second, "USR1")
    node.watchdog.wait_for_finding("MountHung", path="/mnt/second", severity="critical")
    both = probes(node)
    assert len(both) == 2 and stuck in both
    node.signal(int(node.sh(f"pgrep -P {node.watchdog.pid()} -x rw-disks")), "KILL")
    holds_for(pace(15, 300), lambda: probes(node) == both, "one stuck probe for each mount, and no more")
    assert 2 <= len(own_processes(node)) <= 8, "the supervisor, a worker for each lane, and the two probes"
    assert len(node.watchdog.findings("MountHung")) == 2

    frozen = node.freeze("containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", timeout=240)
    assert node.main_pid("containerd") != frozen
    assert probes(node) == both and is_mounted(node, path)

    node.signal(daemon, "KILL")
    node.signal(second, "KILL")
    wait_until(lambda: "not connected" in node.watchdog.wait_for_finding("MountHung", path=path)["message"])
    wait_until(lambda: not probes(node), what="the probes to end")
    node.sh(f"umount -l {path}")
    node.watchdog.wait_for_incident("MountHung", "cleared")
    assert "unmount" not in node.watchdog.actions()


@pytest.mark.takes(30)
def test_several_dead_mounts_are_told_from_a_live_one(node, pace):
    paths = [f"/mnt/{HOSTILE}", "/mnt/live", "/mnt/other"]
    first, _, last = (mount_fuse(node, f"fuse{number}", path) for number, path in enumerate(paths))
    node.freeze(first)
    node.freeze(last)

    report = node.watchdog.check("--only", "mounts")
    assert report.code == 1
    assert {finding["path"] for finding in report.findings("MountHung")} == {paths[0], paths[2]}
    text = node.watchdog.cli("check", "--only", "mounts", check=False)
    assert "/mnt/a b" in text and "\x1b" not in text and "\x07" not in text
    wait_until(lambda: not probes(node), what="the probes to be gone, as these can be killed")

    node.watchdog.start(pace.policy(QUICK))
    wait_until(lambda: len(node.watchdog.findings("MountHung")) == 2, what="both findings")
    wait_until(lambda: len(node.watchdog.incidents("MountHung", "open")) == 2, what="both to count as hung")
    node.thaw(first)
    node.thaw(last)
    wait_until(lambda: len(node.watchdog.incidents("MountHung", "cleared")) == 2, what="both to clear")
    assert "\x1b" not in node.watchdog.journal()


@pytest.mark.both_profiles
@pytest.mark.takes(60)
def test_a_volume_waits_for_its_sidecar_and_is_detached_once_dead_and_deleted(k8s_node, pace):
    node = k8s_node
    node.apply(
        f"""
        apiVersion: v1
        kind: Pod
        metadata: {{name: web}}
        spec:
          nodeName: lab-node
          terminationGracePeriodSeconds: 2
          containers: [{{name: app, image: "{IMAGE}-not-yet-here", imagePullPolicy: Never}}]
        """
    )
    path = f"{pod_folder(node, 'web')}/bucket/mount"
    daemon = mount_fuse(node, "bucket", path, late=True)
    assert node.sh(f"stat -f {path}", check=False, timeout=2).code == 124
    assert node.watchdog.check("--only", "mounts").findings() == []

    node.signal(daemon, "HUP")
    node.sh(f"stat -f {path}")
    node.freeze(daemon)
    node.watchdog.start(pace.policy(QUICK, always="[Rule MountHung]\nActions=unmount\nAllowRisky=yes"))
    node.watchdog.wait_for_finding("MountHung", path=path, severity="critical")
    assert is_mounted(node, path)
    node.delete_pod("web")
    node.watchdog.wait_for_incident("MountHung", "recovered", timeout=300)
    assert node.pod("web") is None and not is_mounted(node, path)
