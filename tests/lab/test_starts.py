"""Nodes on which pods or containers cannot start, and nodes on which only the workloads are broken."""

import json

import pytest
from faults import cluster
from faults.starts import LEASES, install_faulty_runc, leak_leases
from harness import IMAGE, Node

CANNOT = "PodsCannotStart"
STUCK = "PodStuckCreating"
SOON = cluster.QUICK + "[Rule PodsCannotStart]\nAfterSec=8s\n[Rule PodStuckCreating]\nAfterSec=15s\n"


def runs(node: Node, name: str) -> bool:
    return any(status["ready"] for status in node.pod(name)["status"].get("containerStatuses", []))


def wait_for_cause(node: Node, text: str, reason: str = CANNOT, **fields: str) -> dict:
    def found() -> list[dict]:
        return [finding for finding in node.watchdog.findings(reason, **fields) if text in finding.get("cause", "")]

    return node.wait_until(found, 400, f"{reason} to say {text!r}")[0]


def wait_until_cleared(node: Node) -> None:
    node.wait_until(lambda: not node.watchdog.findings(CANNOT), 400, "the finding to end")


def create_broken_pods(node: Node) -> None:
    def sysctl(value: str) -> dict:
        return {"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_syncookies", "value": value}]}}

    for name in "one", "two":
        cluster.create_pod(node, f"command-{name}", app={"command": ["/nope"]})
        cluster.create_pod(node, f"sysctl-{name}", spec=sysctl(name))
        cluster.create_pod(node, f"image-{name}", app={"image": f"lab.invalid/{name}:1", "imagePullPolicy": "Always"})
    cluster.create_pod(node, "absent", app={"image": "lab.invalid/absent:1"})
    cluster.create_pod(node, "secret", spec={"volumes": [{"name": "s", "secret": {"secretName": "nope"}}]},
                       app={"volumeMounts": [{"name": "s", "mountPath": "/s"}]})
    cluster.create_pod(node, "variable", app={"envFrom": [{"configMapRef": {"name": "nope"}}]})
    cluster.create_pod(node, "folder", app={"workingDir": "/bin/sh/below"})
    cluster.create_pod(node, "memory", app={"resources": {"limits": {"memory": "100Ki"}}})
    cluster.create_pod(node, "hook", app={"lifecycle": {"postStart": {"exec": {"command": ["false"]}}}})
    cluster.create_pod(node, "crash", app={"command": ["false"]})
    cluster.create_pod(node, "slow", app={"image": "127.0.0.1:5000/slow:1", "imagePullPolicy": "Always"})
    node.apply("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: other}, handler: other}")
    cluster.create_pod(node, "class", spec={"runtimeClassName": "other"})


@pytest.mark.both_profiles
@pytest.mark.takes(70)
def test_a_failing_runc_is_quoted_for_sandboxes_and_for_containers(k8s_node, pace):
    node = k8s_node
    node.pods("web")
    install_faulty_runc(node)
    node.watchdog.start(pace.policy(SOON))
    node.watchdog.wait_until_healthy()
    node.sh("echo create >/run/fail-runc")
    cluster.create_pod(node, "new")

    finding = wait_for_cause(node, "errno 524")
    assert "default/new waits for its sandbox" in finding["cause"]
    assert not runs(node, "new")
    assert cluster.wait_for_condition(node, CANNOT, "True")["reason"] == CANNOT
    assert cluster.conditions(node)["ContainerRuntimeUnhealthy"]["status"] == "False"
    report = node.watchdog.check()
    assert report.code == 1
    assert "errno 524" in report.findings(CANNOT)[0]["cause"]

    node.sh("touch /run/spare-sandboxes")
    # While the first attempt at that stage is under way, there is no error to quote yet.
    assert "errno 524" in wait_for_cause(node, "waits for the container app to be started: ")["cause"]

    node.sh("rm /run/fail-runc")
    cluster.create_pod(node, "next")
    wait_until_cleared(node)
    cluster.wait_for_condition(node, CANNOT, "False")
    assert set(node.watchdog.actions()) <= {"dump"}


@pytest.mark.takes(70)
def test_leaked_leases_are_named_and_a_hang_is_found_without_the_api_server(k8s_node, pace):
    node = k8s_node
    node.sh(
        """
        sed -i 's|10.88.0.0/16|10.88.0.0/29|' /etc/cni/net.d/10-lab.conflist
        mkdir -p /etc/kubernetes/static
        """
    )
    cluster.reconfigure_kubelet(node, "staticPodPath: /etc/kubernetes/static")
    node.pods("web")
    leak_leases(node, "10.88.0.{3..6}")
    node.watchdog.start(pace.policy(SOON))
    cluster.create_pod(node, "new")
    finding = wait_for_cause(node, f"4 of the 5 leases in {LEASES} belong to no sandbox")
    assert "no IP addresses" in finding["cause"]
    assert not runs(node, "new")
    node.delete_pod("new")
    wait_until_cleared(node)

    node.sh(f"rm {LEASES}/10.88.0.[3-6]; systemctl kill -s KILL kube-apiserver; systemctl stop kube-apiserver")
    cluster.hold_cni(node)
    node.sh("touch /run/lab/cni/ADD-static-lab-node")
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "static"},
           "spec": {"containers": [{"name": "app", "image": IMAGE}]}}
    node.write("/etc/kubernetes/static/pod.json", json.dumps(pod))
    wait_for_cause(node, "default/static-lab-node waits for its sandbox and network")
    assert node.ok("test -e /run/lab/cni/ADD-static-lab-node.held")
    node.sh("rm /run/lab/cni/ADD-static-lab-node")
    wait_until_cleared(node)
    assert set(node.watchdog.actions()) <= {"dump"}


@pytest.mark.takes(90)
def test_broken_workloads_a_slow_pull_and_an_api_outage_raise_only_warnings(k8s_node, pace):
    node = k8s_node
    node.pods("web")
    cluster.start_slow_registry(node)
    node.watchdog.start(pace.policy(SOON + "[Rule PodsCannotStart]\nAfterSec=15s\n"))
    create_broken_pods(node)
    for pod, text in ("secret", '"nope" not found'), ("sysctl-one", "tcp_syncookies"), ("class", "other"):
        wait_for_cause(node, text, STUCK, pod=f"default/{pod}")
    node.wait_until(lambda: node.ok("test -e /run/pulling"), 300, "the slow pull to begin")
    assert node.watchdog.check().code == 0

    def calm() -> bool:
        return not node.watchdog.findings(severity="critical")

    node.holds_for(pace(15, 180), calm, "no critical finding")
    node.sh("systemctl kill -s KILL kube-apiserver; systemctl stop kube-apiserver")
    node.holds_for(pace(20, 300), calm, "no critical finding without the API server")
    assert node.watchdog.incidents() == []


@pytest.mark.takes(50)
def test_a_burst_of_pods_on_busy_cores_raises_nothing(k8s_node, pace):
    node = k8s_node
    node.watchdog.start(pace.policy("[Check starts]\nPeriodSec=2s\n[Rule PodsCannotStart]\nAfterSec=30s\n"))
    node.spawn("hog", "for _ in 1 2; do timeout 600 sh -c 'while :; do :; done' & done; wait")
    node.pods(*(f"burst-{number}" for number in range(pace(12, 100))))
    node.sh("systemctl stop hog")
    node.watchdog.wait_until_healthy()
    assert node.watchdog.incidents(CANNOT) == []
    assert node.watchdog.actions() == []


@pytest.mark.both_profiles
@pytest.mark.takes(50)
def test_docker_containers_that_fail_or_hang_count_unless_they_ask_for_the_impossible(node, pace):
    node.docker_run("web")
    install_faulty_runc(node)
    node.watchdog.start(pace.policy(SOON))
    for _ in range(2):
        for options, command in ("", "/nope"), ("--sysctl net.ipv4.tcp_syncookies=x", ""), ("--rm -u nobodyx", ""):
            assert not node.ok(f"docker run -d {options} {IMAGE} {command}")
    node.sh(f"docker create {IMAGE}")
    node.holds_for(pace(14, 200), lambda: not node.watchdog.findings(CANNOT), "no finding")

    node.sh("echo create >/run/fail-runc")
    for name in "one", "two":
        assert not node.ok(f"docker run -d --name {name} {IMAGE}")
    assert wait_for_cause(node, "errno 524")["runtime"] == "docker"
    assert node.watchdog.check().findings(CANNOT)
    node.sh(f"rm /run/fail-runc; docker run --rm {IMAGE} true")
    wait_until_cleared(node)

    node.sh("echo create >/run/hang-runc")
    node.spawn("run", f"docker run -d --name hung {IMAGE}")
    wait_for_cause(node, "hung waits for the container to be started")
    node.sh("rm /run/hang-runc")
    wait_until_cleared(node)


@pytest.mark.takes(20)
def test_a_docker_start_that_could_not_be_saved_is_not_taken_for_a_hanging_one(node, pace):
    node.sh(f"docker run --rm {IMAGE} true")
    disk = "/var/lib/docker/containers"
    node.sh(f"mount -t tmpfs -o size=256k tmpfs {disk}")
    folder = f"{disk}/" + node.sh(f"docker create --name unsaved {IMAGE} true")
    install_faulty_runc(node)
    node.sh("echo create >/run/hang-runc; sleep 1")
    node.spawn("start", "docker start unsaved")
    node.wait_until(lambda: node.ok("pgrep -f '[ ]create --bundle'"), what="the start to reach runc")
    node.sh(f"[ $(stat -fc %T {disk}) = tmpfs ]; ! head -c 256K /dev/zero >{disk}/filler; rm /run/hang-runc")
    node.wait_until(lambda: node.sh("docker inspect -f {{.State.Status}} unsaved") == "exited", what="its exit")
    assert node.ok(f"test {folder}/hostname -nt {folder}/config.v2.json")
    node.sh(f"rm {disk}/filler")

    node.watchdog.start(pace.policy(SOON))
    node.watchdog.wait_until_healthy()
    node.holds_for(pace(14, 200), lambda: not node.watchdog.findings(CANNOT), "no finding")
    [status] = [check for check in node.watchdog.status()["checks"] if check["name"] == "starts"]
    assert status["detail"] == "0 containers waiting to start"


@pytest.mark.both_profiles
@pytest.mark.takes(70)
def test_docker_starts_that_leave_no_trace_in_a_container_count(node, pace):
    def keep_running(name: str, options: str = "") -> None:
        node.spawn(name, f"for _ in $(seq 300); do docker run --rm {options} {IMAGE} true || :; sleep 1; done")

    install_faulty_runc(node)
    node.sh(f"docker run --rm {IMAGE} true")
    node.watchdog.start(pace.policy(SOON))
    keep_running("broken", "--sysctl net.ipv4.tcp_syncookies=x")
    node.holds_for(pace(14, 200), lambda: not node.watchdog.findings(CANNOT), "no finding")
    node.sh("systemctl stop broken; echo create >/run/fail-runc")
    keep_running("plain")
    wait_for_cause(node, "errno 524")
    node.sh("rm /run/fail-runc")
    wait_until_cleared(node)

    node.sh("mv /var/lib/docker/overlay2/l /var/lib/docker/links; mkdir /var/lib/docker/overlay2/l")
    assert not node.ok(f"docker create {IMAGE}")
    wait_for_cause(node, "a new container failed")
    node.sh("cp -a /var/lib/docker/links/. /var/lib/docker/overlay2/l")
    wait_until_cleared(node)
    node.sh("systemctl stop plain")

    # The storage driver reads this file to mount the image, which is the first step of a start.
    container = node.sh(f"docker create --name early {IMAGE}")
    layer = node.sh(f"cat /var/lib/docker/image/overlay2/layerdb/mounts/{container}/mount-id")
    lower = f"/var/lib/docker/overlay2/{layer}/lower"
    node.sh(f"mv {lower} {lower}.real; mkfifo {lower}")
    node.spawn("start", "docker start early")
    wait_for_cause(node, "early waits for the container to be started")
    assert not node.ok(f"test -e /var/lib/docker/containers/{container}/hostname")
    node.sh(f"mv {lower} {lower}.fifo; cp {lower}.real {lower}; cat {lower} >{lower}.fifo")
    wait_until_cleared(node)
    assert set(node.watchdog.actions()) <= {"dump"}
