"""Observe mode and `check` say what repair mode then does about the same faults."""

import pytest

from faults import mounts
from faults.daemons import QUICK, set_live_restore, watch, wedge
from faults.service import STATE
from faults.tasks import QUICK_SWEEP
from harness import Node

OBSERVE = "[Watchdog]\nMode=observe\n"


def first_decision(incident: dict) -> tuple[str, str] | None:
    """The action, and whether it goes or is held, in terms that both modes share."""
    for record in incident["actions"]:
        if record["action"] != "dump":
            goes = record["result"] == ("observed" if record.get("predicted") else "done")
            return record["action"], "fails" if record["result"] == "failed" else "goes" if goes else "is held"
    return None


def decide_on_freeze(node: Node, unit: str) -> dict:
    """Freezes a daemon until the service has decided, and returns the incident once it has ended."""
    known = len(node.watchdog.incidents())
    frozen = wedge(node, unit)
    node.wait_until(lambda: any(map(first_decision, node.watchdog.incidents()[known:])), what="a decision")
    if node.main_pid(unit) == frozen:
        node.thaw(frozen)
    node.wait_until(lambda: "ended" in node.watchdog.incidents()[known], what="the incident's end")
    node.watchdog.wait_until_healthy()
    return node.watchdog.incidents()[known]


@pytest.mark.takes(110)
def test_frozen_daemons_get_the_same_first_decision_in_both_modes(node, pace):
    set_live_restore(node, False)
    node.docker_run("web")
    policy = pace.policy(QUICK, "[Rule RuntimeUnresponsive]\nBudget=1/1h\n")
    daemons = [node.main_pid("containerd"), node.main_pid("docker")]

    watch(node, policy + OBSERVE)
    observed = [decide_on_freeze(node, unit) for unit in ("containerd", "containerd", "docker")]
    assert [node.main_pid("containerd"), node.main_pid("docker")] == daemons
    details = [incident["actions"][-1]["detail"] for incident in observed]
    assert details[:2] == ["would restart containerd.service", "would hold, because its budget of 1 in 1h is spent"]
    assert details[2].startswith("would hold, because it is disruptive")
    dump = node.sh(f"cat {observed[0]['actions'][0]['file']}")
    assert "== Kernel stacks ==" in dump and "== Goroutines ==" not in dump
    assert "would hold restart" in node.watchdog.cli("incidents")

    # The state stays, so this also shows that observing has spent no real budget.
    watch(node, policy)
    repaired = [decide_on_freeze(node, unit) for unit in ("containerd", "containerd", "docker")]
    expected = [("restart", "goes"), ("restart", "is held"), ("restart", "is held")]
    assert list(map(first_decision, observed)) == list(map(first_decision, repaired)) == expected

    node.watchdog.stop()
    assert node.watchdog.cli("incidents", "--summary", "--json").json()["reasons"] == [{
        "reason": "RuntimeUnresponsive", "incidents": 6, "repaired": 1, "would_repair": 1, "held": 2, "would_hold": 2,
        "paged": 0, "would_page": 4,
    }]
    assert "WOULD REPAIR" in node.watchdog.cli("incidents", "--summary")

    wedge(node, "containerd")
    [finding] = node.watchdog.check("--only", "list").findings("RuntimeUnresponsive")
    assert finding["would"] == "hold" and "budget of 1" in finding["would_cause"]
    assert "would restart containerd.service" in node.watchdog.cli(
        "check", "--only", "list", "--policy", "/dev/null", check=False
    )
    node.watchdog.cli("pause")
    [finding] = node.watchdog.check("--only", "list", "--policy", "/dev/null").findings("RuntimeUnresponsive")
    assert finding["would"] == "hold" and "resume" in finding["would_remedy"]

    # An edit that has not been reloaded is not in force.
    node.watchdog.cli("resume")
    node.watchdog.start(pace.policy(QUICK) + OBSERVE)
    node.watchdog.set_policy(pace.policy(QUICK))
    [finding] = node.watchdog.check("--only", "list").findings("RuntimeUnresponsive")
    assert "Mode=observe" in finding["would_cause"]


@pytest.mark.takes(100)
def test_stuck_pods_get_the_same_first_decision_in_both_modes(k8s_node, pace):
    node = k8s_node
    mounts.start_pod(node, "cache", "emptyDir: {medium: Memory}", "mountPath: /data")
    node.pods("secret", "shim", "bucket")
    # Nothing keeps "bucket" in the API server, so a service that starts late can know only its UID.
    uids = {pod: mounts.pod_folder(node, pod).rpartition("/")[2] for pod in ("cache", "secret", "shim", "bucket")}
    volume = f"{mounts.pod_folder(node, 'cache')}/volumes/kubernetes.io~empty-dir/data"
    token = mounts.token_of(node, "secret")
    mounts.hold(node, "writer", f"file = open('{volume}/file', 'a')")
    mounts.hold(node, "backup", f"os.chdir({token!r})")
    # A dead mount that the policy allows to be detached, while a process is left in a cgroup of its pod.
    folder = mounts.pod_folder(node, "bucket")
    node.freeze(mounts.mount_fuse(node, "bucket", f"{folder}/bucket/mount"))
    node.spawn(f"pod{uids['bucket']}", "exec sleep 3600")
    for pod in ("cache", "secret", "bucket"):
        node.delete_pod(pod)
    for path in (volume, token):
        mounts.wait_for_failed_unmount(node, path)
    node.freeze(node.shim_pid("shim"))
    policy = pace.policy(mounts.QUICK + QUICK_SWEEP, "[Rule MountHung]\nActions=unmount\nAllowRisky=yes\n")
    expected = {
        ("MountBusy", uids["cache"]): ("unmount", "is held"),
        ("MountBusy", uids["secret"]): ("unmount", "goes"),
        ("MountHung", uids["bucket"]): ("unmount", "is held"),
        ("ShimUnresponsive", uids["shim"]): ("kill", "is held"),
    }

    def decisions():
        found = {(it["reason"], it.get("pod_uid")): first_decision(it) for it in node.watchdog.incidents()}
        return all(map(found.get, expected)) and {key: found[key] for key in found if found[key]}

    node.watchdog.start(policy + OBSERVE)
    assert node.wait_until(decisions, 400, "every prediction") == expected
    [data] = node.watchdog.incidents("MountBusy", pod="default/cache")
    assert data["actions"][0]["detail"].startswith("would hold, because") and mounts.is_mounted(node, token)
    node.watchdog.stop()

    node.watchdog.set_policy(policy)
    would = {it["pod"]: it["would"] for it in node.watchdog.check("--only", "mounts").findings("MountBusy")}
    assert would == {"default/cache": "hold", "default/secret": "unmount"}
    node.sh(f"rm -r {STATE}/* /run/runtime-watchdog")
    node.watchdog.start()
    assert node.wait_until(decisions, 400, "every decision") == expected
    assert mounts.is_mounted(node, volume) and not mounts.is_mounted(node, token)

    [hung] = node.watchdog.incidents("MountHung")
    refused = node.watchdog.cli("repair", hung["id"], "--yes", check=False, timeout=180)
    assert refused.code == 1 and "its pod still has a process" in refused.stderr
    [data] = node.watchdog.incidents("MountBusy", pod="default/cache")
    assert "data may be lost" in node.watchdog.cli("repair", data["id"], "--yes", timeout=400)
    assert node.pod("cache") is None
