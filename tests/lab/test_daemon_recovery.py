"""A wedged daemon comes back, unless that would stop containers."""

import pytest

from faults.daemons import (
    QUICK, crash_docker, deadlock_containerd, drop_in, end_and_wait_for_restart, results, set_live_restore, watch, wedge,
)


@pytest.mark.both_profiles
@pytest.mark.takes(40)
def test_frozen_containerd_comes_back_and_docker_that_requires_it_is_untouched(k8s_node, pace):
    node = k8s_node
    drop_in(node, "docker", "[Unit]\nRequires=containerd.service\n")
    node.pods("web")
    containers = [node.container_pid("web"), node.container_pid(node.docker_run("db"))]
    dockerd = node.main_pid("docker")
    watch(node, "")

    frozen = wedge(node, "containerd")
    incident = node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")

    assert node.ok("ctr version") and node.main_pid("containerd") != frozen
    assert (incident["runtime"], incident["pid"]) == ("containerd", frozen)
    assert results(incident) == ["dump:done", "restart:done"]
    assert "do_signal_stop" in node.sh(f"cat {incident['actions'][0]['file']}")
    assert "got KILL" in node.watchdog.cli("incidents", incident["id"])
    assert node.sh(f"journalctl -q -o cat REASON=RuntimeUnresponsive INCIDENT={incident['id']} OUTCOME=recovered")
    # Longer than RestartSec=, after which systemd's own restart would have taken Docker along.
    node.holds_for(7, lambda: node.main_pid("docker") == dockerd, "dockerd to stay")
    assert all(node.alive(pid) for pid in containers)
    assert node.watchdog.actions().count("restart") == 1


@pytest.mark.both_profiles
@pytest.mark.takes(40)
def test_a_deadlocked_containerd_that_answers_its_version_comes_back(node, pace):
    container = node.container_pid(node.docker_run("web"))
    watch(node, pace.policy(QUICK + "DeadlockSec=20s\n"))

    deadlocked = deadlock_containerd(node)
    assert node.ok("ctr version")
    incident = node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", timeout=180)

    assert results(incident) == ["dump:done", "restart:done"]
    assert any("deadlocked" in line for line in incident["evidence"])
    assert "go-cni" in node.sh(f"cat {incident['actions'][0]['file']}")
    assert node.main_pid("containerd") != deadlocked and node.alive(container)


@pytest.mark.parametrize("tie", ["Requires", "BindsTo"])
def test_docker_works_after_its_containerd_is_restarted(node, pace, tie):
    drop_in(node, "docker", f"[Unit]\n{tie}=containerd.service\n")
    container = node.container_pid(node.docker_run("web"))
    watch(node, pace.policy(QUICK))
    wedge(node, "containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", runtime="containerd")
    node.wait_until(lambda: node.unit_property("docker", "ActiveState") == "active", what="Docker to run")
    node.wait_until(lambda: node.ok("docker exec web true"), what="Docker to work")
    assert node.alive(container)


@pytest.mark.both_profiles
def test_frozen_dockerd_with_live_restore_comes_back(node, pace):
    container = node.container_pid(node.docker_run("web"))
    containerd = node.main_pid("containerd")
    # Containers that have the socket mounted would be left with the old file.
    node.sh("ln /run/docker.sock /run/mounted.sock")
    watch(node, pace.policy(QUICK))
    frozen = wedge(node, "docker")
    incident = node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", runtime="docker")
    assert node.ok("docker -H unix:///run/mounted.sock ps")
    assert results(incident) == ["dump:done", "restart:done"]
    assert node.sh("docker ps --format '{{.Names}}'") == "web"
    assert node.main_pid("docker") != frozen and node.main_pid("containerd") == containerd
    assert node.alive(container)


@pytest.mark.takes(50)
def test_without_live_restore_the_restart_is_the_operators_choice(node, pace):
    set_live_restore(node, False)
    container = node.container_pid(node.docker_run("web"))
    watch(node, pace.policy(QUICK))
    frozen = wedge(node, "docker")

    incident = node.watchdog.wait_for_incident("RuntimeUnresponsive", "escalated")
    assert results(incident) == ["dump:done", "restart:held"]
    status = node.watchdog.cli("status", check=False)
    assert status.code == 1 and "live-restore off" in status
    assert node.main_pid("docker") == frozen and node.alive(container)

    node.watchdog.set_policy(pace.policy(QUICK, "[Rule RuntimeUnresponsive]\nDisruptiveAfterSec=30s\n"))
    node.sh("systemctl reload runtime-watchdog")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")
    assert node.ok("docker ps") and node.main_pid("docker") != frozen


@pytest.mark.both_profiles
def test_a_deleted_socket_that_systemd_holds_is_made_anew_by_one_restart(node, pace):
    container = node.container_pid(node.docker_run("web"))
    watch(node, pace.policy(QUICK))
    node.sh("rm /run/docker.sock; systemctl restart docker.service")
    assert not node.ok("docker ps"), "a restart of the service alone does not help"

    incident = node.watchdog.wait_for_incident("RuntimeDown", "recovered", runtime="docker")
    assert results(incident) == ["dump:done", "restart:done"]
    assert "restarted docker.socket" in incident["actions"][1]["detail"]
    assert node.sh("docker ps --format '{{.Names}}'") == "web" and node.alive(container)

    set_live_restore(node, False, apply="reload")
    dockerd = node.main_pid("docker")
    node.sh("rm /run/docker.sock")
    assert "live-restore off" in node.watchdog.wait_for_incident("RuntimeDown", "escalated")["escalation_cause"]
    assert node.main_pid("docker") == dockerd and node.alive(container)


def test_a_kill_mode_that_takes_the_shims_along_holds_the_restart(node, pace):
    drop_in(node, "containerd", "[Service]\nKillMode=control-group\n")
    container = node.container_pid(node.docker_run("web"))
    watch(node, pace.policy(QUICK))
    frozen = wedge(node, "containerd")
    incident = node.watchdog.wait_for_incident("RuntimeUnresponsive", "escalated")
    assert "KillMode=control-group" in incident["escalation_cause"]
    assert node.main_pid("containerd") == frozen and node.alive(container)


def test_dockers_own_containerd_is_found_and_its_restart_is_disruptive(node, pace):
    node.sh("systemctl stop docker docker.socket; systemctl mask --now containerd")
    drop_in(node, "docker", "[Service]\nExecStart=\nExecStart=dockerd -H fd://\n")
    node.sh("systemctl start docker")
    watch(node, pace.policy(QUICK))
    name = "containerd/docker.service"
    assert {check.get("runtime") for check in node.watchdog.status()["checks"]} >= {name, "docker"}
    node.freeze("docker")  # Or it would replace its child itself.
    child = node.freeze(int(node.sh("cat /run/docker/containerd/containerd.pid")))
    incident = node.watchdog.wait_for_incident("RuntimeUnresponsive", "escalated", runtime=name)
    assert incident["pid"] == child and "main process of docker.service" in incident["escalation_cause"]


def test_a_daemon_that_takes_no_new_connection_is_dumped_and_restarted(node, pace):
    watch(node, pace.policy(QUICK))
    before = node.main_pid("containerd")
    node.sh("rm /run/containerd/containerd.sock")
    assert not node.ok("ctr version", timeout=1)
    assert node.ok("docker run --rm lab.invalid/busybox:1 true") or node.main_pid("containerd") != before

    incident = node.watchdog.wait_for_incident("RuntimeDown", "recovered")
    assert node.ok("ctr version") and node.main_pid("containerd") != before
    dump = incident["actions"][0]
    # The dump gets one second, which an overloaded machine may not give containerd.
    assert "wrote none in time" in dump["detail"] or "goroutine 1 [" in node.sh(f"cat {dump['file']}")


@pytest.mark.takes(40)
def test_a_crash_loop_is_named_and_a_unit_at_its_start_limit_is_brought_back(node, pace):
    watch(node, pace.policy(QUICK, "[Rule RuntimeDown]\nMode=observe\n"))
    crash_docker(node)
    node.wait_until(lambda: node.unit_property("docker", "ActiveState") == "failed", what="the start limit")
    node.watchdog.wait_for_finding("RuntimeCrashLooping", runtime="docker")

    node.sh("rm /run/crash")
    node.watchdog.set_policy(pace.policy(QUICK))
    node.sh("systemctl reload runtime-watchdog")
    node.watchdog.wait_for_incident("RuntimeDown", "recovered", runtime="docker")
    assert node.ok("docker ps")


def test_a_daemon_that_is_killed_again_and_again_is_a_crash_loop(node, pace):
    # Each restart is over before the next probe, so only the journal tells how the process ended.
    drop_in(node, "containerd", "[Service]\nRestartSec=0\n")
    watch(node, "")
    for _ in range(3):
        assert node.watchdog.findings("RuntimeCrashLooping") == []
        end_and_wait_for_restart(node, "containerd", "KILL")
    node.watchdog.wait_for_finding("RuntimeCrashLooping", runtime="containerd")


@pytest.mark.takes(25)
def test_a_restart_needs_no_transient_unit_and_does_not_begin_late(node, pace):
    pid = node.main_pid("containerd")
    ticks = node.sh(f"cut -d' ' -f22 /proc/{pid}/stat")
    assert "too late" in node.sh(f"runtime-watchdog internal-restart unit=containerd.service main={pid}/{ticks} begin-by=1")
    assert node.main_pid("containerd") == pid

    watch(node, pace.policy(QUICK))
    node.sh("mkdir -p /run/systemd/transient; mount -t tmpfs -o ro,size=4k full /run/systemd/transient")
    assert not node.ok("systemd-run true")
    wedge(node, "containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")
    assert node.main_pid("containerd") != pid
