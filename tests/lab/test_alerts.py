"""[Alert] sections and `alert-test`, against a local web server and Debian's Alertmanager."""

import json
import shlex

import pytest
from faults.service import gaps, kill_watchdog
from harness import REPOSITORY, Node
from harness.watchdog import Json

EXAMPLES = "/usr/share/runtime-watchdog/alerts"
TOKEN = "s3cr3t"
QUICK = "[Check list]\nPeriodSec=2s\nTimeoutSec=2s\n"
NO_RESTART = "[Rule RuntimeUnresponsive]\nBudget=0/1h\n"
WEBHOOK = f"[Alert hook]\nCommand={EXAMPLES}/webhook http://127.0.0.1:8080/hook\n"

RECEIVER = """
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/hook" and self.headers["Content-Type"] == "application/json":
            with open("/root/received", "ab") as log:
                log.write(body)
        self.send_response({"/hook": 204, "/moved": 302}.get(self.path, 500))
        self.end_headers()
HTTPServer(("127.0.0.1", 8080), Handler).serve_forever()
"""

# Notes where it runs, and keeps its input.
WITNESS = """
#!/bin/sh
grep -E '^NoNewPrivs' /proc/self/status >/root/sandbox
cat /proc/self/cgroup >>/root/sandbox
cat >>/root/witnessed
"""


def messages(node: Node, path: str = "/root/received") -> list[Json]:
    return [json.loads(line) for line in node.sh(f"cat {path}", check=False).splitlines()]


def events(node: Node, path: str = "/root/received") -> list[str]:
    return [message["event"] for message in messages(node, path)]


def start_receiver(node: Node) -> None:
    node.write("/root/receiver.py", RECEIVER)
    node.spawn("lab-receiver", "exec python3 /root/receiver.py")
    node.wait_until(lambda: node.ok("curl -s http://127.0.0.1:8080/"), what="the receiver")


def install_examples(node: Node) -> None:
    node.sh("mkdir -p /usr/share/runtime-watchdog")
    node.put(REPOSITORY / "config/alerts", EXAMPLES)


def reboot(node: Node) -> None:
    boot_id = "cat /proc/sys/kernel/random/boot_id"
    before = node.sh(boot_id)
    node.sh("systemctl enable runtime-watchdog; systemctl reboot", check=False)
    node.wait_until(lambda: node.sh(f"systemctl -q is-active docker; {boot_id}", check=False) not in ("", before), 300)


@pytest.mark.takes(70)
@pytest.mark.both_profiles
def test_an_escalation_arrives_although_the_receiver_is_down_and_we_are_restarted(node, pace):
    install_examples(node)
    node.watchdog.start(pace.policy(QUICK, always=NO_RESTART + WEBHOOK))
    node.watchdog.wait_until_healthy()
    node.freeze("containerd")
    incident = node.watchdog.wait_for_incident("RuntimeUnresponsive", "escalated", timeout=240)
    failure = node.wait_until(lambda: gaps(node).get("alert-failing"), what="the failure in status")
    assert "the alert hook fails" in failure and "it exited with 7" in failure
    assert "the alert hook fails" in node.watchdog.cli("status", check=False)

    kill_watchdog(node)
    node.wait_until(lambda: "alert-failing" in gaps(node), what="a retry by the new process")
    start_receiver(node)
    (message,) = node.wait_until(lambda: messages(node), what="the escalation")
    assert (message["event"], message["node"], message["mode"]) == ("escalated", node.hostname, "repair")
    assert message["test"] is False
    for field in ("id", "reason", "runtime", "opened", "escalated", "escalation_cause"):
        assert message["incident"][field] == incident[field]
    node.wait_until(lambda: "alert-failing" not in gaps(node), what="the failure to leave status")

    # The end waits through a reboot, which also stops the receiver.
    node.sh("systemctl stop lab-receiver")
    node.thaw("containerd")
    node.wait_until(lambda: "alert-failing" in gaps(node), what="the end to wait")
    reboot(node)
    start_receiver(node)
    node.wait_until(lambda: len(events(node)) > 1, what="the end")
    assert events(node) == ["escalated", "ended"]
    assert messages(node)[1]["incident"]["id"] == incident["id"] and messages(node)[1]["incident"]["proof"]

    def results():
        return [alert["result"] for alert in node.watchdog.incidents(id=incident["id"])[0]["alerts"]]

    node.wait_until(lambda: results() == ["sent", "sent"], what="the record of both")


@pytest.mark.takes(50)
def test_a_command_runs_outside_the_sandbox_and_a_hung_one_holds_nothing_up(node, pace):
    node.write("/root/witness", WITNESS, mode=0o755)
    policy = """
        [Alert hung]
        Command=sleep 3000
        On=opened
        TimeoutSec=10min
        [Alert late]
        Command=sh -c 'echo $$ >>/root/late; trap "" TERM; exec sleep 3001'
        On=opened
        TimeoutSec=5s
        [Alert witness]
        Command=/root/witness
        On=opened ended
        """
    node.watchdog.start(pace.policy(QUICK, always=policy))
    node.watchdog.wait_until_healthy()
    node.freeze("containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", timeout=240)
    node.wait_until(lambda: events(node, "/root/witnessed") == ["opened", "ended"], what="both events")
    assert node.ok("pgrep -fx '.*/sleep 3000'")
    sandbox = node.sh("cat /root/sandbox")
    assert "NoNewPrivs:\t0" in sandbox and "/run-" in sandbox and "runtime-watchdog.service" not in sandbox

    node.wait_until(lambda: "did not finish in time" in gaps(node).get("alert-failing", ""), what="the deadline")
    first = int(node.wait_until(lambda: node.sh("head -1 /root/late", check=False), what="its pid"))
    node.wait_until(lambda: not node.alive(first), what="the late command to be killed")

    # With the system bus frozen there can be no transient unit, and the alert still has to go out.
    bus = node.main_pid("dbus")
    containerd = node.main_pid("containerd")
    node.freeze(bus)
    node.freeze(containerd)
    node.wait_until(lambda: len(events(node, "/root/witnessed")) > 2, 240, "an alert without the bus")
    node.thaw(bus)


@pytest.mark.takes(40)
def test_alert_test_shows_each_result_and_text_from_a_container_stays_json(node):
    install_examples(node)
    start_receiver(node)
    assert node.watchdog.cli("alert-test", check=False).code == 1
    node.watchdog.set_policy(
        f"""{WEBHOOK}
[Alert broken]
Command={EXAMPLES}/webhook http://127.0.0.1:8080/broken
[Alert moved]
Command={EXAMPLES}/webhook http://127.0.0.1:8080/moved
[Alert missing]
Command=/usr/local/bin/page-oncall
[Alert chatty]
Command=sh -c 'echo "cannot post to $0" >&2; exit 3' https://hooks.invalid/{TOKEN}
"""
    )
    output = node.watchdog.cli("alert-test", "--json", check=False)
    errors = {result["name"]: result.get("error") for result in output.json()["alerts"]}
    assert output.code == 1 and errors["hook"] is None
    assert "answered 500" in errors["broken"] and "answered 302" in errors["moved"]
    assert "page-oncall is missing" in errors["missing"]
    assert errors["chatty"] == "it exited with 3; it printed: cannot post to [withheld]"
    (message,) = messages(node)
    assert message["test"] is True and message["event"] == "escalated" and message["node"] == node.hostname

    assert node.watchdog.cli("alert-test", "hook") == "hook: delivered"
    misspelt = node.watchdog.cli("alert-test", "hooks", check=False)
    assert misspelt.code == 64 and "did you mean hook" in misspelt.stderr
    assert node.sh("setpriv --reuid=nobody runtime-watchdog alert-test", check=False).code == 77
    assert len(messages(node)) == 2

    # The bus answers, but systemd has no room for a transient unit.
    node.sh("mount -t tmpfs -o size=4k,nr_inodes=1 full /run/systemd/transient")
    assert not node.ok("systemd-run --wait true")
    assert node.watchdog.cli("alert-test", "hook") == "hook: delivered"
    node.sh("umount /run/systemd/transient")

    text = "$(touch /root/ran) `touch /root/ran` \" ' %n $HOME"
    labels = ["--label=io.kubernetes.pod.namespace=default", f"--label=io.kubernetes.pod.name={text}"]
    node.docker_run("web", options=shlex.join(labels))
    failing = "[Exec web]\nContainer=web\nCommand=false\nFailureThreshold=1\n[Rule ExecFailed]\nActions=reboot-required\n"
    node.watchdog.start(f"{WEBHOOK}On=opened\n{failing}")
    (message,) = node.wait_until(lambda: messages(node)[3:], 240, "the alert about the container")
    assert message["incident"]["pod"] == f"default/{text}"
    assert not node.ok("test -e /root/ran")


@pytest.mark.takes(15)
@pytest.mark.both_profiles
def test_a_command_that_is_killed_or_fails_while_the_bus_goes_down_has_not_delivered(node):
    """Both happen in a shutdown, and systemd-run exits with 0 after either."""
    node.write("/root/killed", "#!/bin/sh\nkill $$\n", mode=0o755)
    node.write("/root/no-bus", "#!/bin/sh\nsleep 2\nsystemctl stop dbus.socket dbus.service\nexit 7\n", mode=0o755)
    node.watchdog.set_policy("[Alert killed]\nCommand=/root/killed\n[Alert no-bus]\nCommand=/root/no-bus\n")
    errors = [
        node.watchdog.cli("alert-test", name, "--json", check=False).json()["alerts"][0].get("error", "delivered")
        for name in ("killed", "no-bus")
    ]
    assert [error.partition(";")[0] for error in errors] == ["it failed or was killed"] * 2


@pytest.mark.takes(70)
def test_alertmanager_fires_stays_so_and_resolves(node, pace):
    node.write("/root/alertmanager.yml", "global: {resolve_timeout: 3s}\nroute: {receiver: a}\nreceivers: [{name: a}]\n")
    install_examples(node)

    def start_alertmanager():
        node.spawn(
            "lab-alertmanager",
            "exec prometheus-alertmanager --config.file=/root/alertmanager.yml --storage.path=/root/alerts"
            " --web.listen-address=127.0.0.1:9093 --cluster.listen-address=",
        )
        node.wait_until(lambda: node.ok("curl -f http://127.0.0.1:9093/-/ready"), what="Alertmanager")

    def firing(test=None):
        alerts = node.sh("curl -fsS http://127.0.0.1:9093/api/v2/alerts").json()
        return [alert for alert in alerts if alert["labels"].get("test") == test]

    def policy(mode, more=""):
        section = f"[Alert am]\nCommand={EXAMPLES}/alertmanager --label team=nodes http://127.0.0.1:9093\n"
        return pace.policy(QUICK, always=f"[Watchdog]\nMode={mode}\n{NO_RESTART}{section}{more}")

    def reload(text):
        node.watchdog.set_policy(text)
        node.sh("systemctl reload runtime-watchdog")

    start_alertmanager()
    node.watchdog.start(policy("observe", "On=opened ended\n"))
    node.watchdog.cli("alert-test")
    assert len(firing(test="true")) == 1 and not firing()

    node.watchdog.wait_until_healthy()
    node.freeze("containerd")
    (alert,) = node.wait_until(firing, 240, "the alert")
    assert alert["labels"] == {
        "alertname": "RuntimeWatchdogIncident", "node": node.hostname, "incident": "1", "team": "nodes",
        "reason": "RuntimeUnresponsive", "severity": "critical", "mode": "observe",
    }
    assert alert["annotations"]["summary"].startswith("RuntimeUnresponsive on lab-node: ")
    node.holds_for(7, firing, "the alert, past Alertmanager's resolve_timeout,")

    node.sh("systemctl stop lab-alertmanager")
    start_alertmanager()
    assert not firing()
    reload(policy("observe", "On=opened ended\nRepeatSec=2s\n"))
    node.wait_until(firing, what="the repeat")

    # The end has other labels than the alert that it must resolve.
    reload(policy("repair", "On=opened ended\n"))
    assert [alert["labels"]["mode"] for alert in firing()] == ["observe"]
    node.thaw("containerd")
    node.wait_until(lambda: not firing(), what="the alert to resolve")
    assert "alert-failing" not in gaps(node)
