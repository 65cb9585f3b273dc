"""A pause that was confirmed holds, and the saved state outlives damage and upgrades."""

import json
import socket
import time

import pytest

from faults.daemons import QUICK, drop_in, watch, wedge
from faults.service import STATE, gaps, wait_for_new_watchdog
from harness import REPOSITORY, Node

OLD_STATE = REPOSITORY / "tests/unit/service/written-by-743ff70"
# O_PATH needs no permission on the file.
NAMESAKE = """
import os, time
lock = os.open("/run/runtime-watchdog/lock", os.O_PATH)
with open("/proc/self/comm", "w") as name:
    name.write("runtime-watchdog")
time.sleep(600)
"""


def is_paused(node):
    return "paused" in node.wait_until(lambda: (status := node.watchdog.status()).get("budgets") and status)


def budget(node, name):
    return next((one for one in node.watchdog.status()["budgets"] if one["name"] == name), None)


@pytest.mark.takes(40)
def test_a_pause_and_a_resume_outlive_a_kill_and_cross_a_restart(node):
    drop_in(node, "runtime-watchdog", "[Service]\nRestartSec=0\n")
    watch(node, "")
    for command in ("pause", "resume") * 3:
        old = node.watchdog.pid()
        node.sh(f"runtime-watchdog {command}; kill -KILL {old}")
        wait_for_new_watchdog(node, old)
        assert is_paused(node) == (command == "pause")

    for turn in range(16):
        command = "resume" if turn % 2 else "pause"
        if turn % 4 < 2:
            node.watchdog.stop()
        node.sh(f"systemctl restart runtime-watchdog & sleep {turn * 0.004}; runtime-watchdog {command}; wait $!")
        assert is_paused(node) == (command == "pause")
    assert "already running" not in node.watchdog.journal()


@pytest.mark.takes(10)
def test_who_paused_and_why_shows_in_status_and_the_journal_across_restarts(node):
    watch(node, "")
    node.sh("SUDO_USER=ana runtime-watchdog pause 30min --reason 'kernel upgrade'")
    node.wait_until(lambda: "for 30m by ana: kernel upgrade" in node.watchdog.journal(), what="the journal's record")
    node.watchdog.start()
    assert is_paused(node)
    status = node.watchdog.status()
    assert (status["pause_user"], status["pause_reason"]) == ("ana", "kernel upgrade")
    assert "(ana: kernel upgrade)" in node.watchdog.cli("status", check=False)
    assert node.watchdog.cli("pause", "--reason", "x" * 201, check=False).code == 64

    node.watchdog.stop()
    node.watchdog.cli("pause", "--reason", "disk\x1b[31m swap")
    node.watchdog.start()
    node.wait_until(lambda: "by root: disk" in node.watchdog.journal(), what="the record of a pause with no service")
    assert "\x1b" not in node.watchdog.cli("status", check=False) + node.watchdog.journal()
    node.watchdog.cli("resume")
    assert "pause_reason" not in node.watchdog.status()


@pytest.mark.takes(15)
def test_another_users_process_is_not_taken_for_the_service(node):
    watch(node, "")
    node.watchdog.stop()
    node.write("/opt/namesake.py", NAMESAKE)
    pid = node.spawn("namesake", "exec python3 /opt/namesake.py", "User=nobody")
    node.wait_until(lambda: node.ok(f"grep runtime-watch /proc/{pid}/comm"), what="its new name")
    node.sh("rm -f /run/runtime-watchdog/control")

    node.watchdog.cli("pause")
    node.watchdog.start()
    assert is_paused(node) and node.alive(pid)


RECONNECT = """
import socket, time
answered, end = 0, time.monotonic() + 10
for _ in range(100000):
    if time.monotonic() > end:
        break
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("/run/runtime-watchdog/control")
        client.sendall(b'{"command": "status"}\\n')
        answered += bool(client.recv(1))
print(answered)
"""


@pytest.mark.takes(20)
def test_another_user_who_reconnects_in_a_loop_is_slowed_and_root_is_not(node):
    watch(node, "")
    node.write("/opt/reconnect.py", RECONNECT)
    pid = node.spawn("reconnect", "exec python3 /opt/reconnect.py >/tmp/answered", "User=nobody")
    node.watchdog.cli("pause")
    assert is_paused(node)
    node.wait_until(lambda: not node.alive(pid), what="the loop to end")
    assert 0 < int(node.sh("cat /tmp/answered")) <= 50 + 5 * 10 + 10


DRIBBLE = """
import socket, sys, time
with socket.socket(socket.AF_UNIX) as client:
    client.connect("/run/runtime-watchdog/control")
    for sent in range(40):
        time.sleep(0.2)
        try:
            client.send(b" ", int(sys.argv[1]))
        except (BrokenPipeError, ConnectionResetError):
            break
print(sent)
"""


@pytest.mark.takes(15)
def test_another_user_who_sends_byte_by_byte_is_cut_off_also_out_of_band(node):
    watch(node, "")
    node.write("/opt/dribble.py", DRIBBLE)
    for flags in (0, socket.MSG_OOB.value):
        assert int(node.sh(f"setpriv --reuid=nobody python3 /opt/dribble.py {flags}")) < 39


@pytest.mark.takes(50)
def test_a_pause_holds_with_the_run_folder_emptied_and_names_a_repair_under_way(node, pace):
    watch(node, pace.policy(QUICK, "[Watchdog]\nTermGraceSec=15s\n"))
    watchdog = node.watchdog.pid()
    assert node.sh("rm -r /run/runtime-watchdog; runtime-watchdog status --json").json()["verdict"] == "healthy"
    assert "already running" in node.sh("rm /run/runtime-watchdog/*; runtime-watchdog run", check=False).stderr
    assert "too late" not in node.sh("rm -rf /run/runtime-watchdog/*; runtime-watchdog pause")
    assert not node.ok("flock -n /run/runtime-watchdog/lock true")
    frozen = wedge(node, "containerd")
    node.wait_until(lambda: node.watchdog.actions("held") == ["restart"], what="the pause to hold")
    assert node.alive(frozen) and node.watchdog.pid() == watchdog

    node.watchdog.cli("resume")
    node.wait_until(lambda: node.ok(f"grep -E '^ShdPnd:.*4...$' /proc/{frozen}/status"), what="TERM")
    answer = node.watchdog.cli("pause")
    assert "too late" in answer and "restart of containerd.service" in answer
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")


@pytest.mark.takes(30)
def test_a_truncated_state_file_is_shown_and_costs_no_pause_while_there_is_a_copy(node):
    watch(node, "")
    node.watchdog.cli("pause")
    node.sh(f"truncate -s 20 {STATE}/state.json")
    assert "nothing is lost" in node.wait_until(lambda: gaps(node).get("state-damaged"))
    node.wait_until(lambda: node.ok(f"grep '\"paused_until\":[0-9]' {STATE}/state.json"), what="a new file")
    assert is_paused(node) and budget(node, "reboot")["used"] == 0

    node.watchdog.stop()
    node.sh(f"truncate -s 20 {STATE}/state.json")
    node.watchdog.start()
    assert is_paused(node) and "second copy" in node.watchdog.status()["state_error"]
    assert budget(node, "reboot")["used"] == 1

    node.watchdog.stop()
    node.sh(f"truncate -s 0 {STATE}/state.json; rm -r /run/runtime-watchdog")
    node.watchdog.start()
    assert not is_paused(node)
    assert "and so is the pause" in node.watchdog.cli("status", check=False)
    assert "state-lost" in gaps(node) and budget(node, "reboot")["used"] == 1


def as_if_just_saved(node: Node, text: str) -> str:
    """A node shares the host's boot clock, on which the saved pause and budget may have run out long ago."""
    state = json.loads(text)
    shift = int(time.clock_gettime(time.CLOCK_BOOTTIME) * 1e6) - state["saved_at"]
    state["boot_id"] = node.sh("cat /proc/sys/kernel/random/boot_id")
    state["saved_at"] += shift
    state["paused_until"] += shift
    state["spent"] = {name: [at + shift for at in times] for name, times in state["spent"].items()}
    for incident in state["incidents"]:
        incident["opened_at"] += shift
    return json.dumps(state)


@pytest.mark.takes(20)
def test_state_written_by_743ff70_opens_whole_and_an_unknown_reason_costs_one_incident(node):
    text = as_if_just_saved(node, (OLD_STATE / "state.json").read_text())
    recovered, escalated = json.loads((OLD_STATE / "incidents.json").read_text())
    node.write(f"{STATE}/state.json", text)
    node.put(OLD_STATE / "usage-history", f"{STATE}/usage-history")
    watch(node, "[Rule RuntimeUnresponsive]\nBudget=1/1h\n")
    first, second = node.watchdog.incidents()
    assert first == recovered and {key: second[key] for key in escalated} == escalated
    assert node.watchdog.status()["paused_seconds"] > 0 and "state_error" not in node.watchdog.status()
    assert budget(node, "restart/containerd.service")["refills_in_seconds"] > 0
    assert node.watchdog.cli("reserve", "--json", check=False).json()["history_seconds"] >= 33

    node.watchdog.stop()
    node.write(f"{STATE}/state.json", text.replace("RuntimeUnresponsive", "OfANewerRelease", 1))
    watch(node, "")
    assert [incident["id"] for incident in node.watchdog.incidents()] == ["2"]
    assert is_paused(node) and budget(node, "restart/containerd.service")["used"] == 1
    node.watchdog.cli("resume")
    assert node.ok(f"grep OfANewerRelease {STATE}/state.json")
