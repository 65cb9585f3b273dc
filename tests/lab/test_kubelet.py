"""The kubelet: frozen, stopped, with a stalled PLEG, and flapping."""

import time

import pytest
from faults import cluster
from harness import REPOSITORY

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
    node.holds_for(pace(12, 60), lambda: node.main_pid("kubelet") == 0, "the kubelet staying stopped")
    assert len(node.watchdog.incidents("KubeletUnresponsive")) == 1
    node.watchdog.set_policy(pace.policy("[Rule PodStuckTerminating]\nAfterSec=5s"))
    assert node.watchdog.check().findings("PodStuckTerminating", cause="the kubelet is not running")


@pytest.mark.takes(60)
@pytest.mark.parametrize("source", ["inferred", "kubelet_pleg_last_seen_seconds"])
def test_a_stalled_pleg_is_named_with_its_cause(k8s_node, pace, source):
    node = k8s_node
    last_seen = """
        curl -sk --cert /etc/kubernetes/pki/admin.pem https://127.0.0.1:10250/metrics |
            awk '/^kubelet_pleg_last_seen_seconds/ {printf "%.0f", $2}'
        """
    if source != "inferred":
        node.apply((REPOSITORY / "config/kubernetes/kubelet-metrics-role.yaml").read_text())
    node.watchdog.start(pace.policy(QUICK + "[Rule PlegStalled]\nAfterSec=15s", "[Watchdog]\nMode=observe"))
    cluster.wait_for_check(node, "kubelet", "healthy")

    containerd = node.freeze("containerd")
    frozen_at = time.monotonic()
    node.wait_until(lambda: time.time() - int(node.sh(last_seen)) > 8, what="the relists to stop")
    node.watchdog.wait_for_finding("PlegStalled", pid=containerd)
    print(f"PlegStalled after {time.monotonic() - frozen_at:.0f} s")
    assert cluster.conditions(node)["Ready"]["status"] == "True", "the kubelet has yet to notice"
    node.wait_until(lambda: source in str(node.watchdog.findings("PlegStalled")), what=f"the evidence {source}")
    assert "containerd" in node.watchdog.findings("PlegStalled")[0]["cause"]
    if source != "inferred":
        assert node.watchdog.check().findings("PlegStalled", pid=containerd)

    node.thaw(containerd)
    node.wait_until(lambda: not node.watchdog.findings("PlegStalled"), what="the stall to end")
    assert node.watchdog.incidents("KubeletUnresponsive") == []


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
        node.sh("mv /etc/cni/net.d/10-lab.conflist /run/")
        cluster.wait_for_condition(node, "Ready", "False")
        node.sh("mv /run/10-lab.conflist /etc/cni/net.d/")
        cluster.wait_for_condition(node, "Ready", "True")

    finding = node.watchdog.wait_for_finding("NodeFlapping", severity="warning")
    assert "3 times in the last 1h" in finding["message"]
    assert "network" in finding["cause"]
    node.watchdog.stop()
    assert node.watchdog.check("--only", "kubelet").findings("NodeFlapping")
    assert node.watchdog.actions() == []
