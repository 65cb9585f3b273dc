"""What systemd would make of a restart is known before the daemon is killed."""

import pytest

from faults.daemons import QUICK, drop_in, watch, wedge


def wait_for_hold(node):
    node.wait_until(lambda: node.watchdog.actions("held") == ["restart"], what="the hold")
    return node.watchdog.incidents()[0]["actions"][-1]["detail"]


@pytest.mark.takes(30)
def test_a_masked_daemon_is_not_killed_until_it_is_unmasked(node, pace):
    # With nothing else in its cgroup, the default KillMode= of a masked unit holds nothing back.
    watch(node, pace.policy(QUICK))
    node.sh("systemctl mask --runtime containerd")
    assert node.unit_property("containerd", "LoadState") == "masked"
    frozen = wedge(node, "containerd")
    assert "is masked" in wait_for_hold(node)
    assert node.alive(frozen)

    node.sh("systemctl unmask --runtime containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")


@pytest.mark.takes(20)
def test_a_unit_that_refuses_a_manual_stop_is_not_killed(node, pace):
    drop_in(node, "containerd", "[Unit]\nRefuseManualStop=yes\n")
    assert not node.ok("systemctl restart containerd")
    watch(node, pace.policy(QUICK))
    frozen = wedge(node, "containerd")
    assert "RefuseManualStop=" in wait_for_hold(node)
    assert node.alive(frozen)


@pytest.mark.takes(20)
def test_a_restart_that_would_stop_another_unit_is_disruptive(node, pace):
    other = node.spawn("database", "exec sleep 1000", "StopPropagatedFrom=containerd.service")
    watch(node, pace.policy(QUICK))
    frozen = wedge(node, "containerd")
    assert "database.service" in wait_for_hold(node)
    assert node.alive(other)

    node.signal(frozen, "KILL")
    node.wait_until(lambda: not node.alive(other), what="systemd to stop the other unit too")
