"""The lab itself: what every other test takes for granted."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import IMAGE, Node, wait_until


@pytest.mark.both_profiles
def test_a_node_runs_containers_and_has_no_route_out(boot):
    node = boot()
    node.docker_run("web")
    assert node.sh(f"cat /proc/{node.shim_pid('web')}/comm") == "containerd-shim"
    assert node.sh("ip route") == ""
    assert not node.ok("test -w /proc/sys/vm/swappiness")

    node.freeze("containerd")
    assert not node.ok("ctr version", timeout=2)
    assert node.alive(node.container_pid("web"))
    node.thaw("containerd")
    assert node.ok("ctr version")

    with pytest.raises(ValueError):
        node.signal(node.main_pid("kubelet"), "KILL")


@pytest.mark.both_profiles
def test_a_node_keeps_its_disk_across_a_reboot(boot):
    node = boot()
    boot_id = "cat /proc/sys/kernel/random/boot_id"
    before = node.sh(boot_id)
    node.write("/var/lib/kept", "yes")
    node.sh("systemctl reboot", check=False)
    wait_until(lambda: node.sh(f"systemctl -q is-active docker; {boot_id}", check=False) not in ("", before), 300)
    assert node.sh("cat /var/lib/kept") == "yes"


def test_a_command_may_be_stopped_and_continued_as_in_a_shutdown(boot):
    script = """
        (until grep -q '^State:.T' /proc/$$/status; do sleep 0.1; done; sleep 1; kill -CONT $$) &
        kill -STOP $$
        echo continued
        """
    assert boot().lab("sh", "bash", "-c", script, timeout=120) == "continued"


@pytest.mark.both_profiles
def test_a_node_runs_pods_across_a_restart_of_its_kubelet(boot):
    node = boot(kubernetes=True)
    node.pods("web")
    cgroup = {"legacy": r"/kubepods/besteffort/pod.*/\w{64}", "current": r"-pod\w+\.slice/cri-containerd-\w{64}\.scope"}
    assert re.search(cgroup[node.profile], node.sh(f"cat /proc/{node.container_pid('web')}/cgroup"))
    assert node.sh(f"cat /proc/{node.container_pid('web')}/root/token/token") == "x"

    pid = node.container_pid("web")
    node.sh("systemctl restart kubelet")
    node.pods("new")
    assert node.unit_property("kubelet", "NRestarts") == "0" and node.alive(pid)

    node.delete_pod("web")
    wait_until(lambda: node.pod("web") is None, what="the pod to go")


def test_a_current_node_has_cgroup_v2_alone_and_is_capped_by_its_host(boot):
    node = boot(PROFILE="current")
    assert node.sh("findmnt -n -t cgroup,cgroup2 -o TARGET,FSTYPE").split() == ["/sys/fs/cgroup", "cgroup2"]
    assert node.sh("docker info -f '{{.CgroupDriver}} {{.CgroupVersion}}'") == "systemd 2"
    assert node.sh(f"docker run --rm --memory 64m {IMAGE} sh -c 'exit 7'", check=False).code == 7

    def on_host(*names):
        # os.walk, unlike glob, goes on when another node's cgroup vanishes.
        folders = [Path(folder) for folder, _, _ in os.walk("/sys/fs/cgroup") if folder.endswith(f"-{node.name}")]
        return [int((folder / name).read_text()) for folder in folders for name in names if (folder / name).exists()]

    assert on_host("memory.max", "memory.limit_in_bytes") == [10 << 30]
    assert on_host("pids.max") == [12000]
    assert on_host("pids.current")[0] > 10


def test_the_nodes_of_a_pair_are_apart(pair):
    assert pair.each(lambda node: node.ok("command -v runtime-watchdog")) == [True, False]


@pytest.mark.both_profiles
def test_a_node_goes_down_when_its_owner_is_killed(profile):
    with subprocess.Popen(["sleep", "600"]) as owner:
        node = Node(f"owned-{owner.pid}", {"LAB_OWNER": str(owner.pid), "PROFILE": profile})
        try:
            node.lab("up")
            assert node.name in node.lab("list").split()
        finally:
            owner.kill()
    wait_until(lambda: node.name not in node.lab("list").split(), what="the node to go")
    assert not list(Path("/sys/fs/cgroup").glob(f"*{node.name}")) + list(Path("/sys/fs/cgroup").glob(f"*/*{node.name}"))
