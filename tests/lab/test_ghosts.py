"""Ghost containers, and what must not be taken for one."""

import pytest
from faults.tasks import CONTAINERD, QUICK_SWEEP, cri, daemon_pids, finished_container, start_proxy


@pytest.mark.takes(50)
def test_a_ghost_container_is_named_with_its_pod_and_cleared(k8s_node, pace):
    node, watchdog = k8s_node, k8s_node.watchdog
    node.pods("other")
    other, daemons = node.container_pid("other"), daemon_pids(node)
    ghost = finished_container(node, "job")
    node.sh(f"ctr -n k8s.io containers rm {ghost}")
    assert ghost in cri(node, "ListContainers") and cri(node, "ContainerStatus", ghost, verbose=True) == "NOT_FOUND"

    assert watchdog.check().findings("GhostContainer", pod="default/job", container=ghost)
    watchdog.start(pace.policy(QUICK_SWEEP))
    watchdog.wait_for_incident("GhostContainer", "recovered", pod="default/job", container=ghost)
    assert ghost not in cri(node, "ListContainers") + node.sh("ctr -n k8s.io containers ls -q")

    ghost = finished_container(node, "report")
    proxy = start_proxy(node, "cri", CONTAINERD)
    node.write(f"/run/lab/ghosts/{ghost}", "")
    assert ghost in cri(node, "ListContainers", socket=proxy)
    assert cri(node, "ContainerStatus", ghost, socket=proxy) == "UNKNOWN"

    watchdog.start(pace.policy(QUICK_SWEEP, f"[Runtime containerd]\nEndpoint=unix://{proxy}\nUnit=containerd.service"))
    incident = watchdog.wait_for_incident("GhostContainer", "recovered", pod="default/report", container=ghost)
    assert "No such container" in incident["cause"] and ghost not in cri(node, "ListContainers")
    assert node.alive(other) and daemon_pids(node) == daemons


@pytest.mark.takes(20)
def test_a_docker_container_that_lost_its_process_is_stopped_and_keeps_its_files(node, pace):
    ghost = node.docker_run("web")
    pid = node.container_pid("web")
    node.sh("docker kill web; docker wait web")
    proxy = start_proxy(node, "docker", "/run/docker.sock")
    node.write(f"/run/lab/ghosts/{ghost}", str(pid))
    state = f"curl -s --unix-socket {proxy} http://docker/containers/json?all=1 | jq -r '.[].State'"
    assert node.sh(state) == "running" and not node.alive(pid)

    node.watchdog.start(pace.policy(QUICK_SWEEP, f"[Runtime docker]\nEndpoint=unix://{proxy}\nUnit=docker.service"))
    node.watchdog.wait_for_incident("GhostContainer", "recovered", container=ghost)
    assert node.sh(state) == "exited"
