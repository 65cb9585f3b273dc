"""One wedged shim or runc, on a node whose list still passes."""

import json
import time

import pytest
from faults.mounts import mount_fuse
from faults.tasks import (
    MAY_KILL_SHIMS, QUICK_SWEEP, Cure, add_hook, compare_all, create_pod, cri, daemon_pids, exit_code, hang_runc,
    keep_pod, leak_shim, phase, set_frozen, task_pids, wrap_runc,
)
from harness import IMAGE, Ending, wait_until

QUICK_RUNC = QUICK_SWEEP + "[Rule OciRuntimeHung]\nAfterSec=12s\n"


def critical(report):
    return report.findings(severity="critical")


@pytest.mark.takes(90)
def test_one_frozen_shim_of_twenty_is_named_and_killed_only_if_the_policy_allows(k8s_node, pace):
    node, watchdog = k8s_node, k8s_node.watchdog
    pods = [f"pod-{number}" for number in range(20)]
    node.pods(*pods)
    # On a busy host a pod may get two shims, so take one whose sandbox and container share theirs.
    shims = {task: node.shim_pid(task) for task in task_pids(node)}
    pod = next(pod for pod in pods if list(shims.values()).count(node.shim_pid(pod)) == 2)
    container, shim = node.container_id(pod), node.shim_pid(pod)
    daemons = daemon_pids(node)
    others = {task: pid for task, pid in task_pids(node).items() if shims[task] != shim}
    assert len(others) == 2 * 19
    watchdog.start(pace.policy(QUICK_SWEEP))
    watchdog.wait_until_healthy()

    node.freeze(shim)
    frozen_at = time.monotonic()
    assert not node.ok(f"ctr -n k8s.io tasks ps {container}", timeout=3)
    assert container in cri(node, "ListContainers")

    culprit = {"reason": "ShimUnresponsive", "pod": f"default/{pod}", "container": container, "pid": shim}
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


@pytest.mark.both_profiles
@pytest.mark.takes(70)
def test_the_frozen_shim_of_an_unwanted_pod_is_killed_unless_that_loses_an_exit_code(k8s_pair, pace):
    watchdog = k8s_pair.watched.watchdog
    # On a busy host a pod may get two shims, and the silent ones must still be fewer than half.
    others = [f"other-{number}" for number in range(8)]

    def prepare(node):
        spec = {"terminationGracePeriodSeconds": 2, "containers": [{"name": "app", "image": IMAGE}]}
        for name in ("removed", "kept"):
            manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
            node.write(f"/run/lab/manifests/{name}.json", json.dumps(manifest))
        node.sh("echo 'staticPodPath: /run/lab/manifests' >>/etc/kubernetes/kubelet.yaml; systemctl restart kubelet")
        create_pod(node, "job", "trap 'exit 0' USR1; sleep 1000 & wait", restartPolicy="Never")
        node.pods("deleted", "forced", *others)
        for pod in ("job", "removed-lab-node", "kept-lab-node"):
            wait_until(lambda: phase(node, pod) == "Running", what=f"{pod} to start")
        keep_pod(node, "job")
        return [node.container_pid(pod) for pod in others] + daemon_pids(node)

    def freeze(node, pod):
        container = node.container_id(pod)
        shim, process = node.freeze(node.shim_pid(container)), node.container_pid(container)
        assert not node.ok(f"ctr -n k8s.io tasks ps {container}", timeout=2)
        return shim, process

    cures = {name: Cure(k8s_pair, 180) for name in ("deleted", "forced", "removed", "job")}

    def deleted(node):
        freeze(node, "deleted")
        node.delete_pod("deleted")
        return Ending({}, cures["deleted"].seconds(node, lambda: node.pod("deleted") is None))

    def force_deleted(node):
        shim, process = freeze(node, "forced")
        node.sh("lab-api '/api/v1/namespaces/default/pods/forced?gracePeriodSeconds=0' -X DELETE")
        assert node.pod("forced") is None
        return Ending({}, cures["forced"].seconds(node, lambda: not node.alive(shim) and not node.alive(process)))

    def static(node):
        (kept, _), (shim, process) = freeze(node, "kept-lab-node"), freeze(node, "removed-lab-node")
        node.sh("rm /run/lab/manifests/removed.json")
        seconds = cures["removed"].seconds(node, lambda: not node.alive(shim) and not node.alive(process))
        return Ending({"the other static pod runs": node.alive(kept)}, seconds)

    def finished_job(node):
        shim, process = freeze(node, "job")
        node.signal(process, "USR1")
        node.delete_pod("job")
        cures["job"].seconds(node, lambda: "exit code" in str(
            [incident.get("actions") for incident in watchdog.incidents("ShimUnresponsive", pod="default/job")]
        ) and node is k8s_pair.watched)
        node.thaw(shim)
        start = time.monotonic()
        wait_until(lambda: phase(node, "job") == "Succeeded", what="the job to succeed")
        return Ending({"exit code": exit_code(node, "job")}, time.monotonic() - start)

    survivors = k8s_pair.each(prepare)[0]
    watchdog.start(pace.policy(QUICK_SWEEP + "[Rule ShimUnresponsive]\nAfterDeletionSec=10s"))
    watchdog.wait_until_healthy()
    compare_all(k8s_pair, deleted, force_deleted, static, finished_job)
    for pod in ("deleted", "forced", "removed-lab-node"):
        watchdog.wait_for_incident("ShimUnresponsive", "recovered", pod=f"default/{pod}")
    assert watchdog.actions().count("kill") == 3 and all(map(k8s_pair.watched.alive, survivors))


@pytest.mark.takes(45)
def test_two_frozen_shims_of_three_are_the_cause_of_a_stuck_deletion(k8s_node, pace):
    node, watchdog = k8s_node, k8s_node.watchdog
    node.pods("doomed", "frozen", "well")
    watchdog.start(pace.policy("[Check tasks]\nTimeoutSec=3s\n[Rule PodStuckTerminating]\nAfterSec=5s"))
    watchdog.wait_until_healthy()
    shims = [node.freeze(node.shim_pid(pod)) for pod in ("doomed", "frozen")]
    node.delete_pod("doomed")

    assert "2 of 3 shims" in watchdog.wait_for_finding("ShimUnresponsive", severity="critical")["message"]
    watchdog.wait_for_finding("PodStuckTerminating", pace(120, 400), pod="default/doomed", cause_reason="ShimUnresponsive")
    for checks in (watchdog.status()["checks"], watchdog.check("--only", "tasks").json["checks"]):
        [tasks] = [check for check in checks if check["name"] == "tasks" and check.get("runtime") == "containerd"]
        assert tasks["verdict"] == "unhealthy"
    assert all(map(node.alive, shims))


@pytest.mark.takes(30)
def test_containers_that_start_and_end_are_no_wedge(node, pace):
    watchdog = node.watchdog
    watchdog.start("[Check tasks]\nPeriodSec=1s\n")
    watchdog.wait_until_healthy()
    for number in range(3):
        node.spawn(f"churn-{number}", f"for _ in $(seq 2000); do docker run --rm {IMAGE} true; done")
    for _ in range(pace(12, 200)):
        report = watchdog.check("--only", "tasks")
        assert report.code == 0 and not report.reasons
    assert all(node.main_pid(f"churn-{number}") for number in range(3)) and not watchdog.incidents()


@pytest.mark.both_profiles
@pytest.mark.takes(40)
def test_a_hung_runc_and_a_leaked_shim_are_killed_and_slow_hooks_are_waited_for(pair, pace):
    watchdog, delay = pair.watched.watchdog, pace(25, 330)
    pair.each(lambda node: (wrap_runc(node), [node.docker_run(name) for name in ("web", "other")]))
    quick = "[Rule OciRuntimeHung]\nAfterSec=8s\nStartAfterSec=8s\n[Rule LeakedShim]\nAfterSec=8s\n"
    watchdog.start(pace.policy(QUICK_SWEEP + quick))
    watchdog.wait_until_healthy()
    runc_cure, shim_cure = Cure(pair, pace(120, 300)), Cure(pair, pace(120, 500))

    def slow_hook(node, stage):
        container = add_hook(node, stage, stage, delay)
        node.spawn(stage, f"docker start {stage}")
        start = time.monotonic()
        # `crun start` returns without waiting for its hook, so no call is slow.
        if node is pair.watched and (node.oci_runtime, stage) != ("crun", "startContainer"):
            finding = watchdog.wait_for_finding("OciRuntimeHung", container=container, severity="warning")
            assert "OCI hook" in finding["message"]
        wait_until(lambda: not node.main_pid(stage), 400, "the start to end")
        facts = {"exit code": node.sh(f"docker wait {stage}"), "output": node.sh(f"docker logs {stage}")}
        assert facts == {"exit code": "7", "output": "ran"}
        return Ending(facts, time.monotonic() - start)

    def create_runtime_hook(node):
        return slow_hook(node, "createRuntime")

    def start_container_hook(node):
        return slow_hook(node, "startContainer")

    def hung_runc(node):
        container, process = node.container_id("web"), node.container_pid("web")
        runc = hang_runc(node, container)
        node.sh(f"rm /run/lab/runc/{container}")
        seconds = runc_cure.seconds(node, lambda: not node.alive(runc))
        return Ending({"the container runs": node.alive(process)}, seconds)

    def leaked_shim(node):
        shim = leak_shim(node, "leaked")
        return Ending({}, shim_cure.seconds(node, lambda: not node.alive(shim)))

    compare_all(pair, create_runtime_hook, start_container_hook, hung_runc, leaked_shim)
    for reason in ("OciRuntimeHung", "LeakedShim"):
        watchdog.wait_for_incident(reason, "recovered")
    assert len(watchdog.incidents()) == 2


@pytest.mark.takes(50)
def test_a_restart_waits_for_leave_to_kill_the_shim_that_would_block_it(node):
    watchdog = node.watchdog
    for name in ("wedged", "one", "two"):
        node.docker_run(name)
    shim, survivors = node.shim_pid("wedged"), [node.container_pid("one"), node.container_pid("two")]
    # Only the daemon's failure makes the sweep look, and the list misses its streak before a shim can miss twice.
    policy = "[Check list]\nPeriodSec=2s\nTimeoutSec=2s\nFailureThreshold=2\n[Check tasks]\nPeriodSec=1000h\nTimeoutSec=8s\n"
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
