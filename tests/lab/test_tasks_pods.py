"""Slow and hung CNI plugins, pods that are slow to end, and what must not be taken for a fault."""

import itertools
import time

import pytest
from faults.mounts import mount_fuse
from faults.tasks import (
    LOOKALIKES, QUICK_SWEEP, Cure, block_unmount, compare_all, create_pod, create_pod_on_slow_plugin, cri, daemon_pids,
    exit_code, keep_pod, phase, put_scripts, wrap_cni, wrap_runc,
)
from harness import Ending, wait_until

TASK_REASONS = {"ShimUnresponsive", "OciRuntimeHung", "ContainerFrozen", "GhostContainer", "LeakedShim", "CniHung"}


@pytest.mark.takes(80)
def test_slow_plugins_a_slow_unmount_and_a_long_grace_period_end_as_without_the_watchdog(k8s_pair, pace):
    watchdog, delay = k8s_pair.watched.watchdog, pace(25, 75)

    def prepare(node):
        wrap_cni(node)
        wrap_runc(node)
        create_pod(node, "unmounting", "trap 'exit 3' TERM; sleep 1000 & wait")
        create_pod(node, "graceful", f"trap 'sleep {delay}; exit 0' TERM; sleep 1000 & wait",
                   terminationGracePeriodSeconds=600)
        node.pods("slow-del", "other")
        for pod in ("unmounting", "graceful"):
            wait_until(lambda: phase(node, pod) == "Running", what="the pod to start")
            keep_pod(node, pod)

    def expect_warning(node, reason, pod, words):
        if node is k8s_pair.watched:
            wait_until(lambda: any(words in each["message"] for each in watchdog.findings(
                reason, pod=f"default/{pod}", severity="warning")), what=f"a warning about {words}", interval=2)

    def slow_del(node):
        node.write("/run/lab/cni/slow-del.DEL", str(delay))
        node.delete_pod("slow-del")
        start = time.monotonic()
        expect_warning(node, "CniHung", "slow-del", "to finish DEL")
        wait_until(lambda: node.pod("slow-del") is None, 300, "the pod to go")
        return Ending({}, time.monotonic() - start)

    def slow_add(node):
        create_pod_on_slow_plugin(node, "slow-add", delay)
        start = time.monotonic()
        expect_warning(node, "CniHung", "slow-add", "to finish ADD")
        wait_until(lambda: phase(node, "slow-add") == "Running", what="the pod to start")
        restarts = node.pod("slow-add")["status"]["containerStatuses"][0]["restartCount"]
        return Ending({"restarts": restarts}, time.monotonic() - start)

    def slow_add_of_a_deleted_pod(node):
        create_pod_on_slow_plugin(node, "unwanted", delay)
        node.delete_pod("unwanted")
        start = time.monotonic()
        expect_warning(node, "CniHung", "unwanted", "to finish ADD")
        wait_until(lambda: node.pod("unwanted") is None, what="the pod to go")
        return Ending({}, time.monotonic() - start)

    def slow_unmount(node):
        container = node.container_id("unmounting")
        release = block_unmount(node, container, mount_fuse(node, "slow-fuse", "/run/slow"), "/run/slow")
        node.delete_pod("unmounting")
        start = time.monotonic()
        expect_warning(node, "ShimUnresponsive", "unmounting", "waits for an unmount")
        time.sleep(max(0, start + delay + 15 - time.monotonic()))
        assert exit_code(node, "unmounting") is None
        node.sh(release)
        assert wait_until(lambda: exit_code(node, "unmounting"), what="the exit code") == 3
        return Ending({"phase": wait_until(lambda: phase(node, "unmounting") == "Failed")}, time.monotonic() - start)

    def long_grace_period(node):
        node.delete_pod("graceful")
        start = time.monotonic()
        wait_until(lambda: phase(node, "graceful") == "Succeeded", what="the pod to finish")
        return Ending({"exit code": exit_code(node, "graceful")}, time.monotonic() - start)

    k8s_pair.each(prepare)
    watchdog.start(pace.policy(QUICK_SWEEP + "[Rule CniHung]\nAfterSec=5s\n[Rule ShimUnresponsive]\nAfterDeletionSec=5s"))
    watchdog.wait_until_healthy()
    compare_all(k8s_pair, slow_del, slow_add, slow_add_of_a_deleted_pod, slow_unmount, long_grace_period)
    assert not TASK_REASONS & {incident["reason"] for incident in watchdog.incidents()}
    assert watchdog.actions() == []


@pytest.mark.both_profiles
@pytest.mark.takes(45)
def test_a_hung_cni_plugin_is_killed_and_sooner_if_its_pod_is_deleted(k8s_pair, pace):
    watchdog = k8s_pair.watched.watchdog
    k8s_pair.each(lambda node: (node.pods("other"), wrap_cni(node)))
    watchdog.start(pace.policy(QUICK_SWEEP + "[Rule CniHung]\nAfterSec=4s\nKillAfterSec=20s\n",
                               always=f"[Rule CniHung]\nCancelAfterSec={pace(8, 95)}s\n"))
    watchdog.wait_until_healthy()
    deletion, start = Cure(k8s_pair, 120), Cure(k8s_pair, pace(120, 400))

    def deleted_pod(node):
        create_pod_on_slow_plugin(node, "deleted", 1000)
        node.delete_pod("deleted")
        return Ending({}, deletion.seconds(node, lambda: node.pod("deleted") is None))

    def wanted_pod(node):
        other, daemons = node.container_pid("other"), daemon_pids(node)
        hung = create_pod_on_slow_plugin(node, "hung", 1000)
        if node is k8s_pair.watched:
            finding = watchdog.wait_for_finding("CniHung", pod="default/hung")
            assert finding["pid"] == hung and finding["path"] == "/usr/lib/cni/bridge" and "bridge" in finding["message"]
            assert watchdog.check("--only", "tasks").findings("CniHung", pod="default/hung", pid=hung)
        seconds = start.seconds(node, lambda: phase(node, "hung") == "Running")
        return Ending({"other runs": node.alive(other), "same daemons": daemon_pids(node) == daemons}, seconds)

    compare_all(k8s_pair, deleted_pod, wanted_pod)
    for pod in ("deleted", "hung"):
        watchdog.wait_for_incident("CniHung", "recovered", pod=f"default/{pod}")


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
def test_under_a_fake_crio_repairs_are_only_observed_until_the_policy_allows_them(node, pace):
    watchdog = node.watchdog
    put_scripts(node)
    node.write("/usr/local/bin/crun", "#!/bin/sh\nsleep 1000\n", mode=0o755)
    node.sh('cp "$(realpath /usr/bin/python3)" /usr/bin/crio')
    node.sh('cp "$(realpath /bin/sh)" /usr/bin/conmon')
    node.spawn("crio", "exec crio /run/lab/fake_crio.py")
    wait_until(lambda: "lost" in cri(node, "ListContainers", socket="/run/crio/crio.sock"), what="the fake")
    hung, attached_exec, conmon = map(int, node.sh("cat /run/crio/pids").split())
    creating = int(wait_until(lambda: node.sh(f"pgrep -P {conmon}", check=False), what="conmon's crun"))

    # The fake's pods are in no cluster.
    policy = pace.policy(QUICK_SWEEP + "[Rule OciRuntimeHung]\nAfterSec=3s\nStartAfterSec=3s\n",
                         always="[Kubernetes]\nAccess=off\n")
    watchdog.start(policy)
    wait_until(lambda: {"kill", "remove"} <= set(watchdog.actions("observed")), pace(120, 300), "both to be observed")
    assert watchdog.findings("OciRuntimeHung", runtime="crio", pod="shop/web", container="b" * 64, pid=hung)
    assert watchdog.findings("GhostContainer", runtime="crio", pod="shop/web", container="c" * 64)
    watchdog.wait_for_finding("OciRuntimeHung", pace(120, 700), severity="critical", container="d" * 64, pid=creating)
    assert len(watchdog.findings(runtime="crio", severity="critical")) == 3 and node.alive(hung)

    watchdog.start(policy + "[Rule OciRuntimeHung]\nAllowRisky=yes\n[Rule GhostContainer]\nAllowRisky=yes\n")
    wait_until(lambda: {"kill", "remove"} <= set(watchdog.actions()), what="both repairs")
    watchdog.wait_until_healthy()
    assert not node.alive(hung) and not node.alive(creating) and node.alive(attached_exec)
