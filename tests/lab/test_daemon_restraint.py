"""What looks like a wedge and is none, and what the operator has ruled out, cause no restart."""

import time

import pytest

from faults.daemons import (
    QUICK, THROUGH_PROXY, delay_containerds_start, drop_in, end_and_wait_for_restart, results, set_live_restore,
    start_proxy, wait_for_term, watch, wedge,
)


@pytest.mark.takes(35)
def test_a_ten_second_stall(node):
    watch(node, "")
    pid = node.main_pid("containerd")
    # In one script, so that a loaded machine does not stretch the stall.
    node.sh(f"kill -STOP {pid}; ! timeout 10 ctr version; kill -CONT {pid}")
    node.holds_for(15, lambda: node.main_pid("containerd") == pid, "containerd to stay")
    node.watchdog.wait_until_healthy()
    assert node.watchdog.actions() == []


@pytest.mark.takes(50)
def test_a_daemon_that_answers_every_list_late(node, pace):
    start_proxy(node)
    watch(node, pace.policy(QUICK, THROUGH_PROXY))
    pid = node.main_pid("containerd")
    node.write("/run/proxy-mode", pace("slow 5 15", "slow 8 40"))
    assert node.watchdog.check("--only", "list").reasons == ["RuntimeUnresponsive"]
    node.watchdog.wait_for_finding("RuntimeSlow", runtime="containerd")
    node.holds_for(pace(30, 240), lambda: node.main_pid("containerd") == pid, "containerd to stay")
    assert node.watchdog.incidents() == []


@pytest.mark.takes(40)
@pytest.mark.parametrize("service_type", ["notify", "simple"])
def test_a_slow_start_and_an_operators_restart(node, pace, service_type):
    watch(node, pace.policy(QUICK))
    delay_containerds_start(node, pace(20, 60), service_type)
    old = node.main_pid("containerd")
    node.sh("systemctl restart --no-block containerd")
    node.wait_until(lambda: node.main_pid("containerd") not in (0, old), what="the new process")
    new = node.main_pid("containerd")
    assert not node.ok("ctr version", timeout=2)
    node.wait_until(lambda: node.ok("ctr version", timeout=5), what="containerd to start")
    node.sh("systemctl restart docker")
    node.watchdog.wait_until_healthy()
    assert node.main_pid("containerd") == new
    assert node.watchdog.incidents() == []


@pytest.mark.takes(40)
def test_exits_that_someone_asked_for_are_no_crash_loop(node, pace):
    watch(node, pace.policy(QUICK))
    for delay, signals in ((2, ["HUP", "HUP", "HUP"]), (0, ["HUP", "TERM", "INT"])):
        drop_in(node, "containerd", f"[Unit]\nStartLimitIntervalSec=0\n[Service]\nRestartSec={delay}\n")
        for signal in signals:
            end_and_wait_for_restart(node, "containerd", signal)
    assert node.unit_property("containerd", "NRestarts") == "6"
    node.watchdog.wait_until_healthy()

    drop_in(node, "containerd", "[Service]\nRestartSec=1h\n")
    node.signal(node.main_pid("containerd"), "HUP")
    node.wait_until(lambda: node.unit_property("containerd", "SubState") == "auto-restart", what="the exit")
    assert node.watchdog.check("--only", "list").reasons == []
    assert node.watchdog.incidents() == []


@pytest.mark.takes(40)
def test_a_slow_shutdown_is_left_to_end(node, pace):
    drop_in(node, "docker", "[Service]\nRestart=always\n")
    set_live_restore(node, False)
    seconds = pace(12, 40)
    saving = f"trap 'sleep {seconds}; exit 7' TERM; sleep 999 & wait"
    node.docker_run("db", "sh", "-c", saving, options="--stop-timeout 120")
    watch(node, pace.policy(QUICK, "[Rule RuntimeDown]\nDisruptiveAfterSec=0\n[Rule RuntimeUnresponsive]\nDisruptiveAfterSec=0\n"))
    end_and_wait_for_restart(node, "docker", "TERM")
    assert node.sh("docker inspect -f '{{.State.ExitCode}}' db") == "7"
    assert node.watchdog.incidents() == []


@pytest.mark.takes(45)
def test_a_unit_stopped_on_purpose_stays_stopped(node, pace):
    watch(node, pace.policy(QUICK))
    node.sh("systemctl stop docker.service")
    assert node.unit_property("docker.socket", "ActiveState") == "active"
    assert node.watchdog.check().code == 0
    node.holds_for(pace(8, 40), lambda: node.main_pid("docker") == 0, "Docker to stay stopped")

    # A stop that ends badly leaves the unit failed, and is on purpose all the same.
    drop_in(node, "containerd", "[Service]\nKillSignal=SIGWINCH\nTimeoutStopSec=1\n")
    node.sh("systemctl stop containerd")
    assert node.unit_property("containerd", "ActiveState") == "failed"
    node.holds_for(pace(12, 40), lambda: node.main_pid("containerd") == 0, "containerd to stay stopped")
    assert node.main_pid("docker") == 0 and node.watchdog.incidents() == []

    node.sh("docker ps")
    assert node.main_pid("docker") != 0, "a connection does activate it"


@pytest.mark.takes(40)
def test_pause_holds_across_our_restart_until_resume(node, pace):
    node.watchdog.cli("pause", "10min")
    watch(node, pace.policy(QUICK))
    assert 0 < node.watchdog.status()["paused_seconds"] <= 600
    node.watchdog.cli("pause")
    node.watchdog.start()
    frozen = wedge(node, "containerd")
    node.wait_until(lambda: node.watchdog.actions("held") == ["restart"], what="the hold")
    node.holds_for(5, lambda: node.main_pid("containerd") == frozen, "containerd to stay")
    assert node.watchdog.status()["paused_seconds"] > 600

    refused = node.sh("setpriv --reuid 65534 runtime-watchdog resume", check=False)
    assert refused.code == 77 and "only root" in refused.stderr
    node.watchdog.cli("resume")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")


def test_a_stop_in_the_middle_of_our_restart_wins(node, pace):
    watch(node, pace.policy(QUICK, "[Watchdog]\nTermGraceSec=1min\n"))
    frozen = wedge(node, "containerd")
    wait_for_term(node, frozen)
    node.sh("systemctl stop containerd")
    node.wait_until(lambda: "restart" in node.watchdog.actions(), what="our restart to end")
    assert "another job" in node.watchdog.incidents()[0]["actions"][-1]["detail"]
    node.holds_for(5, lambda: node.main_pid("containerd") == 0, "containerd to stay stopped")


def test_observe_mode_only_says_what_it_would_do(node, pace):
    watch(node, pace.policy(QUICK, "[Watchdog]\nMode=observe\n"))
    frozen = wedge(node, "containerd")
    node.wait_until(lambda: node.watchdog.actions("observed") == ["dump", "restart"], what="the observation")
    time.sleep(5)
    assert node.main_pid("containerd") == frozen
    assert node.sh(f"grep ShdPnd /proc/{frozen}/status").endswith("0" * 16), "no signal at all was sent"
    node.thaw(frozen)
    incident = node.watchdog.wait_for_incident("RuntimeUnresponsive", "cleared")
    assert results(incident) == ["dump:observed", "restart:observed"]
