"""Hung CNI plugins, and what must not be taken for a fault."""

import itertools
import time

import pytest
from faults.tasks import (
    LOOKALIKES, QUICK_SWEEP, create_pod, create_pod_on_slow_plugin, cri, daemon_pids, phase, put_scripts, wrap_cni,
)
from harness import wait_until

TASK_REASONS = {"ShimUnresponsive", "OciRuntimeHung", "ContainerFrozen", "GhostContainer", "LeakedShim", "CniHung"}


@pytest.mark.takes(70)
def test_a_hung_cni_plugin_is_killed_and_a_slow_one_is_not(k8s_node, pace):
    node, watchdog = k8s_node, k8s_node.watchdog
    node.pods("other")
    other, daemons = node.container_pid("other"), daemon_pids(node)
    wrap_cni(node)
    quick = QUICK_SWEEP + "[Rule CniHung]\nAfterSec=8s\n"
    watchdog.start(pace.policy(quick))
    watchdog.wait_until_healthy()

    hung = create_pod_on_slow_plugin(node, "hung", 1000)
    create_pod_on_slow_plugin(node, "slow", pace(18, 90))
    create_pod_on_slow_plugin(node, "deleted", 1000)
    node.delete_pod("deleted")
    deleted_at = time.monotonic()
    assert phase(node, "hung") == "Pending" and "other" in cri(node, "ListPodSandbox")

    finding = watchdog.wait_for_finding("CniHung", pod="default/hung")
    assert finding["pid"] == hung and finding["path"] == "/usr/lib/cni/bridge" and "bridge" in finding["message"]
    assert watchdog.check().findings("CniHung", pod="default/hung", pid=hung)

    wait_until(lambda: node.pod("deleted") is None, what="the deleted pod to go")
    print(f"the deleted pod was gone after {time.monotonic() - deleted_at:.0f} s")
    watchdog.wait_for_incident("CniHung", "recovered", pod="default/deleted")

    wait_until(lambda: phase(node, "slow") == "Running", what="the slow pod to start")
    assert not [action for each in watchdog.incidents(pod="default/slow") for action in each.get("actions", [])]

    assert node.alive(hung)
    watchdog.start(pace.policy(quick + "KillAfterSec=15s\n"))
    watchdog.wait_for_incident("CniHung", "recovered", pace(120, 400), pod="default/hung")
    wait_until(lambda: phase(node, "hung") == "Running", what="the pod to start")
    assert node.alive(other) and daemon_pids(node) == daemons


@pytest.mark.takes(30)
def test_what_a_cni_plugin_leaves_behind_is_killed_if_the_runtime_waits_for_it(k8s_node, pace):
    node, watchdog = k8s_node, k8s_node.watchdog
    wrap_cni(node)
    plugin = create_pod_on_slow_plugin(node, "web", 1000)
    child = int(wait_until(lambda: node.sh(f"pgrep -P {plugin} -x sleep", check=False), what="its child"))
    # This is what containerd does when the kubelet gives up.
    node.signal(plugin, "KILL")

    watchdog.start(pace.policy(QUICK_SWEEP + "[Rule CniHung]\nAfterSec=3s\nKillAfterSec=5s\n"))
    watchdog.wait_for_incident("CniHung", "recovered", pace(120, 400), pod="default/web", pid=child)
    wait_until(lambda: phase(node, "web") == "Running", what="the pod to start")


@pytest.mark.takes(60)
def test_churn_a_paused_container_and_workloads_with_a_runtimes_names_raise_nothing(k8s_node, pace):
    node, watchdog = k8s_node, k8s_node.watchdog
    node.pods("paused")
    node.sh(f"ctr -n k8s.io tasks pause {node.container_id('paused')}")
    node.docker_run("paused-too")
    node.sh("docker pause paused-too")
    create_pod(node, "lookalike", LOOKALIKES)
    create_pod(node, "lookalike-on-host", LOOKALIKES, hostPID=True)
    count = "pgrep -cf '^/bin/sh ./(runc|bridge|containerd-shim)'"
    wait_until(lambda: node.sh(count, check=False) == "8", what="the lookalikes")

    quick = "[Rule OciRuntimeHung]\nAfterSec=20s\n[Rule CniHung]\nAfterSec=20s\n[Rule LeakedShim]\nAfterSec=20s\n"
    watchdog.start(pace.policy("[Check tasks]\nPeriodSec=2s\n" + quick))
    watchdog.wait_until_healthy()
    end = time.monotonic() + pace(30, 300)
    for turn in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
        create_pod(node, f"job-{turn}", "sleep 1", restartPolicy="Never")
        node.pods(f"web-{turn}")
        node.docker_run(f"brief-{turn}", "sleep", "1", options="--rm")
        node.delete_pod(f"job-{turn}")
        node.delete_pod(f"web-{turn}")
        if pace.long:
            assert not TASK_REASONS & set(watchdog.check("--only", "tasks").reasons)

    assert not TASK_REASONS & {incident["reason"] for incident in watchdog.incidents()}
    assert watchdog.actions() == [] and node.sh(count) == "8"


@pytest.mark.takes(30)
def test_under_a_fake_crio_repairs_are_only_observed_until_the_policy_names_them(node, pace):
    watchdog = node.watchdog
    put_scripts(node)
    node.write("/usr/local/bin/crun", "#!/bin/sh\nsleep 1000\n", mode=0o755)
    node.sh('cp "$(realpath /usr/bin/python3)" /usr/bin/crio')
    node.spawn("crio", "exec crio /run/lab/fake_crio.py")
    wait_until(lambda: "lost" in cri(node, "ListContainers", socket="/run/crio/crio.sock"), what="the fake")
    hung, attached_exec = map(int, node.sh("cat /run/crio/pids").split())

    # The fake's pods are in no cluster.
    policy = pace.policy(QUICK_SWEEP + "[Rule OciRuntimeHung]\nAfterSec=3s\n", always="[Kubernetes]\nAccess=off\n")
    watchdog.start(policy)
    wait_until(lambda: {"kill", "remove"} <= set(watchdog.actions("observed")), pace(120, 300), "both to be observed")
    assert watchdog.findings("OciRuntimeHung", runtime="crio", pod="shop/web", container="b" * 64, pid=hung)
    assert watchdog.findings("GhostContainer", runtime="crio", pod="shop/web", container="c" * 64)
    assert len(watchdog.findings(runtime="crio", severity="critical")) == 2 and node.alive(hung)

    watchdog.start(policy + "[Rule OciRuntimeHung]\nActions=kill\n[Rule GhostContainer]\nActions=remove\n")
    wait_until(lambda: {"kill", "remove"} <= set(watchdog.actions()), what="both repairs")
    watchdog.wait_until_healthy()
    assert not node.alive(hung) and node.alive(attached_exec)
