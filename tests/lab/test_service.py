"""The service under systemd: budgets, escalation, and reloads."""

import pytest

from faults.daemons import QUICK, drop_in, watch, wedge
from faults.service import kill_watchdog, recover_once, restart_count
from harness import REPOSITORY


def install_escalation_unit(node):
    examples = REPOSITORY / "units/examples"
    node.put(examples / "notify.conf", "/etc/systemd/system/runtime-watchdog.service.d/notify.conf")
    unit = "runtime-watchdog-escalation.service"
    node.put(examples / unit, f"/etc/systemd/system/{unit}")
    node.sh("systemctl daemon-reload")


def pages(node):
    return node.sh("journalctl --sync; journalctl -q -o cat -t runtime-watchdog-escalation").splitlines()


@pytest.mark.takes(100)
def test_the_budget_outlives_the_watchdog_and_escalates_once(node, pace):
    node.write("/etc/systemd/system/pager.service", "[Service]\nExecStart=/bin/sh -c 'echo x >>/run/paged'\n")
    install_escalation_unit(node)
    watch(node, pace.policy(QUICK, "[Rule RuntimeUnresponsive]\nEscalate=notify start:pager.service reboot-required\n"))
    for _ in range(3):
        recover_once(node)
        kill_watchdog(node)
        node.watchdog.wait_until_healthy()
    assert pages(node) == [], "a crash of ours is no escalation"

    frozen = wedge(node, "containerd")
    node.wait_until(lambda: pages(node), what="the OnFailure= unit")
    node.watchdog.wait_for_finding("RuntimeUnresponsive")
    kill_watchdog(node)
    node.watchdog.wait_for_finding("RuntimeUnresponsive")
    watchdog = node.watchdog.pid()
    node.holds_for(pace(10, 60), lambda: node.watchdog.pid() == watchdog, "no loop of notify")

    assert node.main_pid("containerd") == frozen
    assert [name for name in node.watchdog.actions() if name != "dump"] == [
        "restart", "restart", "restart", "start:pager.service", "reboot-required", "notify",
    ]
    assert node.sh("cat /run/paged") == "x" and node.ok("test -e /run/reboot-required")
    (page,) = pages(node)
    assert "budget of 3 in 1h is spent" in page
    assert node.watchdog.journal().count(" escalated. ") == 1


@pytest.mark.takes(60)
def test_a_reboot_happens_once(node, pace):
    node.sh("systemctl enable runtime-watchdog")
    watch(node, pace.policy(QUICK, "[Rule RuntimeUnresponsive]\nBudget=0/1h\nEscalate=reboot\n"))
    node.write("/run/this-boot", "")
    wedge(node, "containerd")
    node.wait_until(lambda: node.ok("test ! -e /run/this-boot && systemctl is-active docker"), 240, "the reboot")
    node.wait_until(lambda: all("ended" in incident for incident in node.watchdog.incidents()), what="the proof")

    node.write("/run/this-boot", "")
    wedge(node, "containerd")
    node.wait_until(lambda: "reboot" in node.watchdog.actions("held"), what="the budget to hold")
    assert node.watchdog.actions().count("reboot") == 1 and node.ok("test -e /run/this-boot")


@pytest.mark.takes(40)
def test_systemd_restarts_a_frozen_watchdog_and_not_a_live_one(node, pace):
    if pace(True, False):
        drop_in(node, "runtime-watchdog", "[Service]\nWatchdogSec=10s\nLimitCORE=0\n")
    node.freeze("containerd")
    node.watchdog.start("[Watchdog]\nMode=observe\n")
    first = node.watchdog.pid()
    node.holds_for(pace(15, 70), lambda: node.watchdog.pid() == first, "pings on a sick node")
    node.wait_until(lambda: "RuntimeUnresponsive" in node.unit_property("runtime-watchdog", "StatusText"))

    node.freeze(first)
    node.wait_until(lambda: node.watchdog.pid() not in (0, first), what="a new watchdog")
    assert "Watchdog timeout" in node.watchdog.journal()


def test_a_bad_policy_neither_loops_nor_replaces_a_good_one(node):
    install_escalation_unit(node)
    watch(node, "[Watchdog]\nMode=observe\n")
    second = node.watchdog.cli("run", check=False)
    assert second.code == 1 and "already running" in second.stderr

    node.watchdog.set_policy("[Watchdog]\nMdoe=repair\n")
    assert not node.ok("systemctl reload runtime-watchdog")
    status = node.wait_until(lambda: (now := node.watchdog.status()).get("policy_error") and now)
    assert status["mode"] == "observe" and "policy.conf:2" in status["policy_error"]
    assert "last good policy" in node.watchdog.cli("status", check=False)

    assert not node.ok("systemctl restart runtime-watchdog")
    node.holds_for(5, lambda: node.unit_property("runtime-watchdog", "ActiveState") == "failed", "no loop")
    assert node.unit_property("runtime-watchdog", "ExecMainStatus") == "78"
    assert restart_count(node) == 0 and pages(node) == []
