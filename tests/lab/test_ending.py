"""A pod or container that cannot end is reported in the words of the kubelet or the runtime."""

import pytest
from faults import cluster
from faults.ending import fail_cni_del, fail_runc, make_read_only, start_volume_plugin
from faults.tasks import QUICK_SWEEP, create_pod, wrap_runc

POD = "PodStuckTerminating"
CONTAINER = "ContainerStuckTerminating"
GHOST = "GhostContainer"


@pytest.mark.both_profiles
@pytest.mark.takes(90)
def test_pods_that_cannot_end_quote_the_error_with_and_without_the_api_server(k8s_node, pace):
    node, watchdog = k8s_node, k8s_node.watchdog
    errors = {
        "network": "the address pool is sealed",
        "forced": "the address pool is sealed",
        "job": "the address pool is sealed",
        "kill": "unable to signal init",
        "delete": "unable to remove the cgroup",
        "volume": "read-only file system",
    }
    wrap_runc(node)
    fail_cni_del(node, errors["network"])
    node.pods("network", "forced", "kill", "delete", "sound")
    uid = cluster.start_pod(node, "volume", volume={"emptyDir": {}})["metadata"]["uid"]
    volumes = f"/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~empty-dir"
    policy = pace.policy(cluster.QUICK + QUICK_SWEEP + "[Rule PodStuckTerminating]\nAfterSec=5s\n")
    watchdog.start(policy)

    node.sh("cd /run/lab/cni; touch network forced job")
    for verb in ("kill", "delete"):
        fail_runc(node, node.container_id(verb), verb, errors[verb])
    make_read_only(node, volumes)
    create_pod(node, "job", "true", restartPolicy="Never")
    for name in ("network", "kill", "delete", "volume", "sound"):
        node.delete_pod(name)
    node.sh("kubectl delete pod forced --force --grace-period=0")
    node.wait_until(lambda: all(error in node.journal("kubelet") + node.journal("containerd") for error in errors.values()),
                    what="the daemons to log each error")

    def all_are_quoted(findings):
        causes = [(finding.get("pod"), finding.get("pod_uid"), finding.get("cause", "")) for finding in findings]
        return all(any(error in cause and (pod == f"default/{name}" or (name, pod_uid) == ("volume", uid))
                       for pod, pod_uid, cause in causes) for name, error in errors.items())

    node.wait_until(lambda: all_are_quoted(watchdog.findings()), 240, "the service to quote each error")
    assert not node.pod("sound") and not watchdog.findings(pod="default/sound")
    node.wait_until(lambda: all_are_quoted(watchdog.check().findings()), what="check to quote each error")

    node.sh("systemctl stop kube-apiserver")
    watchdog.start(policy)
    node.wait_until(lambda: all_are_quoted(watchdog.findings()), 240, "the same without the API server")
    assert {finding["severity"] for finding in watchdog.findings(POD)} == {"warning"}
    node.wait_until(lambda: all_are_quoted(watchdog.check().findings()), what="check without the API server")

    node.sh(f"rm /run/lab/cni/* /run/lab/runc/*; umount {volumes}; systemctl start kube-apiserver")
    node.wait_until(lambda: not watchdog.findings(POD, pod="default/network"), 240, "the finding to end")
    assert watchdog.actions() == []


@pytest.mark.both_profiles
@pytest.mark.takes(50)
def test_docker_containers_that_cannot_end_say_why(node, pace):
    watchdog = node.watchdog
    limits = "[Rule GhostContainer]\nSilentAfterSec=8s\n[Rule ContainerStuckTerminating]\nAfterSec=5s\n"
    watchdog.start(pace.policy(QUICK_SWEEP + limits))

    dead = node.docker_run("dead", "true")
    node.sh("docker wait dead")
    make_read_only(node, "/var/lib/docker/containers")
    assert not node.ok("docker rm dead") and node.sh("docker inspect -f '{{.State.Status}}' dead") == "dead"
    node.sh("umount /var/lib/docker/containers")
    finding = watchdog.wait_for_finding(CONTAINER, 240, container=dead, severity="warning")
    assert "read-only file system" in finding["cause"]
    report = watchdog.check()
    assert report.code == 0 and report.findings(CONTAINER, container=dead, cause=finding["cause"])
    node.sh("docker rm dead")
    node.wait_until(lambda: not watchdog.findings(CONTAINER), what="the finding to end")
    assert watchdog.incidents() == []

    start_volume_plugin(node)
    locked = node.docker_run("locked", "true", options="--volume-driver slow -v data:/data")
    node.wait_until(lambda: not node.ok("docker inspect locked", timeout=3), what="the exit to take the lock")
    node.wait_until(lambda: "for a volume plugin in daemon.handleContainerExit" in str(watchdog.check().findings(GHOST)),
                    what="check to name what the lock's holder waits for")
    node.sh("touch /run/unmount.go; docker wait locked")
    assert not node.sh("find /run/docker -name 'goroutine-stacks-*'"), "dockerd got no signal"
    node.wait_until(lambda: not watchdog.findings(container=locked), what="the finding to end")

    server = cluster.mount_swallowing_fuse(node)
    try:
        reader = node.docker_run("reader", "sh", "-c", "cat /data/never; true", options="-v /srv/swallow:/data")
        cat = int(node.wait_until(lambda: node.sh("pgrep -fx 'cat /data/never'", check=False), what="the read"))
        node.spawn("kill", "docker kill reader")
        node.wait_until(lambda: node.state(cat) == "D", what="the reader to ignore SIGKILL")
        finding = watchdog.wait_for_finding(CONTAINER, 240, container=reader, severity="critical", pid=cat)
        assert "state D" in finding["cause"]
    finally:
        node.signal(server, "KILL")
    node.wait_until(lambda: not watchdog.findings(CONTAINER), what="the container to end")
    assert watchdog.actions() == []
