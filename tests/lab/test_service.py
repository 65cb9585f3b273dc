"""The service under systemd: budgets, escalation, reloads, and a node that is sick around it."""

import pytest

from faults.daemons import QUICK, drop_in, results, watch, wedge
from harness import REPOSITORY

STATE = "/var/lib/runtime-watchdog"
FILL_THE_JOURNAL = """
from socket import *
for _ in range(5000):
    socket(AF_UNIX, SOCK_DGRAM).sendto(b"MESSAGE=filler", MSG_DONTWAIT, "/run/systemd/journal/socket")
"""


def restart_count(node):
    return int(node.unit_property("runtime-watchdog", "NRestarts"))


def recover_once(node):
    """Wedges containerd, and waits until a new one is known to answer."""
    frozen = wedge(node, "containerd")
    node.wait_until(lambda: node.main_pid("containerd") not in (0, frozen), what="a new containerd")
    node.watchdog.wait_until_healthy()


def kill_watchdog(node):
    old = node.watchdog.pid()
    node.signal(old, "KILL")
    node.wait_until(lambda: node.watchdog.pid() not in (0, old) and node.watchdog.status(), what="our restart")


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


def test_torn_state_is_set_aside_and_refills_no_reboot(node, pace):
    node.write(f"{STATE}/state.json", '{"format":1,"spent":{"reb')
    watch(node, pace.policy(QUICK, "[Rule RuntimeUnresponsive]\nBudget=1/1h\nEscalate=reboot\n"))
    recover_once(node)
    assert node.sh(f"cat {STATE}/state.json.unreadable") == '{"format":1,"spent":{"reb'
    kill_watchdog(node)
    wedge(node, "containerd")
    node.wait_until(lambda: "reboot" in node.watchdog.actions("held"), what="the reboot to be held")


@pytest.mark.takes(50)
@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_without_a_state_folder_repairs_go_on_except_reboot(node, pace, fault):
    node.sh(f"mount --mkdir -t tmpfs -o size=64k tmpfs {STATE}; findmnt -t tmpfs {STATE}")
    node.sh(f"head -c 64k /dev/zero >{STATE}/filler" if fault == "full" else f"mount -o remount,ro {STATE}")
    assert not node.ok(f"echo x >{STATE}/more")
    watch(node, pace.policy(QUICK, "[Rule RuntimeUnresponsive]\nBudget=1/1h\nEscalate=reboot\n"))
    recover_once(node)
    kill_watchdog(node)

    wedge(node, "containerd")
    node.wait_until(lambda: "reboot" in node.watchdog.actions("failed"), what="the reboot to be refused")
    assert results(node.watchdog.incidents()[-1]) == ["dump:done", "restart:held", "reboot:failed"]
    assert STATE in node.watchdog.status()["state_error"]


@pytest.mark.takes(50)
def test_it_repairs_with_the_journal_and_dbus_frozen_and_its_workers_failing(node, pace):
    watch(node, pace.policy(QUICK))
    workers = {
        name: int(node.sh(f"pgrep -P {node.watchdog.pid()} -x rw-{name}")) for name in ("sockets", "host")
    }
    node.freeze("dbus")
    journal = node.freeze("systemd-journald")
    assert "BlockingIOError" in node.sh("python3 -", stdin=FILL_THE_JOURNAL, check=False).stderr
    node.signal(workers["host"], "KILL")
    node.freeze(workers["sockets"])
    node.wait_until(lambda: not node.alive(workers["sockets"]), what="the stuck worker to be replaced")
    node.watchdog.wait_until_healthy()
    assert node.watchdog.actions() == []

    wedge(node, "containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")
    node.thaw(journal)
    node.wait_until(lambda: "ended as recovered" in node.watchdog.journal(), what="the records that had to wait")
    assert restart_count(node) == 0


def test_it_repairs_when_it_can_start_no_process(node, pace):
    watch(node, pace.policy(QUICK))
    node.sh("systemctl set-property --runtime runtime-watchdog TasksMax=1")
    limit = node.sh("cat /sys/fs/cgroup/{,pids/}system.slice/runtime-watchdog.service/pids.max", check=False)
    assert limit == "1"
    recover_once(node)
    assert "restart" in node.watchdog.actions()
