"""The early warnings, which never repair."""

import json

import pytest
from faults.cluster import create_probed_pod, probed_pod
from faults.tasks import fake_runc_version
from harness import wait_until

OWN_LIST = "/etc/runtime-watchdog/known-bad-versions.conf"


@pytest.mark.takes(60)
def test_pods_whose_exec_probes_time_out_raise_exec_error_rate(k8s_node, pace):
    node = k8s_node
    node.watchdog.start(pace.policy("[Rule ExecErrorRate]\nPeriodSec=2s\nErrors=4"))
    node.apply(probed_pod("slow", "[sleep, '30']"))
    node.apply(probed_pod("misspelt", "[nope]"))
    wait_until(lambda: "timeout 1s exceeded" in node.journal("kubelet"), what="a probe to time out")

    finding = node.watchdog.wait_for_finding("ExecErrorRate", 240, pod="default/slow", severity="warning")
    assert "default/slow" in finding["message"]
    report = node.watchdog.check("--only", "list,exec")
    assert (report.code, report.reasons) == (0, ["ExecErrorRate"])
    reading = "pgrep -f runtime-watchdog | sed 's|.*|/proc/&/maps|' | xargs grep -qs '/journal/'"
    wait_until(lambda: not node.ok(reading), what="the journal's files to be unmapped")

    node.delete_pod("slow")
    node.watchdog.set_policy("[Rule ExecErrorRate]\nPeriodSec=2s\nWindowSec=5s")
    node.sh("systemctl reload runtime-watchdog")
    wait_until(lambda: not node.watchdog.findings("ExecErrorRate"), 120, "the errors to age out")
    assert node.watchdog.actions() == []


@pytest.mark.both_profiles
@pytest.mark.takes(60)
def test_what_probes_leave_behind_is_named_and_a_workloads_own_processes_are_not(k8s_node, pace):
    node, watchdog = k8s_node, k8s_node.watchdog
    watchdog.start(pace.policy("[Rule ExecErrorRate]\nPeriodSec=3s\n[Rule ExecLeftovers]\nPeriodSec=3s\nAfterSec=10s\nExecs=5"))

    def grow(command):
        return "sh", "-c", f"for i in $(seq 150); do {command} & sleep 2; done; sleep 900"

    create_probed_pod(node, "web", "sleep 901 >/dev/null 2>&1; true")
    create_probed_pod(node, "workers", "exec sleep 30", *grow("sleep 902"))
    node.docker_run("detaches", *grow("setsid sh -c 'sleep 903 &'"))
    health = "--health-interval 2s --health-timeout 30s --health-cmd 'usleep 100000 & exec true'"
    zombies = node.docker_run("zombies", "sleep", "900", options=health)
    node.docker_run("steady")
    # All at once: one after another on a busy host, they would be a pile that grows.
    node.sh("for i in $(seq 6); do docker exec -d steady sh -c 'sleep 904 &' & done; wait")
    node.sh("for i in $(seq 6); do docker exec -d steady sleep 905; done")
    for pattern in ("sleep 901", "sleep 902", "sleep 903", "sleep 904", "sleep 905"):
        wait_until(lambda: int(node.sh(f"pgrep -cxf '{pattern}'", check=False)) >= 6, 240, f"many of {pattern}")

    finding = watchdog.wait_for_finding("ExecLeftovers", 300, pod="default/web", severity="warning")
    assert 'processes of "sleep"' in finding["message"] and "time out" in finding["cause"]
    assert 5 <= int(finding["message"].split()[0]) <= int(node.sh("pgrep -cxf 'sleep 901'"))
    assert 'zombies of "usleep"' in watchdog.wait_for_finding("ExecLeftovers", 300, container=zombies)["message"]
    report = watchdog.check("--only", "list,exec")
    assert report.code == 0 and [each["pod"] for each in report.findings("ExecLeftovers")] == ["default/web"]
    node.holds_for(pace(8, 130), lambda: len(watchdog.findings("ExecLeftovers")) == 2, "the two findings")

    node.sh("docker rm -f zombies")
    wait_until(lambda: len(watchdog.findings("ExecLeftovers")) == 1, 120, "the finding to end")
    assert watchdog.incidents() == [] and node.alive(finding["pid"])


def test_a_runc_that_reports_rc93_raises_known_bad_version(node):
    assert node.watchdog.check().reasons == []
    node.sh("rm -f /usr/share/runtime-watchdog/known-bad-versions.conf")
    fake_runc_version(node, "1.0.0-rc93")
    assert node.sh("runc --version").startswith("runc version 1.0.0-rc93")

    report = node.watchdog.check()
    assert (report.code, report.reasons) == (0, ["KnownBadVersion"])
    assert "github.com/opencontainers/runc" in report.findings()[0]["remedy"]
    node.watchdog.start()
    assert "runc 1.0.0-rc93" in node.watchdog.wait_for_finding("KnownBadVersion", severity="warning")["message"]
    assert node.watchdog.actions() == []

    node.write(OWN_LIST, "ignore runc 1.0.0-rc93\r\nDocker * https://wiki.invalid/1 not on this fleet\r\nrunc\r\n")
    report = node.watchdog.check()
    assert [finding["runtime"] for finding in report.findings("KnownBadVersion")] == ["docker"]
    assert report.code == 0 and f"{OWN_LIST}:3" in json.dumps(report.json)
