"""The check command, discovery, and the command line."""

import pytest

from faults.daemons import THROUGH_PROXY, drop_in, start_proxy, turn_off_cri, watch, wedge

AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups runtime-watchdog"


def verdicts(report):
    return {check.get("runtime"): check["verdict"] for check in report["checks"] if check["name"] == "list"}


def test_check_names_a_frozen_runtime_and_leaves_nothing_behind(node):
    healthy = node.watchdog.check()
    assert healthy.code == 0 and verdicts(healthy.json) == {"containerd": "healthy", "docker": "healthy"}

    frozen = wedge(node, "containerd")
    # The promise is a deadline; the pipe also shows that no worker keeps the output open.
    output = node.sh("set -o pipefail; timeout 15 runtime-watchdog check --json | cat", check=False)
    assert output.code == 1
    (finding,) = [finding for finding in output.json()["findings"] if finding["severity"] == "critical"]
    assert (finding["reason"], finding["runtime"], finding["pid"]) == ("RuntimeUnresponsive", "containerd", frozen)
    assert not node.ok("pgrep '^(runtime-watchdo|rw-)'")
    assert node.state(frozen) == "T"

    npd = node.watchdog.cli("check", "--format", "npd", "--only", "list", check=False)
    assert npd.code == 1 and npd.startswith("RuntimeUnresponsive") and len(npd) <= 80


def test_a_runtime_may_be_missing_and_appear_later(node):
    node.sh("systemctl disable --now docker.socket docker containerd")
    assert node.watchdog.check().code == 2
    node.watchdog.start("")
    node.sh("systemctl start containerd")
    node.watchdog.wait_until_healthy()
    assert verdicts(node.watchdog.status())["containerd"] == "healthy"
    assert node.watchdog.incidents() == []


def test_a_second_containerd_is_named_by_its_unit_and_an_impostor_is_ignored(node):
    node.write("/run/k3s/config.toml", 'version = 2\nroot = "/run/k3s/root"\nstate = "/run/k3s/containerd"\n')
    node.spawn("k3s", "containerd -c /run/k3s/config.toml -a /run/k3s/containerd/containerd.sock & wait")
    node.wait_until(lambda: node.ok("ctr -a /run/k3s/containerd/containerd.sock version"), what="the second one")
    node.docker_run("impostor", "sh", "-c", "echo -n dockerd >/proc/$$/comm; sleep 999 & wait", options="--pid host")
    node.wait_until(lambda: node.sh("pgrep -cx dockerd") == "2", what="the impostor")
    expected = dict.fromkeys(["containerd", "docker", "containerd/k3s.service"], "healthy")
    node.wait_until(lambda: verdicts(node.watchdog.check("--only", "list").json) == expected, what="all three")


def test_a_containerd_is_probed_while_the_unit_around_it_is_still_activating(node):
    node.write("/run/k3s/config.toml", 'version = 2\nroot = "/run/k3s/root"\nstate = "/run/k3s/containerd"\n')
    start = "containerd -c /run/k3s/config.toml -a /run/k3s/containerd/containerd.sock & wait"
    node.sh(f"systemd-run --no-block -u k3s -p Type=notify -p TimeoutStartSec=infinity sh -c 'unset NOTIFY_SOCKET; {start}'")
    node.wait_until(lambda: node.ok("ctr -a /run/k3s/containerd/containerd.sock version"), what="its containerd")
    node.watchdog.start("[Watchdog]\nStartAllowanceSec=1s\n")
    node.wait_until(lambda: verdicts(node.watchdog.status()).get("containerd/k3s.service") == "healthy", what="a probe")
    assert node.unit_property("k3s", "ActiveState") == "activating"
    assert node.watchdog.incidents() == []


def test_a_daemon_that_could_not_be_restarted_is_shown_and_changes_no_exit_code(node):
    def gaps():
        report = node.watchdog.check("--only", "list")
        assert report.code == 0
        return [gap["message"] for gap in report.json.get("gaps", []) if gap["kind"] == "cannot-restart"]

    assert gaps() == []
    for unit_text, cause in (
        ("[Unit]\nRefuseManualStart=yes\n", "RefuseManualStart="),
        ("[Service]\nExecStart=\nExecStart=/opt/being-upgraded\n", "/opt/being-upgraded, which is missing"),
    ):
        drop_in(node, "containerd", unit_text)
        (gap,) = gaps()
        assert gap.startswith("containerd would not be restarted") and cause in gap
    node.sh("systemctl mask containerd")
    watch(node, "")
    node.wait_until(lambda: "containerd.service is masked" in node.watchdog.cli("status"), what="the gap")


@pytest.mark.takes(40)
def test_cri_turned_off_matters_only_to_a_kubelet(k8s_node):
    node = k8s_node
    turn_off_cri(node)
    node.sh("systemctl restart containerd kubelet")
    node.wait_until(lambda: "Unimplemented" in node.journal("kubelet"), what="the kubelet to miss its CRI")
    node.wait_until(lambda: node.watchdog.check("--only", "list").reasons == ["CriUnavailable"])

    node.sh("systemctl stop kubelet")
    report = node.watchdog.check("--only", "list")
    assert report.code == 0 and verdicts(report.json)["containerd"] == "healthy"


def test_the_old_cri_and_a_list_that_is_too_large(node):
    node.watchdog.set_policy(THROUGH_PROXY)
    start_proxy(node, "v1alpha2")
    assert node.watchdog.check("--only", "list").code == 0
    for megabytes, code, severity in ((13, 0, "warning"), (17, 1, "critical")):
        node.write("/run/proxy-mode", f"large {megabytes << 20}")
        report = node.watchdog.check("--only", "list")
        assert report.code == code and report.findings("ListTooLarge", severity=severity)


@pytest.mark.parametrize("reply", ["head -c 100000 /dev/urandom", "while printf H; do sleep 0.5; done"])
def test_a_runtime_that_talks_nonsense_gets_a_bounded_failure(node, reply):
    node.write(
        "/run/lab/nonsense.py",
        f"""
        import socket, subprocess
        server = socket.socket(socket.AF_UNIX)
        server.bind("/run/nonsense.sock")
        server.listen()
        for _ in range(20):
            with server.accept()[0] as client:
                subprocess.Popen({reply!r}, shell=True, stdout=client)
        """,
    )
    node.spawn("nonsense", "exec python3 /run/lab/nonsense.py", "IgnoreSIGPIPE=no")
    node.wait_until(lambda: node.ok("test -S /run/nonsense.sock"))
    for kind in ("crio", "docker"):
        node.watchdog.set_policy(f"[Runtime odd]\nKind={kind}\nEndpoint=/run/nonsense.sock\n")
        output = node.sh("timeout 15 runtime-watchdog check --json --only list", check=False)
        assert output.code == 1 and verdicts(output.json())["odd"] == "unhealthy"


def test_the_command_line_says_what_is_wrong(node):
    for arguments in ("", "chek", "check --jsno", "check --only lsit", "check --exec web", "pause soon", "status now"):
        output = node.sh(f"runtime-watchdog {arguments}", check=False)
        assert (output.code, output.stdout) == (64, ""), arguments
    assert "--only" in node.watchdog.cli("check", "--help")
    assert node.watchdog.cli("--version").startswith("runtime-watchdog ")
    assert node.watchdog.cli("check", "--policy", "/missing.conf", check=False).code == 78
    stopped = node.watchdog.cli("status", check=False)
    assert stopped.code == 2 and "not running" in stopped.stderr

    for command, code in (("check", 2), ("run", 77), ("pause", 77)):
        output = node.sh(f"{AS_NOBODY} {command}", check=False)
        assert output.code == code and "permission" in output.stderr, command

    watch(node, "")
    assert node.ok(f"{AS_NOBODY} status")
    on_a_terminal = "TERM=xterm script -qec 'runtime-watchdog check' /dev/null"
    assert "\x1b[32mhealthy" in node.sh(on_a_terminal)
    assert "\x1b" not in node.sh(f"NO_COLOR=1 {on_a_terminal}")
