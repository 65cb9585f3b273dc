"""The watchdog keeps checking and repairing, and keeps its budgets, on a node that is sick around it."""

import re
from pathlib import Path

import pytest

from faults.daemons import QUICK, drop_in, results, watch, wedge
from faults.mounts import mount_fuse
from faults.service import STATE, gaps, kill_watchdog, recover_once, replace_containerd, restart_count
from faults.service import wait_for_new_watchdog

FILL_THE_JOURNAL = """
from socket import *
for _ in range(5000):
    socket(AF_UNIX, SOCK_DGRAM).sendto(b"MESSAGE=filler", MSG_DONTWAIT, "/run/systemd/journal/socket")
"""
# Takes 24 MiB, and reads holes for ten minutes at most, so that the kernel must keep reclaiming page cache.
CHURN_MEMORY = """
import time
held = b"x" * (24 << 20)
with open("/var/tmp/holes", "w+b", buffering=0) as holes:
    holes.truncate(256 << 20)
    for turn in range(12000):
        holes.seek(turn % 64 << 22)
        holes.read(4 << 20)
        time.sleep(0.05)
"""


def workers(node, watchdog):
    return node.sh(f"pgrep -P {watchdog}", check=False).split()


def restarts_spent(node):
    budgets = node.watchdog.status().get("budgets", [])
    return sum(budget["used"] for budget in budgets if budget["name"] == "restart/containerd.service")


def bury_state_folder(node):
    """Covers it with a mount whose callers not even SIGKILL gets back. Returns the mount's daemon."""
    daemon = mount_fuse(node, "dead-disk", STATE)
    node.signal(daemon, "USR1")
    victim = node.spawn("victim", f"exec stat -f {STATE}")
    node.holds_for(1, lambda: node.alive(victim), "statfs to hang")
    return daemon


def uncover_state_folder(node, daemon):
    node.sh(f"umount -cl {STATE}")
    node.signal(daemon, "KILL")


def has_locked_memory(node, pid):
    return node.ok(f"grep -E '^Locked: +[1-9]' /proc/{pid}/smaps_rollup")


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
    assert STATE in node.watchdog.status()["state_error"] and "state-unwritable" in gaps(node)
    assert "saved only in /run" in node.watchdog.cli("pause")
    kill_watchdog(node)
    assert "paused" in node.watchdog.status()


@pytest.mark.takes(50)
def test_it_repairs_with_the_journal_and_dbus_frozen_and_its_workers_failing(node, pace):
    watch(node, pace.policy(QUICK))
    watchdog = node.watchdog.pid()
    node.freeze("dbus")
    journal = node.freeze("systemd-journald")
    assert "BlockingIOError" in node.sh("python3 -", stdin=FILL_THE_JOURNAL, check=False).stderr
    for signal in ("KILL", "STOP"):
        victims = node.wait_until(lambda: workers(node, watchdog), what="workers")
        node.sh(f"kill -{signal} {' '.join(victims)}", check=False)
        node.wait_until(lambda: not all(map(node.alive, victims)), what="a failed worker to be replaced")
        node.watchdog.wait_until_healthy()
    assert node.watchdog.actions() == []

    wedge(node, "containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")
    node.thaw(journal)
    node.wait_until(lambda: "ended as recovered" in node.watchdog.journal(), what="the records that had to wait")
    assert restart_count(node) == 0


@pytest.mark.needs_controllers
def test_it_repairs_when_it_can_start_no_process(node, pace):
    watch(node, pace.policy(QUICK))
    node.sh("systemctl set-property --runtime runtime-watchdog TasksMax=1")
    limit = node.sh("cat /sys/fs/cgroup/{,pids/}system.slice/runtime-watchdog.service/pids.max", check=False)
    assert limit == "1"
    recover_once(node)
    assert "restart" in node.watchdog.actions()


@pytest.mark.takes(50)
def test_repairs_go_on_when_the_state_folder_dies(node, pace):
    watch(node, pace.policy(QUICK, "[Rule RuntimeUnresponsive]\nBudget=1/1h\n"))
    watchdog = node.watchdog.pid()
    daemon = bury_state_folder(node)
    replace_containerd(node)
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")
    assert node.watchdog.pid() == watchdog

    # Only the copy in /run knows of that restart.
    node.signal(watchdog, "KILL")
    uncover_state_folder(node, daemon)
    wait_for_new_watchdog(node, watchdog)
    wedge(node, "containerd")
    node.wait_until(lambda: "restart" in node.watchdog.actions("held"), what="the budget to hold")


@pytest.mark.takes(60)
def test_it_starts_and_repairs_on_a_dead_state_folder_and_adds_up_the_budget_later(node, pace):
    watch(node, pace.policy(QUICK))
    recover_once(node)
    node.watchdog.stop()
    node.sh("rm -f /run/runtime-watchdog/state.json*")  # As after a reboot.
    daemon = bury_state_folder(node)

    node.watchdog.start()
    replace_containerd(node)
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")
    assert restarts_spent(node) == 1 and node.watchdog.status()["state_error"]
    assert restart_count(node) == 0

    watchdog = node.watchdog.pid()
    node.signal(watchdog, "KILL")
    uncover_state_folder(node, daemon)
    wait_for_new_watchdog(node, watchdog)
    node.wait_until(lambda: restarts_spent(node) == 2, what="both restarts to count")
    first, second = node.watchdog.incidents("RuntimeUnresponsive", "recovered")
    assert int(first["id"]) < int(second["id"])
    node.wait_until(lambda: "state_error" not in node.watchdog.status(), what="the state to be whole")


@pytest.mark.takes(40)
def test_a_kill_in_the_middle_of_state_writes_loses_no_budget(node, pace):
    drop_in(node, "runtime-watchdog", "[Service]\nRestartSec=0\n")
    watch(node, pace.policy(QUICK))
    recover_once(node)
    node.put(Path(__file__).parent / "faults/kill_mid_write.py", "/run/lab/kill_mid_write.py")
    cut_short = 0
    while restart_count(node) < 5 or cut_short == 0:
        assert restart_count(node) < 50, "no kill came before the write had ended"
        watchdog = node.watchdog.pid()
        cut_short += node.sh(f"python3 /run/lab/kill_mid_write.py {watchdog}") == "cut short"
        wait_for_new_watchdog(node, watchdog)
        node.wait_until(lambda: restarts_spent(node) == 1, what="the budget to be read back")
    assert "state was damaged" not in node.watchdog.journal()


@pytest.mark.takes(40)
@pytest.mark.needs_controllers
def test_it_repairs_from_locked_memory_while_the_page_cache_is_reclaimed(node, pace):
    node.write("/etc/systemd/system/tight.slice", "[Slice]\nMemoryMax=112M\n")
    drop_in(node, "runtime-watchdog", "[Service]\nSlice=tight.slice\n")
    # Out of the cache, so that the program's pages are charged to the slice when it reads them again.
    node.sh("sync /usr/bin/runtime-watchdog; dd if=/usr/bin/runtime-watchdog iflag=nocache count=0")
    watch(node, pace.policy(QUICK))
    node.write("/run/lab/churn.py", CHURN_MEMORY)
    node.spawn("churn", "exec python3 /run/lab/churn.py", "Slice=tight.slice")
    at_the_limit = "cat /sys/fs/cgroup/{memory/tight.slice/memory.failcnt,tight.slice/memory.events}"
    node.wait_until(lambda: re.search(r"^(max )?[1-9]", node.sh(at_the_limit, check=False), re.M), what="reclaim")

    recover_once(node)
    assert "restart" in node.watchdog.actions() and restart_count(node) == 0
    watchdog = node.watchdog.pid()
    assert has_locked_memory(node, watchdog)
    assert any(has_locked_memory(node, worker) for worker in workers(node, watchdog))
