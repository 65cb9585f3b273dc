"""One wedged shim or runc, on a node whose list still passes."""

import time

import pytest
from faults.mounts import mount_fuse
from faults.tasks import (
    MAY_KILL_SHIMS, QUICK_SWEEP, cri, daemon_pids, hang_runc, leak_shim, set_frozen, task_pids, wrap_runc,
)
from harness import wait_until

QUICK_RUNC = QUICK_SWEEP + "[Rule OciRuntimeHung]\nAfterSec=12s\n"


def critical(report):
    return report.findings(severity="critical")


@pytest.mark.takes(90)
def test_one_frozen_shim_of_twenty_is_named_and_killed_only_if_the_policy_allows(k8s_node, pace):
    node, watchdog = k8s_node, k8s_node.watchdog
    node.pods(*(f"pod-{number}" for number in range(20)))
    container, shim = node.container_id("pod-7"), node.shim_pid("pod-7")
    daemons = daemon_pids(node)
    others = {task: pid for task, pid in task_pids(node).items() if node.shim_pid(task) != shim}
    assert len(others) == 2 * 19
    watchdog.start(pace.policy(QUICK_SWEEP))
    watchdog.wait_until_healthy()

    node.freeze(shim)
    frozen_at = time.monotonic()
    assert not node.ok(f"ctr -n k8s.io tasks ps {container}", timeout=3)
    assert container in cri(node, "ListContainers")

    culprit = {"reason": "ShimUnresponsive", "pod": "default/pod-7", "container": container, "pid": shim}
    report = watchdog.check()
    assert report.code == 1 and critical(report) == report.findings(**culprit) and len(critical(report)) == 1
    assert "state T" in critical(report)[0]["cause"]

    watchdog.wait_for_finding(**culprit)
    print(f"the service named it within {time.monotonic() - frozen_at:.0f} s")
    watchdog.wait_for_incident("ShimUnresponsive", "escalated")
    assert watchdog.actions("held") == ["kill"] and node.alive(shim)

    watchdog.start(pace.policy(QUICK_SWEEP, always=MAY_KILL_SHIMS))
    wait_until(lambda: not node.alive(shim), what="the shim to be killed")
    watchdog.wait_until_healthy()
    assert [action for action in watchdog.actions() if action != "dump"] == ["kill"]
    assert others.items() <= task_pids(node).items() and daemon_pids(node) == daemons


@pytest.mark.takes(45)
def test_a_frozen_shim_under_docker_is_named_and_inspect_still_answers(node, pace):
    watchdog = node.watchdog
    container = node.docker_run("web")
    for number in range(pace(3, 19)):
        node.docker_run(f"other-{number}")
    daemons = daemon_pids(node)
    others = {task: pid for task, pid in task_pids(node).items() if task != container}
    watchdog.start(pace.policy(QUICK_SWEEP))
    watchdog.wait_until_healthy()

    shim = node.freeze(node.shim_pid("web"))
    assert not node.ok("docker top web", timeout=3)
    assert node.ok("docker ps")

    culprit = {"reason": "ShimUnresponsive", "runtime": "docker", "container": container, "pid": shim}
    report = watchdog.check()
    assert critical(report) == report.findings(**culprit) and len(critical(report)) == 1
    watchdog.wait_for_incident(outcome="escalated", **culprit)
    assert node.alive(shim) and node.ok("docker inspect web", timeout=30)

    watchdog.start(pace.policy(QUICK_SWEEP, always=MAY_KILL_SHIMS))
    wait_until(lambda: node.sh("docker inspect -f '{{.State.Status}}' web") == "exited", what="the container to end")
    watchdog.wait_until_healthy()
    assert task_pids(node) == others and daemon_pids(node) == daemons


@pytest.mark.takes(45)
def test_the_frozen_shim_of_a_deleted_pod_is_killed(k8s_node, pace):
    node, watchdog = k8s_node, k8s_node.watchdog
    node.pods("doomed", "other")
    shim, other, daemons = node.shim_pid("doomed"), node.container_pid("other"), daemon_pids(node)
    watchdog.start(pace.policy("[Check tasks]\nTimeoutSec=3s\n[Rule ShimUnresponsive]\nAfterDeletionSec=10s"))
    watchdog.wait_until_healthy()

    container = node.container_id("doomed")
    deleted_at = time.monotonic()
    node.freeze(shim)
    assert not node.ok(f"ctr -n k8s.io tasks ps {container}", timeout=2)
    node.delete_pod("doomed")

    wait_until(lambda: node.pod("doomed") is None, what="the pod to go")
    assert time.monotonic() - deleted_at > pace(10, 30) and not node.alive(shim)
    print(f"the pod was gone after {time.monotonic() - deleted_at:.0f} s")
    watchdog.wait_for_incident("ShimUnresponsive", "recovered", pod="default/doomed")
    assert node.alive(other) and daemon_pids(node) == daemons


@pytest.mark.takes(50)
def test_a_restart_waits_for_leave_to_kill_the_shim_that_would_block_it(node, pace):
    watchdog = node.watchdog
    for name in ("wedged", "one", "two"):
        node.docker_run(name)
    shim, survivors = node.shim_pid("wedged"), [node.container_pid("one"), node.container_pid("two")]
    # With so long a period, only the daemon's failure can make the sweep look.
    policy = pace.policy("[Check list]\nPeriodSec=3s\nTimeoutSec=3s\nFailureThreshold=5\n[Check tasks]\nTimeoutSec=3s",
                         always="[Check tasks]\nPeriodSec=1000h\n")
    watchdog.start(policy)
    watchdog.wait_until_healthy()

    node.freeze(shim)
    containerd = node.freeze("containerd")
    assert not node.ok("ctr version", timeout=2)
    incident = watchdog.wait_for_incident("RuntimeUnresponsive", "escalated", runtime="containerd")
    [restart] = [action for action in incident["actions"] if action["action"] == "restart"]
    assert restart["result"] == "held" and f"pid {shim}" in restart["detail"]
    assert node.main_pid("containerd") == containerd and node.alive(shim)

    watchdog.start(policy + "[Rule RuntimeUnresponsive]\nDisruptiveAfterSec=0\n")
    wait_until(lambda: node.main_pid("containerd") not in (0, containerd), what="the restart")
    watchdog.wait_until_healthy()
    assert watchdog.actions().count("restart") == 1
    assert not node.alive(shim) and all(map(node.alive, survivors))


@pytest.mark.takes(60)
def test_one_hung_runc_is_killed_but_not_when_it_hangs_for_every_container(node, pace):
    watchdog = node.watchdog
    containers = [node.docker_run(f"web-{number}") for number in range(4)]
    tasks, shims = task_pids(node), [node.shim_pid(container) for container in containers]
    wrap_runc(node)
    watchdog.start(pace.policy(QUICK_RUNC, always=MAY_KILL_SHIMS))
    watchdog.wait_until_healthy()

    runc = hang_runc(node, containers[0])
    node.sh("rm /run/lab/runc/*")
    assert not node.ok(f"ctr -n moby tasks kill -s CONT {containers[0]}", timeout=3)
    assert node.ok("docker ps")
    watchdog.wait_for_incident("OciRuntimeHung", "recovered", pace(120, 300), container=containers[0], pid=runc)
    assert not node.alive(runc) and task_pids(node) == tasks
    wait_until(lambda: node.ok("docker exec web-0 true", timeout=20), what="the container to work")

    # On a busy machine, the first call could be overdue before the last has begun.
    watchdog.stop()
    calls = [hang_runc(node, container, verb) for container, verb in zip(containers, ("ps", "kill", "ps", "kill"))]
    assert node.ok("docker ps")
    watchdog.start()
    watchdog.wait_for_incident("OciRuntimeHung", "escalated", pace(120, 300))
    [finding] = watchdog.findings("OciRuntimeHung")
    assert "of 4 pods or containers at once" in finding["message"]
    assert watchdog.actions().count("kill") == 1 and not watchdog.incidents("ShimUnresponsive")
    assert all(map(node.alive, shims + calls)) and task_pids(node) == tasks


@pytest.mark.takes(30)
def test_a_runc_in_state_d_is_said_to_be_unkillable_while_its_task_reads_as_running(node, pace):
    watchdog = node.watchdog
    container = node.docker_run("web")
    wrap_runc(node)
    fuse = mount_fuse(node, "dead-fuse", "/run/dead")
    node.signal(fuse, "USR1")
    runc = hang_runc(node, container, "ps", wait="cd /run/dead/folder")
    assert "RUNNING" in node.sh("ctr -n moby tasks ls")

    watchdog.start(pace.policy(QUICK_SWEEP + "[Rule OciRuntimeHung]\nAfterSec=3s\n"))
    watchdog.wait_for_incident("OciRuntimeHung", "escalated", pace(120, 300), pid=runc)
    assert node.state(runc) == "D" and watchdog.actions("failed") == ["kill"]
    wait_until(lambda: "cannot be killed" in watchdog.findings("OciRuntimeHung")[0]["cause"], what="the explanation")

    node.signal(fuse, "KILL")
    wait_until(lambda: not watchdog.findings("OciRuntimeHung"), what="the finding to clear")


@pytest.mark.takes(30)
def test_a_leaked_shim_and_a_frozen_cgroup_are_each_named(node, pace):
    watchdog = node.watchdog
    container = node.docker_run("web")
    node.docker_run("paused")
    node.sh("docker pause paused")
    pid, leaked = node.container_pid("web"), leak_shim(node, "leaked")
    set_frozen(node, pid, True)
    assert not node.ok("docker exec web true", timeout=20)
    assert node.sh("docker inspect -f '{{.State.Status}}' web") == "running"
    assert "leaked" not in node.sh("ctr -n k8s.io containers ls -q")

    soon = "[Rule LeakedShim]\nAfterSec=5s\n"
    watchdog.set_policy(soon)
    wait_until(lambda: watchdog.check().findings("LeakedShim", pid=leaked), what="check to name the shim")
    report = watchdog.check("--only", "tasks")
    assert report.code == 0 and sorted(report.reasons) == ["ContainerFrozen", "LeakedShim"]
    assert report.findings("ContainerFrozen", container=container)

    watchdog.start(pace.policy(QUICK_SWEEP + soon))
    watchdog.wait_for_finding("ContainerFrozen", container=container)
    set_frozen(node, pid, False)
    watchdog.wait_for_incident("LeakedShim", "recovered", pace(120, 400), pid=leaked)
    wait_until(lambda: not watchdog.findings("ContainerFrozen"), what="the warning to clear")
    assert not node.alive(leaked) and node.alive(pid)
