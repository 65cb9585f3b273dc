"""A finding names its cause: the holder of a lock, the file that fills a disk, or a daemon's last words."""

import pytest
from faults.daemons import DATABASE, damage_database
from faults.mounts import hold, mount_fuse, pod_folder, start_pod
from faults.resources import take_fds
from faults.starts import hold_xtables_lock
from faults.tasks import QUICK_SWEEP, create_pod, hang_runc, phase, wrap_runc
from harness import Node, wait_until
from harness.watchdog import Json

BUNDLES = "/run/containerd/io.containerd.runtime.v2.task"
QUICK_RESOURCES = "[Check resources]\nPeriodSec=1s\n"


def wait_for_cause(node: Node, reason: str, *words: str, once: bool = False) -> Json:
    """The finding whose cause has all of these words: of the service, or with `once` of `check`."""
    seen: list[Json] = []

    def found() -> list[Json]:
        seen[:] = (node.watchdog.check() if once else node.watchdog).findings(reason)
        return [one for one in seen if all(word in one.get("cause", "") for word in words)]

    try:
        return wait_until(found, 120 if once else 400, f"{reason} to name {words}")[0]
    finally:
        print(reason, [one.get("cause") for one in seen])


def wait_for_held_kill(node: Node, reason: str) -> None:
    def held() -> list[Json]:
        actions = [action for incident in node.watchdog.incidents(reason) for action in incident.get("actions", [])]
        return [action for action in actions if (action["action"], action["result"]) == ("kill", "held")]

    assert "would also wait for the lock" in wait_until(held, 400, "a held kill")[0]["detail"]


@pytest.mark.both_profiles
@pytest.mark.takes(35)
def test_a_daemon_that_cannot_start_says_why(node, pace):
    node.sh("systemctl stop docker.socket docker")
    node.write("/etc/systemd/system/containerd.service.d/zz.conf",
               "[Unit]\nStartLimitIntervalSec=0\n[Service]\nRestartSec=1\nTimeoutStartSec=infinity")
    node.sh("systemctl daemon-reload")
    node.watchdog.start(pace.policy("[Watchdog]\nStartAllowanceSec=10s\n[Check list]\nPeriodSec=1s"))
    node.watchdog.wait_until_healthy()

    # bolt polls for the lock of its database.
    node.sh("systemctl stop containerd")
    backup = hold(node, "backup", f"import fcntl; fcntl.flock(os.open('{DATABASE}', os.O_RDONLY), fcntl.LOCK_SH)")
    node.sh("systemctl start --no-block containerd")
    wait_for_cause(node, "RuntimeDown", DATABASE, f"pid {backup} (python3) of backup.service")
    assert not node.ok("ctr version", timeout=2)
    node.sh("systemctl stop backup")
    node.watchdog.wait_until_healthy()

    # This line is filed under the unit and is not the daemon's, like a container's with Docker's journald log driver.
    node.write("/etc/systemd/system/containerd.service.d/other.conf", """
        [Service]
        ExecStopPost=/usr/bin/python3 -c "import syslog, time; syslog.syslog('panic: of another'); time.sleep(0.3)"
        """)
    node.sh("systemctl daemon-reload")
    node.sh("systemctl stop containerd")
    damage_database(node)
    assert not node.ok("systemctl start containerd")
    wait_for_cause(node, "RuntimeCrashLooping", "its last words: panic: ", "bbolt")
    wait_for_cause(node, "RuntimeCrashLooping", "its last words: panic: ", "bbolt", once=True)
    assert node.ok("journalctl _SYSTEMD_UNIT=containerd.service | grep 'panic: of another'")

    node.sh("echo 'not toml' >>/etc/containerd/config.toml")
    wait_for_cause(node, "RuntimeCrashLooping", "its last words: containerd: ", "config.toml")
    assert "restart" not in node.watchdog.actions()


@pytest.mark.both_profiles
@pytest.mark.takes(20)
def test_a_runc_that_waits_for_a_lock_is_named_beside_a_dead_bundle_and_not_killed(node, pace):
    wrap_runc(node)
    waiting, covered, _, _ = (node.docker_run(name) for name in ("waiting", "covered", "third", "fourth"))
    fuse = mount_fuse(node, "dead", f"{BUNDLES}/moby/{covered}")
    node.freeze(fuse)
    assert node.sh(f"cat {BUNDLES}/moby/{covered}/address", timeout=1, check=False).code in (124, 137)

    # The flock command has gone, and its shell's successor keeps the lock.
    holder = node.spawn("agent", "exec 9>/run/agent.lock; flock 9; exec sleep 3600")
    wait_until(lambda: not node.ok("flock -n /run/agent.lock true"), what="the lock to be taken")
    runc = hang_runc(node, waiting, wait="flock /run/agent.lock true")
    node.watchdog.start(pace.policy(QUICK_SWEEP + "[Rule OciRuntimeHung]\nAfterSec=5s"))
    words = "waits for the lock on /run/agent.lock", f"pid {holder} (sleep) of agent.service (inherited"
    assert wait_for_cause(node, "OciRuntimeHung", *words)["pid"] == runc
    wait_for_cause(node, "OciRuntimeHung", *words, once=True)
    wait_for_held_kill(node, "OciRuntimeHung")
    assert node.alive(runc) and node.alive(holder)

    node.sh("systemctl stop agent")
    wait_until(lambda: not node.watchdog.findings("OciRuntimeHung"), what="runc to go on")
    assert "kill" not in node.watchdog.actions()
    node.thaw(fuse)


@pytest.mark.takes(50)
def test_the_pod_behind_a_full_disk_or_a_lock_is_named(k8s_node, pace):
    node = k8s_node
    node.sh(
        """
        systemctl stop kubelet
        mkdir -p /var/log/pods
        mount -t tmpfs -o size=8m,nr_inodes=400 small /var/log/pods
        systemctl start kubelet
        """
    )
    start_pod(node, "web", "hostPath: {path: /srv}", "mountPath: /data")
    node.watchdog.start(pace.policy(QUICK_SWEEP + QUICK_RESOURCES + "[Rule CniHung]\nAfterSec=3s\nKillAfterSec=6s"))
    node.watchdog.wait_until_healthy()
    logs = f"/var/log/pods/default_web_{pod_folder(node, 'web').rpartition('/')[2]}/app"

    def on_small_disk(command: str) -> None:
        node.sh(f"[[ $(findmnt -no SOURCE -T {logs} | tail -1) == small ]]; cd {logs}; {command}")

    on_small_disk("head -c 6M /dev/zero >old; head -c 1500K /dev/zero >new")
    wait_for_cause(node, "DiskFull", f"the largest file is {logs}/old of pod default/web")
    on_small_disk("! head -c 1M /dev/zero >>new")
    wait_for_cause(node, "DiskFull", f"the fastest-growing file is {logs}/new of pod default/web")
    reader = hold(node, "shipper", f"log = open('{logs}/old')")
    on_small_disk("rm old")
    wait_for_cause(node, "DiskFull", f"old (deleted), still open in pid {reader}", "of shipper.service", once=True)
    node.sh("systemctl stop shipper")
    on_small_disk("rm new; mkdir many; touch many/{1..400} || true; ! touch one-more")
    wait_for_cause(node, "DiskFull", f"the folder with most entries is {logs}/many of pod default/web")
    on_small_disk("rm -r many")

    # The plugin's child polls, as `iptables -w` does, for a lock that a pod holds.
    node.sh("mkdir /usr/lib/cni/real; cp /usr/lib/cni/bridge /usr/lib/cni/real/")
    node.write("/usr/lib/cni/bridge", """
        #!/bin/bash
        (exec 8</srv/net.lock; until flock -n 8; do sleep 1; done)
        until flock -n /run/xtables.lock true; do sleep 1; done
        exec /usr/lib/cni/real/bridge
        """, mode=0o755)
    container = node.container_id("web")
    node.sh("cp -L /usr/bin/flock $(ldd /usr/bin/flock | grep -o '/[^ ]*') /srv")  # The image has no flock.
    node.spawn("exec", f"exec ctr -n k8s.io tasks exec --exec-id lock {container} sh -c "
                       "'exec 9>/data/net.lock; /data/ld-* --library-path /data /data/flock 9; exec sleep 3600'")
    wait_until(lambda: node.ok("test -e /srv/net.lock && ! flock -n /srv/net.lock true"), what="the lock")
    create_pod(node, "new")
    wait_for_cause(node, "CniHung", "seems to wait for the lock on /srv/net.lock", "(sleep) of pod default/web")
    if not pace.long:  # By default containerd ends the plugin before a kill is due.
        wait_for_held_kill(node, "CniHung")
    assert phase(node, "new") == "Pending"
    node.sh("ctr -n k8s.io tasks kill -s KILL --exec-id lock " + container)
    wait_until(lambda: phase(node, "new") == "Running", what="the pod to start")
    assert "kill" not in node.watchdog.actions()

    # The plugin's second loop opens the file anew for each try, as a loop around iptables does.
    node.watchdog.stop()
    hold_xtables_lock(node, "firewall")
    create_pod(node, "later")
    wait_for_cause(node, "CniHung", "for the lock on /run/xtables.lock", "(sleep) of firewall.service", once=True)


@pytest.mark.takes(20)
@pytest.mark.needs_controllers
def test_the_users_of_pids_of_a_writable_layer_and_of_fds_are_named(node):
    node.write("/etc/systemd/system/containerd.service.d/zz.conf", "[Service]\nSlice=shared.slice")
    node.sh("systemctl daemon-reload; systemctl set-property --runtime shared.slice TasksMax=400; systemctl restart containerd")
    zombies = "for _ in range(360):\n    os.fork() or os._exit(0)"
    hold(node, "leaky", zombies, "Slice=shared.slice")
    wait_for_cause(node, "PidsLow", "most are held by python3 of leaky.service (361)", once=True)
    node.sh("systemctl stop leaky")

    node.sh(
        """
        systemctl stop docker.socket docker
        mount -t tmpfs -o size=32m small /var/lib/docker
        systemctl start docker
        lab-images
        """
    )
    node.docker_run("db")
    node.sh("[[ $(findmnt -no SOURCE -T /var/lib/docker | tail -1) == small ]]")
    assert not node.ok("docker exec db sh -c 'head -c 40000000 /dev/zero >/tmp/table'")
    wait_for_cause(node, "DiskFull", "/tmp/table of container db", once=True)
    node.sh("rm /var/lib/docker/*/*/diff/tmp/table; systemctl stop docker.socket docker")

    take_fds(node, "client", node.main_pid("containerd"), limit=100)
    wait_for_cause(node, "FdsLow", "most are held by python3 of client.service", once=True)
