"""A restart that was begun is finished, whatever becomes of the watchdog, unless the operator stops the daemon."""

import pytest

from faults.daemons import QUICK, drop_in, wait_for_term, watch, wedge

SERVICE = "runtime-watchdog-restart-containerd.service"
SLOW_KILL = "[Watchdog]\nTermGraceSec={}s\n[Rule RuntimeUnresponsive]\nBudget=20/1h\n"
# With a policy that does not load, the watchdog does not come back.
DIE_FOR_GOOD = "echo nonsense >/etc/runtime-watchdog/policy.conf; systemctl kill -s KILL runtime-watchdog"


def begin_restart(node, pace, grace):
    drop_in(node, "containerd", "[Service]\nRestart=no\n")
    watch(node, pace.policy(QUICK, SLOW_KILL.format(grace)))
    frozen = wedge(node, "containerd")
    wait_for_term(node, frozen)
    return frozen


def wait_until_back(node, frozen):
    node.wait_until(lambda: node.main_pid("containerd") not in (0, frozen) and node.ok("ctr version"), what="containerd")
    node.wait_until(lambda: node.unit_property(SERVICE, "LoadState") == "not-found", what="nothing to be left")


@pytest.mark.both_profiles
@pytest.mark.takes(50)
def test_the_restart_is_finished_without_the_watchdog(node, pace):
    container = node.container_pid(node.docker_run("web"))
    # The daemon still has to be killed.
    frozen = begin_restart(node, pace, grace=5)
    node.sh(DIE_FOR_GOOD)
    assert node.alive(frozen)
    wait_until_back(node, frozen)
    assert "got KILL" in node.journal(SERVICE)

    # The daemon exits cleanly while the restart's own process is dead too, and systemd has just been upgraded.
    node.sh("rm -r /var/lib/runtime-watchdog/*")
    frozen = begin_restart(node, pace, grace=60)
    node.sh(f"{DIE_FOR_GOOD}; systemctl daemon-reexec; systemctl kill -s KILL {SERVICE}; kill -CONT {frozen}")
    wait_until_back(node, frozen)
    assert node.watchdog.pid() == 0 and node.alive(container)


@pytest.mark.takes(40)
def test_a_watchdog_that_comes_back_begins_no_second_restart(node, pace):
    frozen = begin_restart(node, pace, grace=15)
    node.sh("systemctl kill -s KILL runtime-watchdog")
    wait_until_back(node, frozen)
    node.watchdog.wait_until_healthy()
    assert node.watchdog.actions(None).count("restart") == 1


def test_the_operators_stop_wins_without_the_watchdog_too(node, pace):
    begin_restart(node, pace, grace=60)
    node.sh(f"{DIE_FOR_GOOD}; systemctl stop containerd")
    node.wait_until(lambda: node.unit_property(SERVICE, "LoadState") == "not-found", what="the restart to end")
    node.holds_for(3, lambda: node.main_pid("containerd") == 0, "containerd to stay stopped")
