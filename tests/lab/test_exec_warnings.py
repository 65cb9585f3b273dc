"""The early warnings, which never repair."""

import json

import pytest
from faults.cluster import probed_pod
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
