"""Whether the cluster hears the kubelet: its Lease and its Ready condition."""

import json

import pytest
from faults import cluster
from faults.kubelet import NO_PINGS, cut_the_kubelets_connections, renewed_at
from harness import Node

QUICK = f"""{cluster.QUICK}
    [Check kubelet]
    PeriodSec=2s
    [Rule KubeletDisconnected]
    AfterSec=8s
    ConfirmSec=6s
    AfterOutageSec=25s
    RandomizedDelaySec=2s
    """


def wait_for_renewal(node: Node) -> None:
    last = renewed_at(node)
    node.wait_until(lambda: renewed_at(node) != last, what="the Lease to be renewed")


def set_etcd_full(node: Node, full: bool) -> None:
    """etcd then serves reads and refuses writes, and the API server still accepts a dry run."""
    alarm = json.dumps({"action": "ACTIVATE" if full else "DEACTIVATE", "alarm": "NOSPACE"})
    node.sh(f"curl -sf -d '{alarm}' http://127.0.0.1:2379/v3/maintenance/alarm")


@pytest.mark.both_profiles
@pytest.mark.takes(80)
def test_a_kubelet_is_restarted_for_its_own_dead_connection_and_not_for_the_servers_fault(k8s_node, pace):
    node = k8s_node
    node.write("/run/systemd/system/kubelet.service.d/no-pings.conf", NO_PINGS)
    node.sh("systemctl daemon-reload")
    cluster.reconfigure_kubelet(node, f"nodeLeaseDurationSeconds: {pace(8, 40)}")
    node.pods("web")
    kubelet, container = node.main_pid("kubelet"), node.container_pid("web")
    node.watchdog.start(pace.policy(QUICK))
    cluster.wait_for_check(node, "kubelet", "healthy")

    set_etcd_full(node, True)
    last = renewed_at(node)
    node.holds_for(pace(25, 180), lambda: not node.watchdog.incidents(), "no incident")
    assert renewed_at(node) == last
    set_etcd_full(node, False)
    wait_for_renewal(node)
    assert node.main_pid("kubelet") == kubelet and not node.watchdog.incidents()

    node.watchdog.start()
    node.watchdog.cli("pause")
    cut_the_kubelets_connections(node)
    node.watchdog.wait_for_finding("KubeletDisconnected", 240, pid=kubelet)
    last = renewed_at(node)
    assert cluster.kubelet_answers(node)
    assert node.watchdog.check().findings("KubeletDisconnected") and renewed_at(node) == last

    node.watchdog.cli("resume")
    incident = node.watchdog.wait_for_incident("KubeletDisconnected", "recovered", 240)
    assert "renews its Lease" in incident["proof"] and renewed_at(node) != last
    assert node.watchdog.actions() == ["dump", "restart"] and len(node.watchdog.incidents()) == 1
    assert node.container_pid("web") == container and node.alive(container)


@pytest.mark.takes(30)
def test_a_node_that_is_not_ready_for_no_known_cause_is_quoted(k8s_node, pace):
    node = k8s_node
    # The kubelet looks at its status so seldom that it does not undo what is written below.
    cluster.reconfigure_kubelet(node, "nodeStatusUpdateFrequency: 1h")
    node.pods("web")
    node.watchdog.start(pace.policy(QUICK + "[Rule NodeNotReady]\nAfterSec=4s"))

    def set_ready(status):
        ready = {"type": "Ready", "status": status, "reason": "KubeletNotReady", "message": "a new kind of fault"}
        cluster.patch(node, f"{cluster.NODE}/status", {"status": {"conditions": [ready]}}, "strategic-merge")

    set_ready("False")
    assert "a new kind of fault" in node.watchdog.wait_for_finding("NodeNotReady", 240)["cause"]
    assert node.watchdog.check().findings("NodeNotReady")
    set_ready("True")
    node.watchdog.wait_for_incident("NodeNotReady", "cleared")
    assert node.watchdog.actions() == []
