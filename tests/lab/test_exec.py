"""Exec checks keep their deadline, clean up after themselves, and touch nothing else."""

import json
import os
import threading
import time
from pathlib import Path

import pytest
from harness import IMAGE, wait_until
from harness.control import Ending

HANGS = {"sleeps": "sleep 1000", "forks": "sh -c 'sleep 1000 & wait'", "prints": "yes"}


def processes(node, container):
    """The pids in a container, with their command lines."""
    listing = node.sh(
        f"""
        for file in $(grep -ls {container} /proc/[0-9]*/cgroup); do
            pid=${{file//[^0-9]}}
            echo "$pid $(tr '\\0' ' ' </proc/$pid/cmdline)"
        done
        """
    )
    return {int(line.partition(" ")[0]): line.partition(" ")[2].strip() for line in listing.splitlines()}


def settled_processes(node, container):
    """The same, once an idle container's shell has started its sleep."""
    wait_until(lambda: len(processes(node, container)) == 2, what="the container's own two processes")
    return processes(node, container)


def check_exec(node, container, *command):
    return node.watchdog.check("--only", "exec", "--exec", container, "--", *command)


def streak(node, runtime):
    checks = node.watchdog.status().get("checks", [])
    return sum(c.get("streak", 0) for c in checks if c["name"] == "exec" and c.get("runtime") == runtime)


def private_kib(node):
    """The memory of each of the service's processes, without the share of mapped files that others affect."""
    pids = node.sh(f"echo {node.watchdog.pid()}; pgrep -P {node.watchdog.pid()}").split()
    sizes = {pid: node.sh(f"awk '/^RssAnon:/ {{print $2}}' /proc/{pid}/status", check=False) for pid in pids}
    return {pid: int(size) for pid, size in sizes.items() if size}


def start_one(node, runtime, name="web"):
    if runtime == "docker":
        return node.docker_run(name)
    node.pods(name)
    return node.container_id(name)


@pytest.fixture(params=["containerd", "docker"])
def runtime(request):
    return request.param


@pytest.fixture
def host(request, runtime):
    """A node on which that runtime can start a container."""
    return request.getfixturevalue("node" if runtime == "docker" else "k8s_node")


@pytest.mark.takes(90)
def test_hanging_commands_fail_at_their_deadline_and_leave_nothing(host, runtime, pace):
    node, timeout = host, pace(2, 5)
    containers = {name: start_one(node, runtime, name) for name in HANGS}
    before = {name: settled_processes(node, container) for name, container in containers.items()}
    daemons = [node.main_pid("containerd"), node.main_pid("docker")]
    node.watchdog.start(
        pace.policy(
            "[Check exec]\nPeriodSec=3s\nTimeoutSec=2s\n[Rule ExecErrorRate]\nPeriodSec=2s\nErrors=3",
            "[Rule ExecTimeout]\nManyContainers=4\n"
            + "".join(f"[Exec {name}]\nContainer={containers[name]}\nCommand={HANGS[name]}\n" for name in HANGS),
        )
    )

    for name, container in containers.items():
        finding = node.watchdog.wait_for_finding("ExecTimeout", container=container, runtime=runtime, severity="critical")
        assert f"within {timeout}s" in finding["message"]
    early, rounds = private_kib(node), streak(node, runtime)
    wait_until(lambda: streak(node, runtime) >= rounds + 10, pace(240, 480), "ten more rounds")
    late = private_kib(node)
    print(f"KiB by pid: {early}, and {late} ten rounds later")
    lasting = early.keys() & late.keys()
    assert len(lasting) >= 2 and all(late[pid] < early[pid] + 1024 for pid in lasting)

    status = node.watchdog.status()
    assert "stopped" not in json.dumps(status["findings"])
    assert {c["verdict"] for c in status["checks"] if c["name"] == "list"} == {"healthy"}
    assert not node.watchdog.findings("ExecErrorRate")

    # The stop comes in the middle of a run.
    wait_until(lambda: len(processes(node, containers["forks"])) > 3, what="a run", interval=0.2)
    node.watchdog.stop()
    wait_until(lambda: {name: processes(node, c) for name, c in containers.items()} == before, 30, "no leftovers")
    assert daemons == [node.main_pid("containerd"), node.main_pid("docker")]
    assert "restart" not in node.watchdog.actions()


@pytest.mark.takes(40)
def test_check_exec_tells_each_ending_and_ends_only_its_own_processes(host, runtime):
    node = host
    web = start_one(node, runtime)
    before = settled_processes(node, web)

    for command in (["true"], ["sh", "-c", "yes | head -c 1000000"], ["sh", "-c", "sleep 1000 >/dev/null 2>&1 &"]):
        report = check_exec(node, "web", *command)
        assert (report.code, report.reasons) == (0, []), command
    assert processes(node, web) == before

    for command, cause in (["sh", "-c", "exit 3"], "exit code 3"), (["nope"], "not found"):
        report = check_exec(node, web[:12], *command)
        assert (report.code, report.reasons) == (0, ["ExecFailed"])
        assert cause in report.findings()[0]["message"]

    printed = check_exec(node, "web", "sh", "-c", "echo $((6 * 7))x; false").findings("ExecFailed")[0]
    assert "output: 42x" in printed["evidence"] and "42x" not in printed["message"]

    report = check_exec(node, "absent", "true")
    assert report.code == 2 and "no running container matches" in json.dumps(report.json)

    # Someone else runs the very same command, starting while ours runs.
    namespace = "moby" if runtime == "docker" else "k8s.io"
    node.spawn(
        "other",
        f"""
        until pgrep -fx 'sleep 1000'; do sleep 0.1; done
        exec ctr -n {namespace} tasks exec --exec-id other {web} sh -c 'sleep 1000 & wait'
        """,
    )
    report = check_exec(node, "web", "sh", "-c", "sleep 1000 & wait")
    assert (report.code, report.reasons) == (1, ["ExecTimeout"])
    other = wait_until(lambda: node.sh(f"cat /run/containerd/*.task/{namespace}/{web}/other.pid", check=False))
    theirs = {int(pid) for pid in node.sh(f"pgrep -s {other}").split()}
    assert len(theirs) == 2
    assert set(processes(node, web)) == set(before) | theirs
    assert "stopped" not in report.findings()[0]["message"]
    assert not node.sh("ls -d /run/runtime-watchdog-* /run/containerd/*.task/*/*/runtime-watchdog-*", check=False)


@pytest.mark.takes(30)
def test_a_child_that_leaves_the_session_stops_the_check_until_it_is_gone(host, runtime, pace):
    node = host
    web = start_one(node, runtime)
    before = settled_processes(node, web)
    node.watchdog.start(
        pace.policy(
            "[Check exec]\nPeriodSec=1s",
            f"[Exec escapes]\nContainer={web}\nCommand=sh -c 'setsid sleep 1000 & wait'",
        )
    )

    finding = node.watchdog.wait_for_finding("ExecFailed", container=web)
    assert "is stopped" in finding["message"]
    escaped = {finding["pid"]: "sleep 1000"}
    node.holds_for(pace(4, 70), lambda: processes(node, web) == before | escaped, "one leftover and no new run")

    node.signal(finding["pid"], "KILL")
    wait_until(lambda: [f for f in node.watchdog.findings() if f.get("pid") not in (None, finding["pid"])])


@pytest.mark.takes(30)
def test_no_command_is_sent_to_a_wedged_shim(host, runtime):
    node = host
    web = start_one(node, runtime)
    before = settled_processes(node, web)
    shim = node.freeze(node.shim_pid(web))

    report = check_exec(node, web, "sleep", "1000")
    assert report.code == 1
    assert "could not be started" in report.findings("ExecTimeout", container=web)[0]["message"]
    if runtime == "docker":
        assert node.sh("docker inspect -f '{{.ExecIDs}}' web", timeout=30) == "[]"

    node.thaw(shim)
    assert check_exec(node, web, "true").code == 0
    assert processes(node, web) == before


@pytest.mark.takes(40)
def test_the_kubelets_own_probes_in_the_same_container_do_not_confuse_the_check(k8s_node, pace):
    node = k8s_node
    node.apply(
        f"""
        apiVersion: v1
        kind: Pod
        metadata: {{name: probed, labels: {{tier: front}}}}
        spec:
          nodeName: lab-node
          containers:
          - name: app
            image: {IMAGE}
            readinessProbe:
              exec: {{command: [sh, -c, "echo began >>/dev/shm/log; sleep 0.8 && echo ended >>/dev/shm/log"]}}
              periodSeconds: 1
              timeoutSeconds: 60
        """
    )
    node.watchdog.start(
        pace.policy(
            "[Check exec]\nPeriodSec=1s\nTimeoutSec=2s",
            "[Exec forks]\nLabel=tier=front\nNamespace=default\nCommand=sh -c 'sleep 1000 & wait'",
        )
    )

    wait_until(lambda: streak(node, "containerd") >= 4, 240, "four rounds")
    assert "stopped" not in node.watchdog.wait_for_finding("ExecTimeout", pod="default/probed")["message"]
    node.watchdog.stop()
    assert not node.ok("pgrep -fx 'sleep 1000'")
    probes = node.sh(f"cat /proc/{node.container_pid('probed')}/root/dev/shm/log").split()
    assert len(probes) >= 4 and set(probes[::2]) == {"began"} and set(probes[1::2]) == {"ended"}


@pytest.mark.both_profiles
@pytest.mark.takes(30)
def test_timeouts_in_many_containers_are_one_finding_that_escalates(node, pace):
    for name in ("one", "two", "three", "four"):
        node.docker_run(name)
    docker = node.main_pid("docker")
    # On a busy host an exec can take a second to start, and would rightly be put down to a lack of CPU.
    policy = pace.policy("[Check exec]\nPeriodSec=2s\nTimeoutSec=4s", "[Exec all]\nContainer=*\nCommand=sleep 1000\n")
    node.watchdog.start(policy)

    node.watchdog.wait_for_incident("ExecTimeout", "escalated")
    assert len(node.watchdog.incidents("ExecTimeout")) == len(node.watchdog.findings("ExecTimeout")) == 1
    assert node.main_pid("docker") == docker

    node.watchdog.start(policy + "[Rule ExecTimeout]\nActions=restart\n")
    wait_until(lambda: "restart" in node.watchdog.actions(), 240, "the restart that the policy now names")
    assert node.main_pid("docker") != docker


@pytest.mark.both_profiles
@pytest.mark.takes(40)
def test_a_command_that_only_waits_for_cpu_costs_nobody_their_exec(pair, pace):
    """A restart of dockerd would cut off the `docker exec` job."""
    pair.each(lambda node: node.docker_run("web"))
    watchdog = pair.watched.watchdog
    # It shares one core with the job, at the lowest priority, and needs a fraction of a second there.
    pin = f"taskset -c {min(os.sched_getaffinity(0))}"
    command = f"{pin} sh -ec 'renice -n 19 -p $$; i=0; while test $((i += 1)) -lt 150000; do :; done'"
    pair.watched.sh(f"docker exec web {command}")
    policy = f"[Exec slow]\nContainer=web\nCommand={command}\n[Rule ExecTimeout]\nActions=restart\n"
    judged = threading.Event()

    def job(node):
        docker = node.main_pid("docker")
        spin = "touch /tmp/began; until test -e /tmp/end; do :; done; exit 7"
        node.spawn("job", f"docker exec web {pin} sh -c '{spin}' || echo $? >/root/code", "RuntimeMaxSec=400")
        root = f"/proc/{node.container_pid('web')}/root"
        wait_until(lambda: node.ok(f"test -e {root}/tmp/began"), what="the job to run")
        if node is pair.watched:
            try:
                watchdog.start(pace.policy("[Check exec]\nPeriodSec=1s\nTimeoutSec=2s", policy))
                finding = watchdog.wait_for_finding("ExecTimeout", 300)
                assert finding["severity"] == "warning" and "waits for CPU" in finding["message"]
            finally:
                judged.set()
        judged.wait()
        began = time.monotonic()
        node.sh(f"touch {root}/tmp/end")
        code = wait_until(lambda: node.sh("cat /root/code", check=False), what="the job's exit code")
        return Ending({"code": code, "same daemon": node.main_pid("docker") == docker}, time.monotonic() - began)

    assert pair.compare(job)[0].facts == {"code": "7", "same daemon": True}
    assert watchdog.incidents() == []


@pytest.mark.both_profiles
@pytest.mark.takes(60)
def test_what_another_exec_leaves_running_survives_our_cleanup(k8s_pair):
    """A hook that starts a daemon looks like a command of ours that has exited and left a child."""
    k8s_pair.each(lambda node: node.pods("web"))
    watched = k8s_pair.watched
    policy = "[Exec forks]\nPod=web\nCommand=sh -c 'sleep 1000 & wait'\nTimeoutSec=2s\nPeriodSec=1s\n"
    watched.watchdog.start(policy)
    wait_until(lambda: streak(watched, "containerd") >= 1, what="a run that is cleaned up")

    def hooks(node):
        web, began = node.container_id("web"), time.monotonic()
        for number in range(4):
            hook = f"sleep 200{number} >/dev/null 2>&1 & sleep 1; exit {number}"
            node.sh(f"ctr -n k8s.io tasks exec --exec-id hook{number} {web} sh -c '{hook}' || echo $? >>/root/codes")
        seconds = time.monotonic() - began
        if node is watched:
            assert "stopped" not in json.dumps(node.watchdog.findings())
        node.sh("systemctl stop runtime-watchdog", check=False)
        [status] = node.pod("web")["status"]["containerStatuses"]
        daemons = sorted(line for line in processes(node, web).values() if line.startswith("sleep 200"))
        return Ending({"daemons": daemons, "codes": node.sh("cat /root/codes").split(), "restarts": status["restartCount"]}, seconds)

    ending, _ = k8s_pair.compare(hooks)
    assert ending.facts == {"daemons": [f"sleep 200{number}" for number in range(4)], "codes": ["1", "2", "3"], "restarts": 0}


@pytest.mark.takes(50)
def test_a_token_in_a_command_is_shown_nowhere_and_an_idle_section_is(k8s_node):
    node, token = k8s_node, "tok-91c4e07ab35d"
    node.pods("web")
    node.docker_run("plain")
    commands = {"prints": f"sh -c 'echo $0; echo $0 >&2; false' {token}", "absent": f"nope {token}", "hangs": f"sh -c 'echo $0; exec sleep 1000' {token}"}
    node.watchdog.start(
        "[Check exec]\nPeriodSec=1s\nTimeoutSec=3s\nFailureThreshold=1\n[Metrics]\nListen=127.0.0.1:9781\n"
        "[Exec idle]\nPod=mail\nCommand=true\n"
        + "".join(f"[Exec {name}]\nContainer=app plain\nCommand={command}\n" for name, command in commands.items())
    )
    wait_until(lambda: len(node.watchdog.findings("ExecFailed")) >= 4, 240, "both failures in both runtimes")
    node.watchdog.wait_for_incident("ExecTimeout")
    wait_until(lambda: "exec check hangs" in json.dumps(node.api("/api/v1/events")), what="an event")

    as_user = "setpriv --reuid=nobody runtime-watchdog"
    assert "[Exec idle] matches no running container" in node.sh(f"{as_user} status", check=False)
    assert "Command=sh [withheld]" in node.sh(f"{as_user} policy show")
    assert token in node.watchdog.cli("policy", "show")
    for command in (
        "runtime-watchdog status --json", "runtime-watchdog incidents --json", "runtime-watchdog check --only exec --json",
        f"{as_user} policy show --json", "journalctl -u runtime-watchdog -o export", "curl -s 127.0.0.1:9781/metrics",
        "lab-api /api/v1/events", "lab-api /api/v1/nodes/lab-node", "grep -ra '' /var/lib/runtime-watchdog --include '*.json'",
    ):
        shown = node.sh(command, check=False)
        assert shown and token not in shown + shown.stderr, command


def test_a_timeout_of_zero_is_refused(node):
    node.watchdog.set_policy("[Exec web]\nContainer=web\nCommand=true\nTimeoutSec=0\n")
    output = node.watchdog.cli("policy", "check", check=False)
    assert output.code == 78 and "policy.conf:4" in output + output.stderr


@pytest.mark.takes(30)
def test_crio_reports_a_timeout_as_an_exit_code_and_a_vm_stops_the_check(node, pace):
    plain = node.docker_run("plain")
    before = settled_processes(node, plain)
    vm = "f" * 64
    for name in ("fake_crio_exec.py", "cri_wire.py"):
        node.put(Path(__file__).parent / "faults" / name, f"/root/{name}")
    containers = f"plain={plain}:{node.container_pid(plain)} vm={vm}:0"
    node.spawn("fake-crio", f"exec python3 /root/fake_crio_exec.py /run/fake-crio.sock {node.oci_runtime} {containers}")
    wait_until(lambda: node.ok("test -S /run/fake-crio.sock"))
    node.watchdog.start(
        pace.policy(
            "[Check exec]\nPeriodSec=2s",
            """
            [Runtime crio]
            Endpoint=unix:///run/fake-crio.sock
            [Exec forks]
            Container=plain vm
            Command=sh -c 'sleep 1000 & wait'
            TimeoutSec=1500ms
            """,
        )
    )

    assert "stopped" not in node.watchdog.wait_for_finding("ExecTimeout", runtime="crio", container=plain)["message"]
    assert "as in a VM" in node.watchdog.wait_for_finding("ExecFailed", container=vm)["message"]
    node.watchdog.stop()
    assert node.journal("fake-crio").count("ExecSync vm 2") == 1
    wait_until(lambda: processes(node, plain) == before, 30, "no leftovers")
