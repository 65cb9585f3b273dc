"""What the service tells Kubernetes, and how it gets on without it."""

import json

import pytest
from faults import cluster
from harness import REPOSITORY

RUNTIME = "ContainerRuntimeUnhealthy"
OBSERVE = "[Watchdog]\nMode=observe\n"


def our_conditions(node):
    return {name for name, condition in cluster.conditions(node).items() if "runtime-watchdog" in condition["message"]}


def connections_to_the_api_server(node):
    return [line for line in node.sh("ss -Htnp dport = :6443").splitlines() if "rw-" in line]


@pytest.mark.takes(80)
def test_conditions_follow_a_frozen_containerd_as_far_as_access_allows(k8s_node, pace):
    node = k8s_node
    write = pace.policy(cluster.QUICK, OBSERVE + "[Kubernetes]\nAccess=write\n")
    node.watchdog.start(write)
    cluster.wait_for_condition(node, RUNTIME, "False")
    assert our_conditions(node) == cluster.CONDITIONS
    assert len(connections_to_the_api_server(node)) >= 2
    containerd = node.freeze("containerd")
    assert not node.ok("ctr version", timeout=2)
    raised = cluster.wait_for_condition(node, RUNTIME, "True")
    assert raised["reason"] == "RuntimeUnresponsive"
    assert cluster.conditions(node)["Ready"]["status"] == "True"

    node.watchdog.start()
    node.holds_for(pace(5, 20), lambda: cluster.conditions(node)[RUNTIME]["status"] == "True", "the condition")
    assert cluster.conditions(node)[RUNTIME]["lastTransitionTime"] == raised["lastTransitionTime"]
    node.signal(node.watchdog.pid(), "KILL")
    node.holds_for(pace(5, 20), lambda: cluster.conditions(node)[RUNTIME]["status"] == "True", "the condition")
    node.watchdog.stop()
    assert our_conditions(node) == set()
    node.thaw(containerd)
    node.watchdog.start()
    cluster.wait_for_condition(node, RUNTIME, "False")
    assert node.main_pid("containerd") == containerd

    node.watchdog.start(write + "RuntimeCondition=RuntimeWedged\nKubeletCondition=\n")
    renamed = {"RuntimeWedged", "PodsStuckTerminating", "PodsCannotStart", "ReservationPressure"}
    node.wait_until(lambda: our_conditions(node) == renamed, what="the conditions to be renamed and dropped")

    node.wait_until(lambda: node.ok("grep has_conditions /var/lib/runtime-watchdog/cluster.json"), what="the record")
    node.watchdog.start("[Kubernetes]\nAccess=off")
    node.wait_until(lambda: not our_conditions(node), what="the conditions to be removed")
    node.wait_until(lambda: cluster.check_status(node, "pods").get("detail", "").endswith("(Access=off)"))
    node.watchdog.start()
    node.holds_for(pace(3, 15), lambda: not connections_to_the_api_server(node), "no connection")

    node.watchdog.start(write)
    node.freeze(containerd)
    cluster.wait_for_condition(node, RUNTIME, "True")
    node.watchdog.set_policy(pace.policy(cluster.QUICK, OBSERVE))
    node.sh("systemctl reload runtime-watchdog")
    node.wait_until(lambda: not our_conditions(node), what="observe mode to remove the conditions")
    assert "Ready" in cluster.conditions(node)

    events = cluster.events(node)
    node.watchdog.start()
    node.watchdog.wait_for_finding("RuntimeUnresponsive")
    cluster.wait_for_check(node, "pods", "healthy")
    node.holds_for(pace(3, 15), lambda: not our_conditions(node) and cluster.events(node) == events, "no write")


@pytest.mark.takes(40)
def test_a_condition_that_node_problem_detector_writes_is_left_to_it(k8s_node, pace):
    node = k8s_node
    write = pace.policy(cluster.QUICK, OBSERVE + "[Kubernetes]\nAccess=write\n")
    node.watchdog.start(write)
    cluster.wait_for_condition(node, RUNTIME, "False")
    theirs = {"type": RUNTIME, "status": "False", "reason": "ContainerRuntimeIsHealthy", "message": "it is well"}
    cluster.patch(node, f"{cluster.NODE}/status", {"status": {"conditions": [theirs]}}, "strategic-merge")
    before = cluster.conditions(node)[RUNTIME]
    node.freeze("containerd")
    cluster.wait_for_condition(node, f"RuntimeWatchdog{RUNTIME}", "True")
    assert f"another program writes the node condition {RUNTIME}" in cluster.gaps(node)

    # A restart that fails is a stop.
    node.watchdog.set_policy("[Nonsense]")
    assert not node.ok("systemctl restart runtime-watchdog")
    node.wait_until(lambda: not our_conditions(node), what="the conditions to be removed")
    assert cluster.conditions(node)[RUNTIME] == before


@pytest.mark.takes(80)
def test_the_pause_annotation_and_local_repairs_outlast_the_api_server(k8s_node, pace):
    node = k8s_node
    node.pods("web")
    container, kubelet = node.container_pid("web"), node.main_pid("kubelet")
    node.watchdog.start(pace.policy(cluster.QUICK))
    cluster.wait_for_check(node, "pods", "healthy")
    cluster.annotate(node, "true")
    node.wait_until(lambda: "runtime-watchdog/pause" in str(node.watchdog.status()), what="the pause")

    def outage():
        node.sh("systemctl stop kube-apiserver")
        assert not node.ok("lab-api /readyz")
        cluster.wait_for_check(node, "pods", "unknown")

    outage()
    node.watchdog.start()
    frozen = node.freeze("containerd")
    node.wait_until(lambda: node.watchdog.actions("held") == ["restart"], what="the restart to be held")
    assert node.state(frozen) == "T"
    node.thaw(frozen)
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "cleared")

    node.sh("systemctl start kube-apiserver")
    node.wait_until(lambda: node.ok("lab-api /readyz"), 300, "the API server")
    cluster.annotate(node, None)
    node.wait_until(lambda: "runtime-watchdog/pause" not in str(node.watchdog.status()), what="the pause to end")

    outage()
    report = node.watchdog.check()
    assert report.code == 2
    assert "cannot be known without the API server" in str(report.json["checks"])
    node.holds_for(pace(3, 60), lambda: node.watchdog.actions() == [], "no repair")
    node.freeze("containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")
    assert node.watchdog.actions() == ["dump", "restart"]
    assert node.main_pid("kubelet") == kubelet and node.alive(container)


def test_conditions_are_cleared_although_the_node_changes_meanwhile(k8s_node):
    node = k8s_node
    node.watchdog.start("[Kubernetes]\nAccess=write\n")
    ours = cluster.wait_for_condition(node, RUNTIME, "False")
    node.watchdog.stop()
    cluster.patch(node, f"{cluster.NODE}/status", {"status": {"conditions": [ours]}}, "strategic-merge")
    assert our_conditions(node) == {RUNTIME}

    # Each attempt lists the pods, reads the Node and patches it.
    kubeconfig = cluster.start_conflicting_relay(node, writes=3)
    node.watchdog.set_policy(f"[Kubernetes]\nAccess=write\nKubeconfig={kubeconfig}\n")
    node.watchdog.cli("clear-conditions")
    assert our_conditions(node) == set()
    assert len(node.sh("cat /run/relay.log").split()) >= 6


def test_without_a_kubelet_there_is_nothing_to_clear_and_the_plugin_rules_run(node):
    output = node.watchdog.cli("clear-conditions")
    assert output.stdout + output.stderr == ""

    plugin = json.loads((REPOSITORY / "config/kubernetes/node-problem-detector.json").read_text())
    assert [rule["condition"] for rule in plugin["rules"]] == [condition["type"] for condition in plugin["conditions"]]
    runtime_rule = plugin["rules"][0]
    assert node.watchdog.cli(*runtime_rule["args"]).code == 0
    node.freeze("containerd")
    output = node.watchdog.cli(*runtime_rule["args"], check=False)
    assert output.code == 1 and "RuntimeUnresponsive" in output
    for rule in plugin["rules"][1:]:
        assert node.watchdog.cli(*rule["args"], check=False).code in (0, 2)
