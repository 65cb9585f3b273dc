"""`drill` proves the restart on a real node, and leaves the node no worse off whatever happens to it."""

import json

import pytest
from faults.daemons import QUICK, drop_in, results, set_live_restore, watch, wedge
from harness import Node, Output, wait_until

FREEZER = "runtime-watchdog-drill.service"
# The service needs longer to notice than a test needs to step in.
SLOW = "[Check list]\nFailureThreshold=30\n"


def drill(node: Node, *arguments: str) -> Output:
    return node.watchdog.cli("drill", *arguments, check=False, timeout=400)


def start_drill(node: Node) -> tuple[int, int]:
    """Returns the pids of the command and of containerd, once that is frozen."""
    wait_until(lambda: node.unit_property(FREEZER, "LoadState") == "not-found", what="the last drill's unit to go")
    node.watchdog.wait_until_healthy()
    daemon = node.main_pid("containerd")
    command = node.spawn("drill", "exec runtime-watchdog drill containerd --yes --json >/run/drill.json")
    wait_until(lambda: node.state(daemon) == "T" or not node.alive(command), what="the freeze")
    assert node.state(daemon) == "T", node.sh("cat /run/drill.json")
    return command, daemon


def report_of(node: Node, command: int) -> dict:
    wait_until(lambda: not node.alive(command), 400, "the drill to end")
    return json.loads(node.sh("cat /run/drill.json"))


def wait_for_thaw(node: Node, daemon: int) -> None:
    wait_until(lambda: node.state(daemon) != "T", 30, "the thaw")
    assert node.main_pid("containerd") == daemon and node.ok("ctr version")


@pytest.mark.both_profiles
@pytest.mark.takes(60)
def test_it_reports_the_time_and_the_survivors_and_spends_no_budget(node, pace):
    node.docker_run("web")
    web, old = node.container_pid("web"), node.main_pid("containerd")
    watch(node, pace.policy(QUICK, "[Watchdog]\nBackoffSec=1h\n[Rule RuntimeUnresponsive]\nBudget=1/1h\n"))
    output = drill(node, "containerd", "--yes")
    assert output.code == 0, output + output.stderr
    assert "recovered  after" in output and "1 of 1 container" in output
    assert not node.alive(old) and node.ok("ctr version") and node.alive(web)
    assert node.unit_property(FREEZER, "ActiveState") == "inactive"

    node.docker_run("job", "sh", "-c", "trap exit TERM; sleep 999 & wait")
    status = f"/proc/{node.main_pid('containerd')}/status"
    node.spawn("finish", f"until grep -q '^State:.T' {status}; do sleep 0.2; done; kill {node.container_pid('job')}")
    command, _ = start_drill(node)
    report = report_of(node, command)
    assert report["recovered"] and 0 < report["detected_seconds"] <= report["seconds"]
    assert (report["containers"], report["survived"], report["lost"]) == (2, 1, [])
    assert [container["name"] for container in report["ended"]] == ["job"]
    assert [incident["drill"] for incident in node.watchdog.incidents(outcome="recovered")] == [True, True]

    wedge(node, "containerd")
    real = node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", id=str(int(report["incident"]) + 1))
    assert "drill" not in real
    refused = drill(node, "containerd", "--yes")
    assert refused.code == 1 and "is spent" in refused.stderr


@pytest.mark.takes(40)
def test_it_refuses_what_would_not_work_and_reports_what_was_lost(node, pace):
    def refusal(*arguments: str, code: int = 1) -> str:
        output = drill(node, *arguments)
        assert output.code == code and "nothing was frozen" in output.stderr
        return output.stderr

    node.docker_run("web", options="--restart always --stop-timeout 1")
    set_live_restore(node, False, apply="reload")
    pids = [node.main_pid(unit) for unit in ("containerd", "docker")]
    assert "the service is not running" in refusal("--yes")
    watch(node, pace.policy(QUICK))
    assert "add --yes to freeze containerd" in refusal(code=64)
    assert "no runtime" in refusal("kubelet", "--yes", code=64)
    assert "live-restore" in refusal("docker", "--yes")
    assert node.sh("setpriv --reuid 65534 runtime-watchdog drill --yes", check=False).code == 77
    node.watchdog.set_policy(pace.policy(QUICK, "[Watchdog]\nMode=observe\n"))
    assert "another policy" in refusal("--yes")
    node.watchdog.cli("reload")
    assert "Mode=observe" in refusal("--yes")
    watch(node, SLOW + "TimeoutSec=1min\n")
    assert "might stay frozen" in refusal("--yes")
    watch(node, SLOW)
    node.freeze("docker")
    assert "the node is not well" in refusal("containerd", "--yes")
    node.thaw("docker")
    assert [node.main_pid(unit) for unit in ("containerd", "docker")] == pids and node.watchdog.incidents() == []

    watch(node, pace.policy(QUICK, "[Rule RuntimeUnresponsive]\nDisruptiveAfterSec=0\n"))
    output = drill(node, "docker", "--yes", "--json")
    report = output.json()
    assert (output.code, report["recovered"], report["survived"]) == (1, True, 0)
    assert [container["name"] for container in report["lost"]] == ["web"]


@pytest.mark.takes(35)
def test_the_daemon_is_thawed_whatever_becomes_of_the_drill(node):
    watch(node, SLOW)
    command, daemon = start_drill(node)
    node.signal(command, "STOP")
    node.watchdog.stop()
    freezer = node.main_pid(FREEZER)
    assert node.state(daemon) == "T" and node.unit_property(FREEZER, "RuntimeMaxUSec") == "3min 10s"
    node.sh(f"kill -KILL {freezer} {command}")
    wait_for_thaw(node, daemon)

    node.watchdog.start()
    command, daemon = start_drill(node)
    node.watchdog.stop()
    assert report_of(node, command)["error"] == "the service has stopped"
    wait_for_thaw(node, daemon)

    node.watchdog.start()
    command, daemon = start_drill(node)
    node.sh(f"systemctl stop {FREEZER}")
    wait_for_thaw(node, daemon)
    assert not report_of(node, command)["recovered"]

    # systemd's own timer, for when nothing of ours runs any more.
    node.write(f"/run/systemd/system/{FREEZER}.d/short.conf", "[Service]\nRuntimeMaxSec=8s\n")
    command, daemon = start_drill(node)
    node.sh(f"kill -STOP {command} $(systemctl show --value -p MainPID {FREEZER}); systemctl stop runtime-watchdog")
    wait_for_thaw(node, daemon)


@pytest.mark.takes(70)
def test_it_sets_no_condition_and_runs_no_escalation_but_a_real_fault_does(k8s_node, pace):
    node = k8s_node

    def condition() -> str:
        conditions = node.api(f"/api/v1/nodes/{node.hostname}")["status"]["conditions"]
        return {it["type"]: it["status"] for it in conditions}.get("ContainerRuntimeUnhealthy", "")

    node.pods("web")
    node.write("/etc/systemd/system/pager.service", "[Service]\nType=oneshot\nExecStart=/bin/touch /run/paged\n")
    steps = "Escalate=start:pager reboot-required\nEscalateAfterSec=1s\n"
    policy = f"[Kubernetes]\nConditionAfterSec=0\n[Rule RuntimeUnresponsive]\n{steps}[Rule RuntimeDown]\n{steps}"
    watch(node, pace.policy(QUICK, policy + "[Watchdog]\nTermGraceSec=8s\n"))
    wait_until(lambda: condition() == "False", what="our condition")
    command, _ = start_drill(node)
    while node.alive(command):
        assert condition() == "False"
    report = report_of(node, command)
    assert report["recovered"] and report["survived"] == report["containers"] == 1
    assert not node.ok("test -e /run/paged -o -e /run/reboot-required")

    # The daemon does not come back from this drill.
    watch(node, pace.policy(QUICK, policy + "[Watchdog]\nStartAllowanceSec=5s\n"))
    drop_in(node, "containerd", "[Service]\nExecStartPre=/bin/sleep infinity\n")
    command, _ = start_drill(node)
    wait_until(lambda: condition() == "True" and node.ok("test -e /run/paged"), what="the real fault to be reported")
    real = node.watchdog.wait_for_incident("RuntimeDown", "escalated")
    assert "drill" not in real
    wait_until(lambda: "reboot-required:held" in results(node.watchdog.incidents("RuntimeDown")[0]), what="the hold")
    assert not node.ok("test -e /run/reboot-required")
    assert not report_of(node, command)["recovered"]
