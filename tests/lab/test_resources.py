"""Shortages on a real node: each is named, and holds a restart only where a restart cannot help."""

import os

import pytest

from faults.resources import CONTAINERD, reserve_memory, set_cpu_quota, take_fds, take_pids
from harness import wait_until


def slowdown(node):
    """1 on real hardware, and more under emulation. It goes by CPU time, so the host's load does not count."""
    seconds = sum(map(float, node.sh("TIMEFORMAT='%U %S'; time ctr --version").stderr.split()))
    return min(max(int(seconds / 0.05), 1), 12)


def quick_policy(node):
    return f"""
    [Check list]
    PeriodSec=2s
    TimeoutSec={min(2 * slowdown(node), 5)}s
    [Check resources]
    PeriodSec=1s
    SurveySec=5s
"""


def keep_every_core_busy(node):
    node.spawn("neighbour", "exec stress-ng --cpu $(nproc) --timeout 3600", "MemoryMax=200M")


def wait_for_held_restart(node, because):
    def held():
        actions = [action for incident in node.watchdog.incidents(runtime="containerd") for action in incident["actions"]]
        return [action for action in actions if (action["action"], action["result"]) == ("restart", "held")]

    assert because in wait_until(held, 300, "a held restart")[0]["detail"]


def gone(node, reason, **fields):
    return lambda: node.watchdog.status() and not node.watchdog.findings(reason, **fields)


@pytest.mark.takes(90)
@pytest.mark.needs_controllers
def test_a_starved_containerd_is_left_alone_and_a_frozen_one_is_not(node, pace):
    node.docker_run("web")
    node.watchdog.start(pace.policy(quick_policy(node) + "[Rule DaemonStarved]\nClearSec=5s"))
    node.watchdog.wait_until_healthy()
    pid = node.main_pid("containerd")

    slow = slowdown(node)
    keep_every_core_busy(node)
    set_cpu_quota(node, 1000)
    # One call may fit into a millisecond, so there is a little more to do, as on any node in use.
    node.spawn("client", f"while ((SECONDS < 3600)); do timeout 10 ctr plugins ls >/dev/null & sleep {slow / 2}; done")
    wait_until(lambda: not node.ok("ctr version", timeout=3), what="containerd to miss a call")

    node.watchdog.wait_for_finding("DaemonStarved", runtime="containerd", severity="critical", pid=pid)
    wait_for_held_restart(node, because="containerd waits for CPU")
    wait_until(lambda: any(f"quota of {CONTAINERD}" in finding["cause"] and "neighbour.service" in finding["cause"]
                           for finding in node.watchdog.findings("DaemonStarved")), what="the limit and the consumer")
    wait_until(lambda: node.watchdog.check().findings("DaemonStarved", runtime="containerd"), what="`check` to agree")
    node.holds_for(pace(5, 150), lambda: node.main_pid("containerd") == pid, "no restart")

    set_cpu_quota(node, None)
    node.sh("systemctl stop client")
    node.watchdog.wait_for_incident("DaemonStarved", "cleared", runtime="containerd")
    wait_until(lambda: not node.watchdog.incidents(outcome="open", severity="critical"), what="all incidents to end")
    assert node.main_pid("containerd") == pid
    assert "restart" not in node.watchdog.actions()

    node.freeze("containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", runtime="containerd")
    assert node.main_pid("containerd") != pid
    assert node.alive(node.container_pid("web"))
    assert node.ok("systemctl is-active neighbour")


@pytest.mark.both_profiles
@pytest.mark.takes(45)
def test_a_full_disk_holds_the_restart(node, pace):
    root = "/var/lib/containerd"
    node.sh(
        f"""
        systemctl stop docker.socket docker containerd
        mount -t tmpfs -o size=16M,nr_inodes=500 small {root}
        systemctl start containerd
        """
    )

    def on_small_disk(command):
        node.sh(f"[[ $(findmnt -no SOURCE -T {root} | tail -1) == small ]]; cd {root}; {command}")

    node.watchdog.start(pace.policy(quick_policy(node)))
    node.watchdog.wait_until_healthy()
    on_small_disk("mkdir many; touch many/{1..500} || true; ! touch one-more")
    assert "inodes" in node.watchdog.wait_for_finding("DiskFull", path=root, severity="critical")["message"]
    on_small_disk("rm -r many; head -c $(($(df -B1 --output=avail . | tail -1) - 1000000)) /dev/zero >most")
    assert "disk space" in node.watchdog.wait_for_finding("DiskFull", path=root, severity="warning")["message"]

    on_small_disk("! head -c 17M /dev/zero >rest")
    wait_until(lambda: node.watchdog.check().findings("DiskFull", path=root, severity="critical", runtime="containerd"))
    assert node.watchdog.check().code == 1

    pid = node.freeze("containerd")
    wait_for_held_restart(node, because="DiskFull")
    node.holds_for(pace(5, 60), lambda: node.main_pid("containerd") == pid, "no restart")
    assert "restart" not in node.watchdog.actions()

    on_small_disk("rm most rest")
    wait_until(gone(node, "DiskFull", path=root), what="DiskFull to clear")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", runtime="containerd")


@pytest.mark.takes(45)
@pytest.mark.needs_controllers
def test_running_out_of_pids_and_of_fds(node, pace):
    node.sh("systemctl stop docker.socket docker")
    node.watchdog.start(pace.policy(quick_policy(node)))
    node.watchdog.wait_until_healthy()
    pid = node.main_pid("containerd")

    take_pids(node, "sleepers", limit=300, taken=280)
    assert CONTAINERD in node.watchdog.wait_for_finding("PidsLow", severity="warning", runtime="containerd")["message"]
    node.sh("systemctl stop sleepers")
    wait_until(gone(node, "PidsLow", runtime="containerd"), what="PidsLow to clear")

    node.watchdog.cli("pause")
    take_fds(node, "holder", pid, limit=64)
    node.watchdog.wait_for_finding("FdsLow", severity="critical", runtime="containerd", pid=pid)
    assert not node.ok("ctr version", timeout=2)
    node.watchdog.cli("resume")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", runtime="containerd")
    assert node.main_pid("containerd") != pid
    wait_until(gone(node, "FdsLow", runtime="containerd"), what="FdsLow to clear")


@pytest.mark.takes(10)
def test_running_out_of_inotify_instances(node):
    # The limit is for each user, and the host shares root's. So a user that owns nothing else runs out.
    user = 60000 + os.getpid() % 1000
    limit = int(node.sh("cat /proc/sys/fs/inotify/max_user_instances"))
    node.watchdog.set_policy("[Runtime containerd]\nEndpoint=unix:///run/containerd/containerd.sock")
    node.write("/run/hold.py", """
        import ctypes, resource, subprocess, sys
        resource.setrlimit(resource.RLIMIT_NOFILE, 2 * resource.getrlimit(resource.RLIMIT_NOFILE)[1:])
        for _ in range(int(sys.argv[1])):
            ctypes.CDLL(None).inotify_init1(0o2000000)
        subprocess.run(["runtime-watchdog", "check", "--json", "--only", "resources"])
        """)

    def findings_with(instances):
        report = node.sh(f"setpriv --reuid={user} python3 /run/hold.py {instances}").json()
        return [(one["severity"], one["cause"]) for one in report.get("findings", []) if one["reason"] == "InotifyLow"]

    assert findings_with(limit // 2) == []
    wait_until(lambda: findings_with(limit - 1) == [("warning", f"most are held by python3 ({limit - 1})")])
    wait_until(lambda: findings_with(limit + 1) == [("critical", f"most are held by python3 ({limit})")])


@pytest.mark.takes(60)
def test_a_small_reservation_is_exceeded_and_a_large_one_is_not(k8s_node, pace):
    node = k8s_node

    def pressure():
        conditions = node.api("/api/v1/nodes/lab-node")["status"]["conditions"]
        return [(one["status"], one["reason"]) for one in conditions if one["type"] == "ReservationPressure"]

    reserve_memory(node, "10Mi")
    assert node.watchdog.cli("reserve", "--json").json()["used"]["kube"]["memory_bytes"] > 10 * 2**20
    node.watchdog.start(pace.policy("[Check resources]\nPeriodSec=1s\n[Rule ReservationExceeded]\nForSec=5s"))
    if pace.long:
        node.holds_for(14 * 60, lambda: not node.watchdog.findings("ReservationExceeded"), "no finding yet", interval=20)

    finding = node.watchdog.wait_for_finding("ReservationExceeded", 240, severity="warning")
    assert "kubeReserved sets aside 10" in finding["message"]
    node.holds_for(5, lambda: ("True", "ReservationExceeded") not in pressure(), "a warning to set no condition")

    reserve_memory(node, "1Gi")
    wait_until(gone(node, "ReservationExceeded"), what="the finding to clear")
    assert "restart" not in node.watchdog.actions()
