"""The service under systemd: budgets, escalation, and reloads."""

import pytest

from faults.daemons import QUICK, drop_in, watch, wedge
from faults.service import gaps, kill_watchdog, recover_once, restart_count
from faults.tasks import QUICK_SWEEP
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


@pytest.mark.takes(70)
@pytest.mark.both_profiles
def test_every_escalation_arrives_and_the_counters_go_on(node, pace):
    install_escalation_unit(node)
    slow_pager = "[Service]\nExecStart=/bin/sh -c 'until test -e /run/answered; do sleep 0.2; done'\n"
    drop_in(node, "runtime-watchdog-escalation", slow_pager)
    for number in range(7):
        node.docker_run(f"web{number}")
    rule = "[Rule ShimUnresponsive]\nActions=\nEscalateAfterSec=0\nEscalate=notify\n"
    watch(node, pace.policy(QUICK_SWEEP, rule + "[Metrics]\nTextfile=/run/metrics.prom\n"))

    def escalate(*names):
        known = len(node.watchdog.incidents())
        shims = " ".join(str(node.shim_pid(name)) for name in names)
        node.sh(f"kill -STOP {shims}")
        node.wait_until(lambda: sum("escalated" in one for one in node.watchdog.incidents()[known:]) == 2)
        node.sh(f"kill -CONT {shims}")
        node.wait_until(lambda: all("ended" in one for one in node.watchdog.incidents()), what="their end")

    escalate("web0", "web1")
    node.wait_until(lambda: pages(node), what="the first page")
    escalate("web2", "web3")
    kill_watchdog(node)
    assert "is still running" in node.wait_until(lambda: gaps(node).get("notify-held"))
    assert node.watchdog.actions().count("notify") == len(pages(node)) < 4

    node.write("/run/answered", "")
    node.wait_until(lambda: len(pages(node)) == 4, what="all four escalations")
    assert len(set(pages(node))) == 4
    assert node.watchdog.actions() == ["notify"] * 4
    for line in ('actions_total{action="notify",result="done"} 4', 'escalations_total{reason="ShimUnresponsive"} 4'):
        node.wait_until(lambda: line in node.sh("cat /run/metrics.prom"), what=line)


@pytest.mark.takes(40)
def test_a_reload_has_applied_when_it_returns(node):
    node.docker_run("web")
    watch(node, "[Check tasks]\nPeriodSec=1h\n")
    for mode in ("observe", "repair", "observe"):
        node.watchdog.set_policy(f"[Watchdog]\nMode={mode}\n[Check tasks]\nPeriodSec=1h\n")
        assert node.sh("systemctl reload runtime-watchdog; runtime-watchdog status --json").json()["mode"] == mode

    node.freeze(node.shim_pid("web"))
    node.watchdog.set_policy("[Watchdog]\nMode=observe\n[Check tasks]\nPeriodSec=5s\n")
    node.sh("systemctl reload runtime-watchdog")
    node.watchdog.wait_for_finding("ShimUnresponsive")

    node.write("/run/large.conf", "[Watchdog]\n" + "Mode=repair\n" * 87000)
    folder = "/etc/runtime-watchdog/policy.conf.d"
    node.sh(f"mkdir -p {folder}; for n in $(seq 22); do cp /run/large.conf {folder}/$n.conf; done")
    assert not node.ok("systemctl reload runtime-watchdog")
    status = node.watchdog.status()
    assert status["mode"] == "observe" and status["policy_error"]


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
    status = node.watchdog.status()
    assert status["mode"] == "observe" and "policy.conf:2" in status["policy_error"]
    assert "last good policy" in node.watchdog.cli("status", check=False)
    node.wait_until(lambda: "policy-refused" in gaps(node))
    assert node.watchdog.cli("reload", check=False).code == 78
    assert node.watchdog.journal().count("Gap policy-refused") == 1

    assert not node.ok("systemctl restart runtime-watchdog")
    node.holds_for(5, lambda: node.unit_property("runtime-watchdog", "ActiveState") == "failed", "no loop")
    assert node.unit_property("runtime-watchdog", "ExecMainStatus") == "78"
    assert restart_count(node) == 0 and pages(node) == []
