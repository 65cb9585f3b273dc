"""A restart of a frozen daemon leaves containers as they are on a node whose daemon is thawed by hand."""

import pytest

from faults.daemons import QUICK, wait_for_term, watch, wedge
from faults.ghosts import tell_to_exit, until_told
from faults.tasks import create_pod, phase
from harness import wait_until


@pytest.mark.both_profiles
@pytest.mark.takes(45)
def test_a_frozen_docker_is_restarted_only_if_that_keeps_its_rm_containers(pair, pace, profile):
    watchdog = pair.watched.watchdog
    watch(pair.watched, pace.policy(QUICK))

    def event(node):
        temporary = node.container_pid(node.docker_run("temporary", "sh", "-c", until_told(0), options="--rm"))
        job = node.container_pid(node.docker_run("job", "sh", "-c", until_told(7)))
        frozen = wedge(node, "docker")
        tell_to_exit(node, job)
        if node is pair.watched:
            wait_until(lambda: "restart" in watchdog.actions("held") + watchdog.actions(), what="the decision about the restart")
        if node.alive(frozen):
            node.thaw(frozen)
        inspect = "docker inspect -f '{{.State.Status}} {{.State.ExitCode}}' job"
        wait_until(lambda: node.sh(inspect, check=False).startswith("exited"), what="Docker to see the exit")
        return node.sh(inspect), node.alive(temporary), node.sh("docker ps --format '{{.Names}}'")

    assert pair.each(event) == [("exited 7", True, "temporary")] * 2
    if profile == "current":
        watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")
        return

    # Docker 20.10 would have removed it. With no such container, the restart is harmless.
    node = pair.watched
    assert watchdog.actions("held") == ["restart"]
    tell_to_exit(node, node.container_pid("temporary"))
    job = node.container_pid(node.docker_run("second", "sh", "-c", until_told(7)))
    watchdog.wait_until_healthy()
    frozen = wedge(node, "docker")
    tell_to_exit(node, job)
    wait_until(lambda: node.main_pid("docker") not in (0, frozen) and node.ok("docker ps"), what="the restart")
    assert node.sh("docker inspect -f '{{.State.Status}} {{.State.ExitCode}}' second") == "exited 7"


@pytest.mark.both_profiles
@pytest.mark.takes(70)
def test_jobs_that_end_while_containerd_is_frozen_keep_their_exit_codes(k8s_pair, pace):
    codes = {"succeeds": 0, "fails": 3, "late": 0}
    watchdog = k8s_pair.watched.watchdog
    watch(k8s_pair.watched, pace.policy(QUICK, "[Watchdog]\nTermGraceSec=15s\n"))

    def event(node):
        for name, code in codes.items():
            create_pod(node, name, until_told(code), restartPolicy="Never")
        wait_until(lambda: all(phase(node, name) == "Running" for name in codes), what="the jobs to run")
        pids = {name: node.container_pid(name) for name in codes}
        frozen = wedge(node, "containerd")
        tell_to_exit(node, pids["succeeds"], pids["fails"])
        if node is k8s_pair.watched:
            wait_for_term(node, frozen)
        tell_to_exit(node, pids["late"])
        if node is k8s_pair.control:
            node.thaw(frozen)
        wait_until(lambda: all(phase(node, name) != "Running" for name in codes), what="the jobs to end")
        states = {name: node.pod(name)["status"]["containerStatuses"][0]["state"]["terminated"] for name in codes}
        return {name: (phase(node, name), state["exitCode"], state["reason"]) for name, state in states.items()}

    watched, control = k8s_pair.each(event)
    assert {name: facts[1] for name, facts in control.items()} == codes
    assert watched == control
    watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")
