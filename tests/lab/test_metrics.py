"""The metrics, as Debian's Prometheus sees them."""

import json
import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MONITORING = ROOT / "config/monitoring"
LISTEN = "[Metrics]\nListen=127.0.0.1:9781\n"
QUICK = "[Check list]\nPeriodSec=2s\nTimeoutSec=3s\n[Metrics]\nPeriodSec=1s\n"
FAILING_ALERT = "[Alert pager]\nCommand=false\n"
SCRAPE = "curl -fsS -m 30 http://127.0.0.1:9781/metrics"
TEXTFILE = "/var/lib/prometheus/node-exporter/runtime-watchdog.prom"
PROMETHEUS = """
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [/root/monitoring/alerts.yaml]
scrape_configs:
  - job_name: runtime-watchdog
    static_configs: [{targets: ["127.0.0.1:9781"]}]
"""

# Holds 300 silent connections open, and meanwhile sends 3000 requests whose answers it never reads.
RUDE_CLIENTS = """
import socket, time
def connect():
    client = socket.socket()
    client.settimeout(0.2)
    client.connect_ex(("127.0.0.1", 9781))
    return client
silent = [connect() for _ in range(300)]
open("/run/rude-clients", "w").close()
for _ in range(3000):
    try:
        connect().send(b"GET /metrics HTTP/1.1\\r\\n\\r\\n")
    except OSError:
        pass
    time.sleep(0.005)
time.sleep(600)
"""


def query(node, expression):
    output = node.sh(
        f"curl -sS http://127.0.0.1:9090/api/v1/query --data-urlencode {shlex.quote('query=' + expression)}", check=False
    )
    if not output.startswith("{"):
        return []
    reply = output.json()
    assert reply["status"] == "success", f"{expression}: {reply}"
    return reply["data"]["result"]


def alerts(node, state):
    return {series["metric"]["alertname"] for series in query(node, f'ALERTS{{alertstate=~"{state}"}}')}


def dashboard_queries():
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel.get("targets", []):
            expression = target["expr"].replace("$instance", ".+")
            yield expression.replace("$__rate_interval", "10m").replace("$__range", "1h")


def sample(text, name):
    return float(re.search(rf"^runtime_watchdog_{re.escape(name)} (\S+)$", text, re.MULTILINE)[1])


@pytest.mark.takes(90)
def test_a_fault_fires_its_alert_and_fills_the_dashboard(k8s_node, pace):
    node = k8s_node
    node.put(MONITORING, "/root/monitoring")
    node.sh("cd /root/monitoring && promtool check rules alerts.yaml && promtool test rules alerts.test.yaml")

    node.sh("echo 'kubeReserved: {cpu: 500m, memory: 1Gi}' >>/etc/kubernetes/kubelet.yaml; systemctl restart kubelet")
    node.pods("web")
    node.watchdog.start(pace.policy(QUICK, always=LISTEN + FAILING_ALERT + "[Rule RuntimeUnresponsive]\nBudget=1/1h\n"))
    node.write("/root/prometheus.yaml", PROMETHEUS)
    node.spawn(
        "lab-prometheus",
        "prometheus --config.file=/root/prometheus.yaml --storage.tsdb.path=/root/tsdb"
        " --web.listen-address=127.0.0.1:9090",
    )
    node.watchdog.wait_until_healthy()
    node.wait_until(lambda: query(node, 'runtime_watchdog_verdict{verdict="healthy"} == 1'), what="a healthy scrape")
    assert "RuntimeWatchdogBudgetSpent" not in alerts(node, "firing")

    node.freeze("containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")
    node.wait_until(lambda: "RuntimeWatchdogBudgetSpent" in alerts(node, "firing"), what="the budget's alert")
    restarts = 'runtime_watchdog_actions_total{action="restart", result="done"} > 0'
    node.wait_until(lambda: query(node, restarts), what="a scrape that has the restart")

    container = node.container_id("web")
    escalated = 'ALERTS{alertname="RuntimeWatchdogEscalated", alertstate="firing", reason="RuntimeUnresponsive"}'
    assert not query(node, escalated)
    node.freeze("containerd")
    node.wait_until(lambda: query(node, escalated), what="the escalation's alert")
    node.wait_until(lambda: "RuntimeWatchdogAlertFailing" in alerts(node, "pending|firing"), what="the failing alert")
    assert "RuntimeWatchdogPolicyRefused" not in alerts(node, "pending|firing")
    node.watchdog.set_policy("[Watchdog]\nMode=wrong\n")
    assert not node.ok("systemctl reload runtime-watchdog")
    node.wait_until(lambda: "RuntimeWatchdogPolicyRefused" in alerts(node, "pending|firing"), what="the refused policy")
    for expression in dashboard_queries():
        node.wait_until(lambda: query(node, expression), what=f"data for {expression}")

    # What only a Kubernetes node can add to a bundle is checked here, to save booting one for it.
    node.thaw("containerd")
    node.sh("runtime-watchdog bundle -o - | tar -xz -C /root --strip-components=1")
    assert f"kubelet {node.sh('kubelet --version')}" in node.sh("cat /root/versions.txt")
    assert re.search(r"^[0-9a-f]{64} ready \S+ sandbox default/web uid ", node.sh("cat /root/runtimes.txt"), re.MULTILINE)

    text = node.sh(SCRAPE)
    node.sh("promtool check metrics", stdin=text + "\n")
    assert sample(text, f'build_info{{version="{node.watchdog.cli("--version").split()[1]}"}}') == 1
    assert sample(text, 'gaps{kind="state-lost"}') == 0
    assert container[:12] not in text and "default/web" not in text

    node.watchdog.stop()
    silent = pace("pending|firing", "firing")
    node.wait_until(lambda: "RuntimeWatchdogSilent" in alerts(node, silent), timeout=400, what="the alert on silence")


@pytest.mark.takes(60)
def test_rude_clients_and_reloads_disturb_neither_checks_nor_exporters(node, pace):
    node.sh(f"mkdir -p {Path(TEXTFILE).parent}")
    node.watchdog.start(pace.policy(QUICK))
    node.watchdog.wait_until_healthy()
    assert not node.ok(SCRAPE), "the listener is off by default"

    node.watchdog.set_policy(pace.policy(QUICK, always=f"{LISTEN}Textfile={TEXTFILE}\n"))
    node.sh("systemctl reload runtime-watchdog")
    node.wait_until(lambda: node.ok(SCRAPE) and node.ok(f"test -s {TEXTFILE}"), what="both exporters")
    node.sh(f"promtool check metrics <{TEXTFILE}; test $(stat -c %a {TEXTFILE}) = 644")
    text = node.sh(SCRAPE)
    assert sample(text, "memory_bytes") > 0 and sample(text, "processes") >= 2

    service = node.watchdog.pid()
    node.write("/root/rude.py", RUDE_CLIENTS)
    node.spawn("lab-rude", "python3 /root/rude.py", "MemoryMax=64M")
    node.wait_until(lambda: node.ok("test -e /run/rude-clients"), what="the silent connections")
    node.freeze("containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered")
    restarted = re.compile('actions_total{action="restart",result="done"} [1-9]')
    node.wait_until(lambda: restarted.search(node.sh(SCRAPE, check=False)), what="a scrape among the rude clients")
    assert node.watchdog.pid() == service

    node.watchdog.set_policy(pace.policy(QUICK))
    node.sh("systemctl reload runtime-watchdog")
    node.wait_until(lambda: not node.ok(SCRAPE) and not node.ok(f"test -e {TEXTFILE}"), what="both exporters to close")
