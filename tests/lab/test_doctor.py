"""`doctor` says what the service then really does about a frozen daemon, and what is off."""

import pytest
from faults.daemons import ANSWERS, QUICK, drop_in, remove_drop_in, set_live_restore, watch, wedge
from harness import Node, wait_until

OBSERVE = "[Watchdog]\nMode=observe\n"
RECORDED_AS = {"restart": "done", "hold": "held", "observe": "observed"}


def doctor(node: Node, *arguments: str) -> tuple[dict[str, dict], str]:
    """The daemons by name, and the text of the gaps."""
    output = node.watchdog.cli("doctor", "--json", *arguments, check=False)
    daemons = {daemon["name"]: daemon for daemon in output.json()["daemons"]}
    assert output.code == (0 if {daemon["would"] for daemon in daemons.values()} == {"restart"} else 1)
    assert all(daemon["cause"] and (daemon["remedy"] or daemon["would"] == "restart") for daemon in daemons.values())
    assert all(gap["remedy"] for gap in output.json()["gaps"])
    return daemons, "\n".join(gap["message"] for gap in output.json()["gaps"])


def expect(node: Node, name: str, would: str, cause: str = "", remedy: str = "") -> None:
    """Asks doctor, then freezes the daemon and compares what the service does. The node ends up well again."""
    said = doctor(node)[0][name]
    assert (said["would"], said["unit"]) == (would, f"{name}.service"), said
    assert cause in said["cause"] and remedy in said["remedy"], said
    earlier = len(node.watchdog.incidents())
    frozen = wedge(node, name) if name in ANSWERS else node.freeze(name)

    def restarts() -> list[dict]:
        incidents = node.watchdog.incidents()[earlier:]
        return [action for incident in incidents for action in incident["actions"] if action["action"] == "restart"]

    first = wait_until(restarts, what="the service's decision")[0]
    assert first["result"] == RECORDED_AS[would]
    assert node.alive(frozen) == (would != "restart")
    if would == "hold":
        assert first["detail"] == said["cause"]
    if would != "restart":
        node.thaw(frozen)
    wait_until(lambda: all("ended" in incident for incident in node.watchdog.incidents()), what="the incident to end")
    node.watchdog.wait_until_healthy()


@pytest.mark.both_profiles
@pytest.mark.takes(45)
def test_docker_with_and_without_live_restore(node, pace):
    node.docker_run("web")
    watch(node, pace.policy(QUICK))
    expect(node, "docker", "restart")
    set_live_restore(node, False, apply="reload")
    watch(node, pace.policy(QUICK))
    expect(node, "docker", "hold", "live-restore off", '"live-restore": true')

    node.write("/root/allow.conf", "[Rule RuntimeUnresponsive]\nDisruptiveAfterSec=2min\n")
    allowed = doctor(node, "--policy", "/root/allow.conf")[0]["docker"]
    assert allowed["would"] == "restart" and "after 2m" in allowed["cause"]

    node.sh("docker rm -f web")
    daemons, gaps = doctor(node)
    assert daemons["docker"]["would"] == "restart"
    assert "once it runs containers, docker would not be restarted" in gaps


@pytest.mark.takes(75)
def test_a_masked_unit_a_kill_mode_observe_mode_and_a_spent_budget(node, pace):
    node.docker_run("web")
    policy = pace.policy(QUICK, "[Rule RuntimeUnresponsive]\nBudget=1/1h\n")
    watch(node, policy)
    node.sh("systemctl mask containerd")
    expect(node, "containerd", "hold", "is masked", "systemctl unmask containerd.service")
    node.sh("systemctl unmask containerd")

    drop_in(node, "containerd", "[Service]\nKillMode=control-group\n")
    expect(node, "containerd", "hold", "KillMode=control-group", "KillMode=process")
    remove_drop_in(node, "containerd")

    watch(node, policy + "Mode=observe\n")
    expect(node, "containerd", "observe", "Mode=observe", "Mode=repair in [Rule RuntimeUnresponsive]")

    watch(node, policy)
    expect(node, "containerd", "restart")
    expect(node, "containerd", "hold", "budget of 1 in 1h is spent", "Budget=")
    node.watchdog.stop()
    daemons, _ = doctor(node)
    assert (daemons["containerd"]["would"], daemons["docker"]["would"]) == ("hold", "restart")


@pytest.mark.takes(60)
def test_the_kubelet(k8s_node, pace):
    node = k8s_node
    policy = pace.policy(QUICK + "[Check kubelet]\nPeriodSec=1s\nTimeoutSec=3s\n")
    watch(node, policy)
    node.sh(f"kubectl annotate node {node.hostname} runtime-watchdog/pause=true")
    assert {daemon["would"] for daemon in doctor(node)[0].values()} == {"hold"}
    node.sh(f"kubectl annotate node {node.hostname} runtime-watchdog/pause-")
    expect(node, "kubelet", "restart")

    node.write("/root/off.conf", "[Check kubelet]\nEnabled=no\n[Kubernetes]\nAccess=off\n")
    daemons, gaps = doctor(node, "--policy", "/root/off.conf")
    assert daemons["kubelet"]["would"] == "nothing"
    assert "the kubelet check is turned off" in gaps and "Access=off" in gaps


def test_it_needs_no_service_and_lists_what_is_off(node):
    def under(policy: str) -> tuple[dict[str, dict], str]:
        node.write("/root/draft.conf", policy)
        return doctor(node, "--policy", "/root/draft.conf")

    daemons, gaps = doctor(node)
    assert {name: daemon["would"] for name, daemon in daemons.items()} == {"containerd": "restart", "docker": "restart"}
    assert "the service is not running" in gaps and "an escalation reaches nobody" in gaps
    assert not node.ok("test -e /var/lib/runtime-watchdog")
    node.watchdog.cli("pause")
    assert "resume" in doctor(node)[0]["docker"]["remedy"]
    node.watchdog.cli("resume")

    alert = "[Alert pager]\nCommand=/bin/true secret\n"
    watch(node, alert)
    assert doctor(node)[1] == ""
    text = node.watchdog.cli("doctor")
    assert "An escalation goes to the alert pager." in text and "secret" not in text
    daemons, gaps = under(alert + OBSERVE)
    assert daemons["docker"]["would"] == "observe" and "the service runs another policy" in gaps
    assert "reaches nobody" in under(alert + "On=opened\n")[1]
    assert "/missing of [Alert pager] cannot be run" in under("[Alert pager]\nCommand=/missing\n")[1]
    gaps = under("[Rule RuntimeDown]\nEscalate=notify start:pagre\n")[1]
    assert "pagre.service has LoadState=not-found" in gaps and "notify starts no unit" in gaps

    daemons, gaps = under("[Check mounts]\nEnabled=no\n[Runtime docker]\nEnabled=no\n[Rule RuntimeUnresponsive]\nActions=dump\n")
    assert {name: daemon["would"] for name, daemon in daemons.items()} == {"containerd": "nothing"}
    assert "the mounts check is turned off" in gaps and "docker is turned off" in gaps and "has no repair" in gaps
    assert "would first start fix.service" in under("[Rule RuntimeUnresponsive]\nActions=start:fix restart\n")[0]["docker"]["cause"]

    node.watchdog.set_policy("[Watchdog]\nMood=observe\n")
    assert node.watchdog.cli("reload", check=False).code == node.watchdog.cli("doctor", check=False).code == 78
    assert "the policy on disk was refused" in under(alert)[1]
    assert node.sh("setpriv --reuid 65534 runtime-watchdog doctor", check=False).code == 77

    node.watchdog.stop()
    drop_in(node, "containerd", "[Service]\nKillMode=mixed\n")
    node.sh("systemctl stop docker.service containerd")
    daemons, gaps = under("")
    assert {daemon["would"] for daemon in daemons.values()} == {"nothing"}
    assert "KillMode=mixed" in gaps and "live-restore" not in gaps
    assert node.main_pid("docker") == 0, "it was not activated through its socket"
