"""A kubelet that has failed, keeps exiting or has an expired certificate."""

import pytest
from faults import cluster
from faults.kubelet import damage_checkpoint
from harness import Node

QUICK = cluster.QUICK + "[Check kubelet]\nPeriodSec=2s\n"
CONFIG = "/etc/kubernetes/kubelet.yaml"


def override_unit(node: Node, lines: str) -> None:
    node.write("/run/systemd/system/kubelet.service.d/test.conf", f"[Service]\n{lines}\n")
    node.sh("systemctl daemon-reload")


def wait_for_restarts(node: Node, count: int) -> None:
    node.wait_until(lambda: int(node.unit_property("kubelet", "NRestarts")) >= count, what="the kubelet to loop")


@pytest.mark.both_profiles
@pytest.mark.takes(35)
def test_a_failed_kubelet_is_started_and_a_stopped_one_is_a_warning(k8s_node, pace):
    node = k8s_node
    node.pods("web")
    container = node.container_pid("web")
    override_unit(node, "Restart=no")
    node.sh("systemctl stop kubelet")
    assert node.watchdog.check().findings("KubeletDown", severity="warning")
    node.watchdog.start(pace.policy(QUICK))
    node.watchdog.wait_for_finding("KubeletDown", severity="warning")
    node.holds_for(pace(5, 45), lambda: node.main_pid("kubelet") == 0, "the kubelet staying stopped")

    node.watchdog.stop()
    node.sh("systemctl start kubelet")
    node.wait_until(lambda: cluster.kubelet_answers(node), what="the kubelet")
    node.signal(node.main_pid("kubelet"), "KILL")
    node.wait_until(lambda: node.unit_property("kubelet", "ActiveState") == "failed", what="the unit to fail")
    assert "KILL" in str(node.watchdog.check().findings("KubeletDown", severity="critical"))
    node.watchdog.start()
    node.watchdog.wait_for_incident("KubeletDown", "recovered")
    assert cluster.kubelet_answers(node) and node.alive(container)
    assert node.watchdog.actions() == ["restart"] and len(node.watchdog.incidents()) == 1


@pytest.mark.takes(60)
def test_a_kubelet_that_keeps_exiting_is_quoted_unless_it_is_joining_or_its_runtime_is_down(k8s_node, pace):
    node = k8s_node
    # As with kubeadm, the flags are in variables.
    node.write("/run/kubelet.env", 'FLAGS="--kubeconfig=/etc/kubernetes/kubelet.conf --max-open-files=1024"\n')
    override_unit(
        node,
        f"Environment=CONFIG=--config={CONFIG}\nEnvironmentFile=/run/kubelet.env\n"
        "ExecStart=\nExecStart=/opt/k8s/kubelet $CONFIG $FLAGS",
    )
    node.sh(f"mv {CONFIG} /run/; systemctl restart kubelet")
    wait_for_restarts(node, 3)
    assert node.watchdog.check().code == 0
    node.watchdog.start(pace.policy(QUICK, "[Rule RuntimeDown]\nMode=observe"))
    assert CONFIG in node.watchdog.wait_for_finding("KubeletCrashLooping", severity="warning")["cause"]
    node.sh(f"cp /run/kubelet.yaml {CONFIG}")
    cluster.wait_for_check(node, "kubelet", "healthy")
    assert node.watchdog.incidents() == []

    node.write("/run/systemd/system/containerd.service.d/once.conf", "[Service]\nRestart=no\n")
    node.sh("systemctl daemon-reload; systemctl stop docker.socket docker")
    node.signal(node.main_pid("containerd"), "KILL")
    node.sh("systemctl restart kubelet")
    assert "containerd" in node.watchdog.wait_for_finding("KubeletCrashLooping")["cause"]
    node.sh("systemctl start containerd")
    cluster.wait_for_check(node, "kubelet", "healthy")
    assert [incident["reason"] for incident in node.watchdog.incidents()] == ["RuntimeDown"]

    damage_checkpoint(node)
    wait_for_restarts(node, 3)
    assert "cpu_manager_state" in node.watchdog.check().findings("KubeletCrashLooping", severity="critical")[0]["cause"]
    assert "cpu_manager_state" in cluster.wait_for_condition(node, "KubeletUnhealthy", "True")["message"]
    assert node.watchdog.actions() == []


@pytest.mark.takes(20)
def test_a_certificate_is_a_warning_when_its_rotation_is_overdue_and_critical_when_it_has_expired(k8s_node):
    node = k8s_node
    settings = "database=index\nserial=serial\nunique_subject=no\npolicy=any"
    node.write("/run/ca/ca.conf", f"[ca]\ndefault_ca=lab\n[lab]\n{settings}\n[any]\ncommonName=supplied\n")
    node.write(
        "/etc/kubernetes/kubelet.conf",
        """
        current-context: lab
        contexts: [{name: lab, context: {cluster: lab, user: lab}}]
        clusters: [{name: lab, cluster: {server: "https://10.87.0.1:6443", certificate-authority: pki/ca.crt}}]
        users: [{name: lab, user: {client-certificate: /run/ca/client.crt, client-key: /run/ca/client.key}}]
        """,
    )

    def check_with_certificate(until):
        node.sh(
            f"""
            cd /run/ca; touch index
            openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout client.key -out request \\
                -subj /O=system:nodes/CN=system:node:lab-node
            openssl ca -batch -config ca.conf -rand_serial -outdir . -md sha256 -preserveDN -notext -in request \\
                -cert /etc/kubernetes/pki/ca.crt -keyfile /etc/kubernetes/pki/ca.key -out client.crt \\
                -startdate $(date -ud '-20 days' +%y%m%d%H%M%SZ) -enddate $(date -ud '{until}' +%y%m%d%H%M%SZ)
            """
        )
        accepted = node.ok("kubectl --kubeconfig /etc/kubernetes/kubelet.conf get node lab-node </dev/null")
        return accepted, [it["severity"] for it in node.watchdog.check().findings("KubeletCertificateExpired")]

    assert check_with_certificate("+10 days") == (True, [])
    assert check_with_certificate("+1 day") == (True, ["warning"])
    assert check_with_certificate("-1 hour") == (False, ["critical"])
