"""The kubelet: frozen, stopped, with a stalled PLEG, and flapping."""

import re
import time

import pytest
from faults import cluster
from harness import REPOSITORY
from harness.control import Ending

QUICK = cluster.QUICK + "[Check kubelet]\nPeriodSec=2s\nTimeoutSec=3s\n"


@pytest.mark.takes(60)
def test_a_frozen_kubelet_is_restarted_and_a_stopped_one_is_not(k8s_node, pace):
    node = k8s_node
    node.pods("web")
    container = node.container_pid("web")
    node.watchdog.start(pace.policy(QUICK))
    cluster.wait_for_check(node, "kubelet", "healthy")
    node.watchdog.cli("pause")

    frozen = node.freeze("kubelet")
    assert not cluster.kubelet_answers(node)
    report = node.watchdog.check()
    assert report.code == 1
    assert report.findings("KubeletUnresponsive", pid=frozen, unit="kubelet.service")
    cluster.wait_for_condition(node, "KubeletUnhealthy", "True")

    node.watchdog.cli("resume")
    node.watchdog.wait_for_incident("KubeletUnresponsive", "recovered")
    assert node.watchdog.actions() == ["dump", "restart"]
    assert not node.alive(frozen)
    assert cluster.kubelet_answers(node)
    cluster.wait_for_condition(node, "KubeletUnhealthy", "False")
    assert node.container_pid("web") == container and node.alive(container)
    assert node.pod("web")["status"]["containerStatuses"][0]["restartCount"] == 0
    node.wait_until(lambda: cluster.events(node, "IncidentEnded"), what="the last event")
    described = node.sh("kubectl describe node lab-node")
    assert "KubeletUnresponsive" in described and "RepairApplied" in described

    node.sh("systemctl stop kubelet")
    node.delete_pod("web")
    node.holds_for(pace(12, 45), lambda: node.main_pid("kubelet") == 0, "the kubelet staying stopped")
    assert len(node.watchdog.incidents("KubeletUnresponsive")) == 1
    node.watchdog.set_policy(pace.policy("[Rule PodStuckTerminating]\nAfterSec=5s"))
    assert node.watchdog.check().findings("PodStuckTerminating", cause="the kubelet is not running")


@pytest.mark.both_profiles
@pytest.mark.takes(90)
def test_a_kubelet_is_restarted_only_if_it_is_frozen_and_no_pod_notices(k8s_pair, pace):
    grace = pace(30, 180)

    def healthz_port_is_taken(node):
        """A restart would begin the pod's grace period anew."""
        node.sh("systemctl stop kubelet")
        listen = "import socket, time; held = socket.create_server(('127.0.0.1', 10248)); time.sleep(900)"
        node.spawn("squatter", f'exec python3 -c "{listen}"')
        node.wait_until(lambda: node.sh("ss -Hltn sport = :10248"), what="the port to be taken")
        node.sh("systemctl start kubelet")
        node.pods("web")
        cluster.start_pod(node, "slow", "trap '' TERM; sleep 3600", grace)
        assert not cluster.kubelet_answers(node)
        kubelet, began = node.main_pid("kubelet"), time.monotonic()
        node.delete_pod("slow")
        if node is k8s_pair.watched:
            node.watchdog.start(pace.policy(QUICK))
            node.watchdog.wait_for_finding("KubeletUnresponsive", severity="warning")
        node.wait_until(lambda: not node.pod("slow"), grace + 120, "the pod to go")
        return Ending({"same kubelet": node.main_pid("kubelet") == kubelet}, time.monotonic() - began)

    def kubelet_freezes(node):
        """On the node without a watchdog, it goes on when the other node's has been replaced."""
        node.sh("systemctl stop squatter")
        node.wait_until(lambda: cluster.kubelet_answers(node), what="the kubelet to get its port")
        container, began = node.container_pid("web"), time.monotonic()
        frozen = node.freeze("kubelet")
        k8s_pair.watched.watchdog.wait_for_incident("KubeletUnresponsive", "recovered", 240)
        if node is k8s_pair.control:
            node.thaw(frozen)
        node.wait_until(lambda: cluster.kubelet_answers(node), what="the kubelet")
        seconds = time.monotonic() - began
        node.pods("next")
        restarts = node.pod("web")["status"]["containerStatuses"][0]["restartCount"]
        return Ending({"restarts": restarts, "runs": node.alive(container)}, seconds)

    k8s_pair.compare(healthz_port_is_taken)
    assert k8s_pair.watched.watchdog.incidents() == []
    k8s_pair.compare(kubelet_freezes)
    assert k8s_pair.watched.watchdog.actions() == ["dump", "restart"]


@pytest.mark.takes(60)
def test_healthz_is_found_at_any_address_and_a_configuration_that_cannot_be_read_is_tried_again(k8s_node, pace):
    node = k8s_node
    config = "/etc/kubernetes/kubelet.yaml"
    node.sh(f"cp {config} /run/kubelet.yaml")
    for address, url in [("0.0.0.0", "127.0.0.1"), ("10.87.0.1", "10.87.0.1"), ("::1", "[::1]")]:
        lines = f'healthzBindAddress: "{address}"\nhealthzPort: 20248'
        node.sh(f"cat /run/kubelet.yaml - >{config}; systemctl restart kubelet", stdin=lines)
        node.wait_until(lambda: node.ok(f"curl -gsf -m 3 http://{url}:20248/healthz"), what="the kubelet")
        node.wait_until(lambda: node.watchdog.check("--only", "kubelet").code == 0, what=f"check to find {address}")

    node.sh(f"mv {config} /run/kubelet.yaml")
    node.watchdog.start(pace.policy(QUICK))
    node.wait_until(lambda: f"its health is not checked: {config}" in cluster.gaps(node), what="the gap")
    assert cluster.check_status(node, "kubelet")["verdict"] == "unknown"
    cluster.wait_for_condition(node, "PodsStuckTerminating", "False")
    service = node.watchdog.pid()
    node.sh(f"mv /run/kubelet.yaml {config}")
    cluster.wait_for_check(node, "kubelet", "healthy")
    assert "its health is not checked" not in cluster.gaps(node) and node.watchdog.pid() == service


def pleg_metric(node, name):
    page = node.sh("curl -sk --cert /etc/kubernetes/pki/admin.pem https://127.0.0.1:10250/metrics")
    return float(re.search(rf"^kubelet_pleg_{name} (\S+)", page, re.MULTILINE)[1])


@pytest.mark.takes(70)
def test_a_stalled_pleg_is_named_with_its_cause(k8s_node, pace):
    node = k8s_node
    node.watchdog.start(pace.policy(QUICK + "[Rule PlegStalled]\nAfterSec=15s", "[Watchdog]\nMode=observe"))
    cluster.wait_for_check(node, "kubelet", "healthy")
    time_in_relists = pleg_metric(node, "relist_duration_seconds_sum")

    # The kubelet's metrics hang with the runtime, so only afterwards can they show that the stall was real.
    containerd = node.freeze("containerd")
    frozen_at = time.monotonic()
    assert not node.ok("ctr version", timeout=2)
    finding = node.watchdog.wait_for_finding("PlegStalled", pid=containerd)
    print(f"PlegStalled after {time.monotonic() - frozen_at:.0f} s")
    assert "containerd" in finding["cause"] and "inferred" in str(finding["evidence"])
    assert cluster.conditions(node)["Ready"]["status"] == "True", "the kubelet has yet to notice"
    node.thaw(containerd)
    node.wait_until(lambda: pleg_metric(node, "relist_duration_seconds_sum") > time_in_relists + 10, what="a relist")
    node.wait_until(lambda: not node.watchdog.findings("PlegStalled"), what="the stall to end")
    assert node.watchdog.incidents("KubeletUnresponsive") == []

    # `check` has no history to infer from, and needs the metrics.
    node.watchdog.stop()
    node.apply((REPOSITORY / "config/kubernetes/kubelet-metrics-role.yaml").read_text())
    node.write("/run/systemd/system/containerd.service.d/once.conf", "[Service]\nRestart=no\n")
    node.sh("systemctl daemon-reload")
    node.signal(containerd, "KILL")
    node.wait_until(lambda: time.time() - pleg_metric(node, "last_seen_seconds") > pace(15, 60), what="a stall")
    finding = node.wait_until(lambda: node.watchdog.check().findings("PlegStalled"), what="check to find it")[0]
    assert "containerd" in finding["cause"] and "kubelet_pleg_last_seen_seconds" in str(finding["evidence"])


@pytest.mark.takes(50)
def test_a_node_that_goes_not_ready_three_times_is_flapping(k8s_node, pace):
    node = k8s_node
    cluster.reconfigure_kubelet(node, "nodeStatusUpdateFrequency: 1s")
    node.holds_for(3, lambda: cluster.kubelet_answers(node), "the kubelet")
    cluster.wait_for_condition(node, "Ready", "True")
    node.watchdog.start(pace.policy(QUICK))
    cluster.wait_for_check(node, "pods", "healthy")

    for _ in range(3):
        assert node.watchdog.findings("NodeFlapping") == []
        cluster.go_not_ready_and_back(node)

    finding = node.watchdog.wait_for_finding("NodeFlapping", severity="warning")
    assert "3 times in the last 1h" in finding["message"]
    assert "network" in finding["cause"]
    node.watchdog.stop()
    assert node.watchdog.check("--only", "kubelet").findings("NodeFlapping")
    assert node.watchdog.actions() == []
