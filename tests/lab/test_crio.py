"""A real CRI-O under the kubelet. These tests run only when CRIO_BIN names a folder with its programs."""

import os
import time

import pytest
from faults.daemons import drop_in, watch
from faults.tasks import QUICK_SWEEP, create_pod, exit_code, phase, wrap_runc
from harness import Node, wait_until
from harness.watchdog import matching

pytestmark = [pytest.mark.needs_crio, pytest.mark.both_profiles]

SOCKET = "/run/crio/crio.sock"
MAY_RESTART = "[Rule RuntimeUnresponsive]\nDisruptiveAfterSec=0\n"
QUICK_OCI = QUICK_SWEEP + "[Rule OciRuntimeHung]\nAfterSec=5s\nStartAfterSec=5s\n"
MAY_KILL_OCI = "[Rule OciRuntimeHung]\nAllowRisky=yes\n"
ENDS_WITH_7 = "trap 'exit 7' TERM; sleep 1000 & wait"


@pytest.fixture
def node(boot, binary):
    """A node with CRI-O and the pods `web` and `db`."""
    node = boot(kubernetes=True, CRIO_BIN=os.environ["CRIO_BIN"])
    node.lab("install", binary)
    node.pods("web", "db")
    return node


def answers(node: Node, timeout: float = 20) -> bool:
    return node.ok(f"curl -sf --unix-socket {SOCKET} http://crio/info", timeout=timeout)


def wedge(node: Node) -> int:
    pid = node.freeze("crio")
    assert not answers(node, timeout=1)
    return pid


def processes(node: Node, pod: str) -> tuple[int, int]:
    """The pids of the container's first process and of its conmon."""
    folder = f"/run/containers/storage/overlay-containers/{node.container_id(pod)}/userdata"
    return int(node.sh(f"cat {folder}/pidfile")), int(node.sh(f"cat {folder}/conmon-pidfile"))


def start_job(node: Node) -> None:
    create_pod(node, "job", ENDS_WITH_7, restartPolicy="Never")
    wait_until(lambda: phase(node, "job") == "Running", what="the job to start")


def hang_runc(node: Node, pod: str, verb: str) -> str:
    """The next such call for the pod's container hangs. Returns the file that gets its pid."""
    hook = f"/run/lab/runc/{node.container_id(pod)}"
    node.write(hook, f'case "$*" in *" {verb} "*) rm {hook}; echo $$ >{hook}.pid; sleep 1000 ;; esac\n')
    return f"{hook}.pid"


def pid_in(node: Node, file: str) -> int:
    return int(wait_until(lambda: node.sh(f"cat {file}", check=False), what="runc to hang"))


def reasons(findings: list[dict]) -> list[str]:
    """The lab's kubelet reserves nothing, whatever the runtime."""
    return [finding["reason"] for finding in findings if finding["reason"] != "ReservationMissing"]


def restart_record(incident: dict) -> dict:
    return next(action for action in incident["actions"] if action["action"] == "restart")


@pytest.mark.takes(60)
def test_crio_is_found_and_stays_healthy_while_a_pod_starts_and_ends(node, pace):
    watchdog = node.watchdog
    assert node.pod("web")["status"]["containerStatuses"][0]["containerID"].startswith("cri-o://")
    report = watchdog.check()
    assert (report.code, reasons(report.findings())) == (0, [])
    assert matching(report.json["checks"], name="list", runtime="crio", verdict="healthy")

    watch(node, pace.policy(QUICK_SWEEP))
    start_job(node)
    assert reasons(watchdog.check().findings()) == []
    node.delete_pod("job")
    wait_until(lambda: node.pod("job") is None, what="the pod to go")
    node.holds_for(10, lambda: reasons(watchdog.findings()) == [], "no finding")
    assert watchdog.status()["verdict"] == "healthy" and watchdog.incidents() == []

    def doctor() -> tuple[int, str]:
        output = watchdog.cli("doctor", "--json", check=False)
        [crio] = matching(output.json()["daemons"], name="crio", unit="crio.service")
        return output.code, crio["would"]

    assert doctor() == (1, "hold")
    watch(node, MAY_RESTART)
    assert doctor() == (0, "restart")

    assert watchdog.check("--exec", "web", "--", "/bin/true").code == 0
    assert reasons(watchdog.check("--exec", "web", "--", "/bin/false").findings()) == ["ExecFailed"]
    assert reasons(watchdog.check("--exec", "web", "--", "sleep", "77").findings()) == ["ExecTimeout"]
    wait_until(lambda: not node.ok("pgrep -fx 'sleep 77'"), 30, "conmon to kill the command")


@pytest.mark.takes(110)
def test_by_default_the_restart_of_a_frozen_crio_is_held_and_left_to_its_own_watchdog(node):
    watchdog = node.watchdog
    watch(node, "")
    frozen = wedge(node)
    incident = watchdog.wait_for_incident("RuntimeUnresponsive", "escalated", runtime="crio")
    assert restart_record(incident)["result"] == "held" and node.alive(frozen)
    # With the cgroupfs driver, conmon stays in the cgroup of crio.service.
    cause = "may repair or wipe" if node.profile == "current" else "takes its conmon processes along"
    assert cause in restart_record(incident)["detail"]

    wait_until(lambda: node.main_pid("crio") not in (0, frozen) and answers(node), 180, "a new crio")
    assert "Watchdog timeout" in node.journal("crio")
    wait_until(lambda: "ended" in watchdog.incidents("RuntimeUnresponsive")[0], what="the incident to end")


@pytest.mark.takes(90)
def test_a_stall_is_left_alone_and_an_allowed_restart_keeps_containers_and_exit_codes(node):
    watchdog = node.watchdog
    if node.profile == "legacy":
        drop_in(node, "crio", "[Service]\nKillMode=process\n")
    start_job(node)
    before = {pod: (node.container_id(pod), processes(node, pod)) for pod in ("web", "db")}
    job = processes(node, "job")[0]
    watch(node, MAY_RESTART)

    crio = node.main_pid("crio")
    stall = f"kill -STOP {crio}; timeout 10 curl -s --unix-socket {SOCKET} http://crio/info || echo $?; kill -CONT {crio}"
    assert node.sh(stall) == "124"
    node.holds_for(10, lambda: node.main_pid("crio") == crio, "the same crio")
    watchdog.wait_until_healthy()
    assert watchdog.actions() == []

    wedge(node)
    start = time.monotonic()
    node.signal(job, "TERM")
    watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", runtime="crio")
    print(f"recovered after {time.monotonic() - start:.0f} s")
    assert watchdog.actions() == ["dump", "restart"] and node.main_pid("crio") != crio
    assert "because of unclean shutdown" in node.journal("crio")
    assert wait_until(lambda: exit_code(node, "job"), what="the job's exit code") == 7
    node.pods("later")
    for pod, (container, pids) in before.items():
        assert node.container_id(pod) == container and all(map(node.alive, pids))
    watchdog.wait_until_healthy()


@pytest.mark.takes(60)
def test_a_stopped_conmon_is_named_and_never_killed(node, pace):
    watchdog = node.watchdog
    start_job(node)
    init, conmon = processes(node, "job")
    watch(node, pace.policy(QUICK_SWEEP, always="[Rule ShimUnresponsive]\nAllowRisky=yes\nDisruptiveAfterSec=0\n"))
    node.freeze(conmon)
    watchdog.wait_for_finding("ShimUnresponsive", runtime="crio", pod="default/job", pid=conmon)

    node.signal(init, "TERM")
    wait_until(lambda: node.state(init) == "Z", what="the job to exit")
    assert watchdog.check().findings("ShimUnresponsive", pod="default/job", pid=conmon)
    watchdog.wait_for_incident("ShimUnresponsive", "escalated")
    assert phase(node, "job") == "Running" and watchdog.actions() == []

    node.thaw(conmon)
    assert wait_until(lambda: exit_code(node, "job"), what="the job's exit code") == 7
    watchdog.wait_until_healthy()


@pytest.mark.takes(70)
def test_a_hung_runc_kill_is_killed_once_that_is_allowed(node, pace):
    watchdog = node.watchdog
    wrap_runc(node)
    web = processes(node, "web")
    file = hang_runc(node, "db", "kill")
    watch(node, pace.policy(QUICK_OCI))
    node.delete_pod("db")
    hung = pid_in(node, file)
    watchdog.wait_for_finding("OciRuntimeHung", pace(120, 300), runtime="crio", pod="default/db", pid=hung)
    wait_until(lambda: "kill" in watchdog.actions("observed"), what="the kill to be observed")
    assert node.alive(hung) and node.pod("db")

    watchdog.start(pace.policy(QUICK_OCI, always=MAY_KILL_OCI))
    watchdog.wait_for_incident("OciRuntimeHung", "recovered")
    assert not node.alive(hung) and all(map(node.alive, web))
    wait_until(lambda: node.pod("db") is None, what="the pod to go")


@pytest.mark.takes(70)
def test_a_hung_runc_create_under_conmon_is_killed_and_the_pod_starts(node, pace):
    wrap_runc(node)
    node.write("/run/lab/runc/create", "rm /run/lab/runc/create; echo $$ >/run/lab/create.pid; sleep 1000\n")
    create_pod(node, "late")
    hung = pid_in(node, "/run/lab/create.pid")
    assert node.sh(f"ps -o comm= -p $(ps -o ppid= -p {hung})") == "conmon" and phase(node, "late") == "Pending"

    # CRI-O itself gives up on a `create` after 4 minutes, before the default limit.
    node.watchdog.start(QUICK_OCI + MAY_KILL_OCI)
    node.watchdog.wait_for_incident("OciRuntimeHung", "recovered", runtime="crio")
    assert "kill" in node.watchdog.actions() and not node.alive(hung)
    wait_until(lambda: phase(node, "late") == "Running", what="the pod to start")


@pytest.mark.takes(60)
def test_a_hung_runc_state_is_not_killed_since_crio_would_record_an_exit(node, pace):
    watchdog = node.watchdog
    wrap_runc(node)
    start_job(node)
    file = hang_runc(node, "job", "state")
    # CRI-O calls `state` when a container is paused, as it does before a `kubectl exec`.
    node.spawn("pause", f"exec curl -s --unix-socket {SOCKET} http://crio/pause/{node.container_id('job')}")
    hung = pid_in(node, file)
    watchdog.start(pace.policy(QUICK_OCI, always=MAY_KILL_OCI))
    watchdog.wait_for_incident("OciRuntimeHung", "escalated", pace(120, 300), pod="default/job")
    assert "kill" in watchdog.actions("held") and node.alive(hung) and phase(node, "job") == "Running"

    node.sh(f"kill -KILL {hung} $(pgrep -P {hung})")
    assert wait_until(lambda: exit_code(node, "job"), what="the false exit") == 255
