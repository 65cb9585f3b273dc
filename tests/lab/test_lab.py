"""The lab itself: what every other test takes for granted."""

import subprocess
from pathlib import Path

import pytest
from harness import Node, wait_until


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


def test_a_node_runs_pods(boot):
    node = boot(kubernetes=True)
    node.pods("web")
    assert node.sh(f"cat /proc/{node.container_pid('web')}/root/token/token") == "x"
    node.delete_pod("web")
    wait_until(lambda: node.pod("web") is None, what="the pod to go")


def test_a_node_goes_down_when_its_owner_is_killed():
    with subprocess.Popen(["sleep", "600"]) as owner:
        node = Node(f"owned-{owner.pid}", {"LAB_OWNER": str(owner.pid)})
        try:
            node.lab("up")
            assert node.name in node.lab("list").split()
        finally:
            owner.kill()
    wait_until(lambda: node.name not in node.lab("list").split(), what="the node to go")
    assert not list(Path("/sys/fs/cgroup").glob(f"*{node.name}")) + list(Path("/sys/fs/cgroup").glob(f"*/*{node.name}"))
