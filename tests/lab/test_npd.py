"""Beside a real node-problem-detector, from the folder $PEER_NPD."""

import json

import pytest
from faults import cluster
from faults.daemons import wait_for_term, watch, wedge
from harness import REPOSITORY
from harness.peers import NPD_CHECKS, NPD_FOLDER, put_npd_programs

pytestmark = pytest.mark.needs_npd

RUNTIME = "ContainerRuntimeUnhealthy"


def start_npd(node, monitor):
    put_npd_programs(node)
    node.write("/run/lab/monitor.json", json.dumps(monitor))
    node.spawn(
        "npd",
        f"exec {NPD_FOLDER}/node-problem-detector --config.custom-plugin-monitor=/run/lab/monitor.json"
        " --apiserver-override='https://10.87.0.1:6443?inClusterConfig=false&auth=/etc/kubernetes/admin.conf'",
    )


def health_checker(cooldown):
    """Its check of containerd, with the repair on."""
    programs = ["--enable-repair=true", f"--crictl-path={NPD_FOLDER}/crictl"]
    arguments = [*NPD_CHECKS["containerd"], *programs, f"--cooldown-time={cooldown}s"]
    rule = {"type": "permanent", "condition": RUNTIME, "reason": "ContainerdUnhealthy", "args": arguments}
    return {
        "plugin": "custom",
        "source": "health-checker",
        "pluginConfig": {"invoke_interval": "10s", "timeout": "3m", "concurrency": 1},
        "conditions": [{"type": RUNTIME, "reason": "ContainerRuntimeIsHealthy", "message": "containerd answers"}],
        "rules": [rule | {"path": f"{NPD_FOLDER}/health-checker"}],
    }


@pytest.mark.takes(70)
def test_the_shipped_plugin_sets_and_clears_a_condition(k8s_node, pace):
    node = k8s_node
    node.pods("web")
    plugin = json.loads((REPOSITORY / "config/kubernetes/node-problem-detector.json").read_text())
    plugin["pluginConfig"]["invoke_interval"] = pace("5s", plugin["pluginConfig"]["invoke_interval"])
    start_npd(node, plugin)
    cluster.wait_for_condition(node, "ContainerRuntimeWedged", "False")

    frozen = wedge(node, "containerd")
    condition = cluster.wait_for_condition(node, "ContainerRuntimeWedged", "True")
    assert condition["reason"] == "RuntimeWatchdogRuntime"
    assert condition["message"].startswith("RuntimeUnresponsive: containerd")

    def others_blamed():
        conditions = cluster.conditions(node)
        return [name for name in ("PodTeardownStuck", "KubeletWedged") if conditions[name]["status"] == "True"]

    node.holds_for(pace(30, 240), lambda: not others_blamed(), "only the runtime to be blamed")
    assert node.state(frozen) == "T"

    node.thaw(frozen)
    for condition in plugin["conditions"]:
        cluster.wait_for_condition(node, condition["type"], "False")


@pytest.mark.takes(110)
@pytest.mark.parametrize("first", ["health-checker", "watchdog"])
def test_its_repair_and_ours_restart_a_frozen_containerd_once(k8s_node, pace, first):
    node = k8s_node
    node.pods("web")
    container, cooldown = node.container_pid("web"), pace(20, 120)
    start_npd(node, health_checker(cooldown))
    cluster.wait_for_condition(node, RUNTIME, "False")
    quick = "[Check list]\nPeriodSec=1s\nTimeoutSec=2s\n"
    watch(node, quick + "[Kubernetes]\nAccess=write\nConditionAfterSec=2s\n")
    cluster.wait_for_condition(node, f"RuntimeWatchdog{RUNTIME}", "False")
    age = f"ps -o etimes= -p {node.main_pid('containerd')}"
    node.wait_until(lambda: int(node.sh(age)) > cooldown, cooldown + 60, "its cool-down to end")

    if first == "health-checker":
        node.watchdog.cli("pause")
        wait_for_term(node, wedge(node, "containerd"))
        cluster.wait_for_condition(node, RUNTIME, "True")
        cluster.wait_for_condition(node, f"RuntimeWatchdog{RUNTIME}", "True")
        node.watchdog.cli("resume")
    else:
        wedge(node, "containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")

    node.holds_for(cooldown + 10, lambda: node.ok("ctr version"), "containerd to answer")
    assert node.sh("journalctl -q -u containerd -o cat | grep -c 'msg=\"starting containerd\"'") == "2"
    assert node.watchdog.actions() == ["dump", "restart"]
    assert node.alive(container)
    for name in (RUNTIME, f"RuntimeWatchdog{RUNTIME}"):
        cluster.wait_for_condition(node, name, "False")
    assert cluster.conditions(node)[RUNTIME]["reason"] == "ContainerRuntimeIsHealthy"
