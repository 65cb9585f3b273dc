"""Ghost containers, and what must not be taken for one."""

import math
import time

import pytest
from faults.daemons import QUICK
from faults.ghosts import (
    docker_misses_events, hold_rootfs, run_with_big_file, start_ghost_proxy, tell_to_exit, until_told, wait_for_stopped_tasks,
)
from faults.tasks import QUICK_SWEEP, create_pod, cri, finished_container, phase
from harness import IMAGE, Ending, Node, holds_for, wait_until

GHOST = "GhostContainer"
# name: Docker's options, the exit code, and then the status, exit code, restart count and runs after that exit.
EXITS = {
    "always": ("--restart=always", 0, ("running", 0, 1, 2)),
    "unless-stopped": ("--restart=unless-stopped", 3, ("running", 0, 1, 2)),
    "failed": ("--restart=on-failure:1", 3, ("running", 0, 1, 2)),
    "succeeded": ("--restart=on-failure", 0, ("exited", 0, 0, 1)),
    "plain": ("", 7, ("exited", 7, 0, 1)),
    "stopped": ("--restart=always", 5, ("exited", 5, 0, 1)),
}


def docker_facts(node: Node, name: str) -> tuple[str, int, int, int]:
    container = node.sh(f"docker inspect {name}").json()[0]
    runs = node.sh(f"docker cp {name}:/tmp/runs - | tar xO", check=False).count("run")
    return container["State"]["Status"], container["State"]["ExitCode"], container["RestartCount"], runs


def run_until_told(node: Node, *names: str) -> dict[str, int]:
    """Starts containers of EXITS, and returns their pids by id."""
    ids = [node.docker_run(name, "sh", "-c", until_told(EXITS[name][1]), options=EXITS[name][0]) for name in names]
    return {id: node.container_pid(id) for id in ids}


def wait_for_exits(node: Node, *names: str, timeout: float = 180) -> None:
    for name in names:
        wait_until(lambda: docker_facts(node, name) == EXITS[name][2], timeout, f"{name} to be {EXITS[name][2]}")


def pod_facts(node: Node, pod: str) -> list[tuple[int | None, int]]:
    statuses = node.pod(pod)["status"]["containerStatuses"]
    return [(each["state"].get("terminated", {}).get("exitCode"), each["restartCount"]) for each in statuses]


@pytest.mark.both_profiles
@pytest.mark.takes(70)
def test_exits_that_docker_missed_end_as_if_it_had_seen_them(pair, pace):
    """The control is a Docker that sees the same exits, so only its facts are a yardstick, and not its speed."""
    watched, watchdog = pair.watched, pair.watched.watchdog
    temporary = watched.docker_run("temporary", "sh", "-c", until_told(0), options="--rm")

    def event(node):
        pids = run_until_told(node, *EXITS)
        node.spawn("stop", "docker stop -t 900 stopped")
        stopping = "grep -q 'ManuallyStopped\":true' /var/lib/docker/containers/*/config.v2.json"
        wait_until(lambda: node.ok(stopping), what="docker stop to begin")
        if node is watched:
            with docker_misses_events(node):
                tell_to_exit(node, *pids.values(), node.container_pid(temporary))
                wait_for_stopped_tasks(node, *pids, temporary)
            holds_for(3, lambda: docker_facts(node, "plain")[0] == "running", "the missed exit")
            watchdog.start(pace.policy(QUICK_SWEEP))
            for id in pids:
                watchdog.wait_for_incident(GHOST, "recovered", 240, container=id)
        else:
            tell_to_exit(node, *pids.values())
        wait_for_exits(node, *EXITS)

        # The policies still hold, and the one retry of on-failure:1 has been counted.
        tell_to_exit(node, node.container_pid("always"), node.container_pid("failed"))
        wait_until(lambda: docker_facts(node, "always") == ("running", 0, 2, 3), what="another restart")
        wait_until(lambda: docker_facts(node, "failed") == ("exited", 3, 1, 2), what="the last failure")
        return Ending({name: docker_facts(node, name) for name in EXITS}, 0 if node is watched else math.inf)

    pair.compare(event)

    assert "--rm" in watchdog.wait_for_finding(GHOST, container=temporary)["cause"]
    assert watchdog.actions("observed") == ["remove"] and docker_facts(watched, "temporary") == ("running", 0, 0, 1)
    watchdog.start(pace.policy(QUICK_SWEEP, "[Rule GhostContainer]\nAllowRisky=yes"))
    wait_until(lambda: not watched.ok("docker inspect temporary"), 240, "Docker to remove it")


@pytest.mark.both_profiles
@pytest.mark.takes(50)
def test_exits_during_our_own_restart_of_containerd_keep_their_codes(node, pace):
    """containerd 1.7 and later delete stopped tasks when they start, so only the shims can tell the codes."""
    names = ("always", "succeeded", "plain")
    pids = run_until_told(node, *names)
    node.watchdog.start(pace.policy(QUICK + "[Check tasks]\nPeriodSec=1h\nTimeoutSec=3s"))
    node.watchdog.wait_until_healthy()
    node.watchdog.cli("pause", "1h")
    node.freeze("containerd")
    tell_to_exit(node, *pids.values())
    node.watchdog.wait_for_finding("RuntimeUnresponsive", 240)
    assert not node.watchdog.findings(GHOST)
    node.watchdog.cli("resume")

    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", 240)
    wait_for_exits(node, *names)
    node.watchdog.wait_until_healthy()


@pytest.mark.takes(75)
def test_a_slow_client_of_docker_is_waited_for(pair, pace):
    """A copy holds the container's lock. An exec whose output is not read holds up its exit event instead."""
    watched, watchdog = pair.watched, pair.watched.watchdog
    watchdog.start(pace.policy(QUICK_SWEEP + "[Rule GhostContainer]\nSilentAfterSec=8s"))
    gate = "until [ -e /run/lab/{} ]; do sleep 1; done"
    clients = {
        "download": f"docker cp download:/tmp/big - | {{ {gate.format('download.go')}; cat >/dev/null; }}",
        "upload": f"{{ tar c /bin/bash | head -c 500000; {gate.format('upload.go')}; }} | docker cp - upload:/tmp",
        "exec": f"docker exec exec cat /tmp/big | {{ {gate.format('exec.go')}; cat >/dev/null; }}",
    }
    waited_for = {"download": "(docker) to read", "upload": "a copy of files", "exec": "(docker) to read"}

    def event(node):
        seconds = 0
        for name, client in clients.items():
            id = run_with_big_file(node, name, 4)
            pid = node.container_pid(id)
            node.spawn(name, client)
            if name == "exec":
                blocked = "grep -q pipe_ /proc/$(pgrep -fx 'cat /tmp/big')/wchan"
                wait_until(lambda: node.ok(f"{blocked}; sleep 2; {blocked}"), what="the exec's output to back up")
            else:
                wait_until(lambda: not node.ok(f"docker inspect {name}", timeout=3), what="the copy to take the lock")
            tell_to_exit(node, pid)
            if node is watched:
                finding = watchdog.wait_for_finding(GHOST, 400, container=id)
                assert finding["severity"] == "warning" and waited_for[name] in finding["message"]
                assert watchdog.check().findings(GHOST, container=id, severity="warning")
            node.sh(f"touch /run/lab/{name}.go")
            released = time.monotonic()
            wait_until(lambda: docker_facts(node, name)[0] == "exited", what="the exit")
            seconds += time.monotonic() - released
        return Ending({name: docker_facts(node, name) for name in clients}, seconds)

    ending, _ = pair.compare(event)
    assert set(ending.facts.values()) == {("exited", 4, 0, 1)} and watchdog.incidents() == []


@pytest.mark.takes(70)
def test_a_job_whose_root_file_system_is_busy_keeps_its_exit_code(k8s_pair, pace):
    watched, watchdog = k8s_pair.watched, k8s_pair.watched.watchdog
    watchdog.start(pace.policy(QUICK_SWEEP))

    def start(node):
        create_pod(node, "job", until_told(0), restartPolicy="Never")
        wait_until(lambda: phase(node, "job") == "Running", what="the job to start")
        return hold_rootfs(node, "scanner", node.container_id("job")), node.container_pid("job")

    (scanner, job), (_, control_job) = k8s_pair.each(start)
    k8s_pair.each(lambda node: tell_to_exit(node, job if node is watched else control_job))

    def names_the_scanner():
        return any(f"pid {scanner} (sleep, scanner.service)" in each["message"]
                   for each in watchdog.findings(GHOST, pod="default/job", severity="warning"))

    wait_until(names_the_scanner, 240, "a warning that names the scanner")
    assert k8s_pair.each(lambda node: phase(node, "job")) == ["Running", "Running"]

    def event(node):
        node.sh("systemctl stop scanner")
        # containerd's next retry decides when the pod ends. Count from that, as the back-offs are not in step.
        status = f"ctr -n k8s.io tasks ls -q | grep -q {node.container_id('job')}"
        wait_until(lambda: not node.ok(status), 400, "containerd to delete the task")
        deleted = time.monotonic()
        wait_until(lambda: phase(node, "job") != "Running", what="the job to end")
        return Ending({"phase": phase(node, "job"), "job": pod_facts(node, "job")}, time.monotonic() - deleted)

    ending, _ = k8s_pair.compare(event)
    assert ending.facts == {"phase": "Succeeded", "job": [(0, 0)]}
    assert watchdog.incidents(GHOST) == [] and watchdog.actions() == []


@pytest.mark.both_profiles
@pytest.mark.takes(80)
def test_a_record_that_the_database_lost_is_cleared_once_its_pod_has_ended(k8s_pair, pace, profile):
    watched, watchdog = k8s_pair.watched, k8s_pair.watched.watchdog
    watchdog.start(pace.policy(QUICK_SWEEP + "[Watchdog]\nProofSec=10s"))
    containers = [{"name": name, "image": IMAGE, "imagePullPolicy": "Never", "command": ["sh", "-c", script]}
                  for name, script in (("first", "exit 0"), ("second", until_told(0)))]

    def event(node):
        node.pods("other")
        other = node.container_pid("other")
        create_pod(node, "job", restartPolicy="Never", containers=containers)
        wait_until(lambda: phase(node, "job") == "Running" and pod_facts(node, "job")[0] == (0, 0), what="the first exit")
        ghost, second = (each["containerID"][-64:] for each in node.pod("job")["status"]["containerStatuses"])
        node.sh(f"ctr -n k8s.io containers rm {ghost}")
        assert ghost in cri(node, "ListContainers") and cri(node, "ContainerStatus", ghost, verbose=True) == "NOT_FOUND"
        if node is watched:
            watchdog.wait_for_finding(GHOST, 240, pod="default/job", container=ghost, severity="warning")
            assert watchdog.incidents(GHOST) == []

        tell_to_exit(node, node.container_pid(second))
        wait_until(lambda: phase(node, "job") == "Succeeded", what="the job to end")
        ended = time.monotonic()
        if node is watched:
            watchdog.wait_for_incident(GHOST, "recovered", 240, pod="default/job", container=ghost)
        seconds = math.inf if ghost in cri(node, "ListContainers") else time.monotonic() - ended
        return Ending({"job": pod_facts(node, "job"), "other": pod_facts(node, "other"), "alive": node.alive(other)}, seconds)

    ending, control = k8s_pair.compare(event)
    assert ending.facts == {"job": [(0, 0), (0, 0)], "other": [(None, 0)], "alive": True}
    assert ending.seconds < control.seconds
    # containerd 1.6 cannot remove a container that its database has lost.
    assert watchdog.actions() == ["restart" if profile == "legacy" else "remove"]


@pytest.mark.takes(40)
def test_a_container_with_no_status_at_all_is_named_with_its_pod_and_removed(k8s_node, pace):
    node, watchdog = k8s_node, k8s_node.watchdog
    ghost = finished_container(node, "report")
    proxy, containerd = start_ghost_proxy(node), node.main_pid("containerd")
    node.write(f"/run/lab/ghosts/{ghost}", "")
    assert ghost in cri(node, "ListContainers", socket=proxy)
    assert cri(node, "ContainerStatus", ghost, socket=proxy) == "UNKNOWN"

    through_proxy = f"[Runtime containerd]\nEndpoint=unix://{proxy}\nUnit=containerd.service\n"
    watchdog.set_policy(through_proxy)
    assert watchdog.check().findings(GHOST, pod="default/report", container=ghost)
    watchdog.start(pace.policy(QUICK_SWEEP, through_proxy + "[Rule GhostContainer]\nActions=remove"))
    incident = watchdog.wait_for_incident(GHOST, "recovered", pod="default/report", container=ghost)
    assert "No such container" in incident["cause"] and ghost not in cri(node, "ListContainers")
    assert node.main_pid("containerd") == containerd and pod_facts(node, "report") == [(0, 0)]
