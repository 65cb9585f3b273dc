"""The restart of a frozen daemon leaves containers as they are on a node where the freeze ends by itself."""

import time
from collections.abc import Callable

import pytest

from faults.daemons import QUICK, watch, wedge
from harness import Node
from harness.control import Ending

# Each start leaves a line. The container ends, with the code in its first argument, once /data/go is there.
WORK = "echo started >>/data/$0; until [ -e /data/go ]; do sleep 0.2; done; [ $1 = never ] && exec sleep 9999; exit $1"
# By name: the exit code, and whether the container is to be restarted.
CONTAINERS = {"server": ("never", True), "succeeds": ("0", False), "fails": ("7", False)}


def freeze_while_jobs_end(node: Node, watched: bool, unit: str, stall: int, ended: Callable[[], bool]) -> float:
    """Returns the seconds until the jobs are known to have ended."""
    jobs = [node.container_pid(name) for name, (code, _) in CONTAINERS.items() if code != "never"]
    frozen = wedge(node, unit)
    began = time.monotonic()
    node.sh("touch /srv/data/go")
    node.wait_until(lambda: not any(node.alive(pid) for pid in jobs), what="the jobs to exit")
    if watched:
        node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", runtime=unit)
        assert node.main_pid(unit) != frozen
    else:
        time.sleep(stall)
        node.thaw(frozen)
    node.wait_until(ended, what="the exits to be reported")
    return time.monotonic() - began


@pytest.mark.takes(50)
def test_a_restart_of_dockerd(pair, pace):
    def prepare(node):
        for name, (code, restarted) in CONTAINERS.items():
            node.docker_run(name, "sh", "-c", WORK, name, code, options="-v /srv/data:/data" + " --restart always" * restarted)

    def event(node):
        server = node.container_pid("server")
        seconds = freeze_while_jobs_end(
            node, node is pair.watched, "docker", pace(25, 45), lambda: node.sh("docker ps --format '{{.Names}}'") == "server"
        )
        states = node.sh("docker inspect -f '{{.State.Status}} {{.State.ExitCode}} {{.RestartCount}}' server succeeds fails")
        return Ending({"states": states.splitlines(), "data": node.sh("grep -r . /srv/data | sort"), "alive": node.alive(server)}, seconds)

    pair.each(prepare)
    watch(pair.watched, pace.policy(QUICK))
    watched, _ = pair.compare(event)
    assert watched.facts["states"] == ["running 0 0", "exited 0 0", "exited 7 0"] and watched.facts["alive"]


@pytest.mark.takes(100)
def test_a_restart_of_containerd(k8s_pair, pace):
    def phases(node):
        return [node.pod(name)["status"]["phase"] for name in CONTAINERS]

    def prepare(node):
        for name, (code, restarted) in CONTAINERS.items():
            node.apply(f"""
                apiVersion: v1
                kind: Pod
                metadata: {{name: {name}}}
                spec:
                  nodeName: {node.hostname}
                  restartPolicy: {"Always" if restarted else "Never"}
                  volumes: [{{name: data, hostPath: {{path: /srv/data, type: DirectoryOrCreate}}}}]
                  containers:
                  - name: app
                    image: lab.invalid/busybox:1
                    command: [sh, -c, "{WORK}", {name}, "{code}"]
                    volumeMounts: [{{name: data, mountPath: /data}}]
            """)
        node.wait_until(lambda: set(phases(node)) == {"Running"}, what="the pods")

    def event(node):
        server = node.container_pid("server")
        seconds = freeze_while_jobs_end(
            node, node is k8s_pair.watched, "containerd", pace(25, 45), lambda: "Running" not in phases(node)[1:]
        )
        statuses = [node.pod(name)["status"]["containerStatuses"][0] for name in CONTAINERS]
        states = [(status["state"].get("terminated", {}).get("exitCode"), status["restartCount"]) for status in statuses]
        return Ending({"states": states, "data": node.sh("grep -r . /srv/data | sort"), "alive": node.alive(server)}, seconds)

    k8s_pair.each(prepare)
    watch(k8s_pair.watched, pace.policy(QUICK))
    watched, _ = k8s_pair.compare(event)
    assert watched.facts["states"] == [(None, 0), (0, 0), (7, 0)] and watched.facts["alive"]


@pytest.mark.takes(40)
def test_a_restart_of_dockers_socket(pair, pace):
    def event(node):
        node.docker_run("server", "sh", "-c", WORK, "server", "never", options="-v /srv/data:/data --restart always")
        server = node.container_pid("server")
        if node is pair.watched:
            watch(node, pace.policy(QUICK))
        node.sh("rm /run/docker.sock")
        began = time.monotonic()
        assert not node.ok("docker ps")
        if node is pair.control:
            time.sleep(pace(25, 45))
            node.sh("systemctl stop docker.service; systemctl restart docker.socket")
        node.wait_until(lambda: node.ok("test -S /run/docker.sock && docker ps"), what="Docker to answer")
        state = node.sh("docker inspect -f '{{.State.Status}} {{.RestartCount}}' server")
        facts = {"state": state, "data": node.sh("cat /srv/data/server"), "alive": node.alive(server)}
        return Ending(facts, time.monotonic() - began)

    watched, _ = pair.compare(event)
    assert watched.facts == {"state": "running 0", "data": "started", "alive": True}
