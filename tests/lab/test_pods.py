"""Pods that do not go away, and the credentials that they are watched with."""

import pytest
from faults import cluster
from harness.node import PODS

SOON = cluster.QUICK + "[Rule PodStuckTerminating]\nAfterSec=5s\n"
STUCK = "PodStuckTerminating"


def wait_for_check_to_find(node, **fields):
    return node.wait_until(lambda: node.watchdog.check().findings(STUCK, **fields), what=f"check to find {fields}")[0]


@pytest.mark.takes(70)
def test_a_finalizer_is_explained_and_a_long_grace_period_and_a_drain_raise_nothing(k8s_node, pace):
    node = k8s_node
    node.pods("one", "two", "three")
    cluster.start_pod(node, "held", finalizers=["lab.invalid/backup"])
    slow = cluster.start_pod(node, "slow", "trap '' TERM; sleep 3600", grace=3600)
    node.watchdog.start(pace.policy(cluster.QUICK))
    cluster.wait_for_check(node, "pods", "healthy")

    node.sh("kubectl drain lab-node --disable-eviction --force --timeout=3s", check=False)
    node.wait_until(lambda: not any(map(node.pod, ["one", "two", "three"])), what="the drained pods to go")
    assert "deletionTimestamp" in node.pod("slow")["metadata"]

    finding = node.watchdog.wait_for_finding(STUCK, pod="default/held", severity="warning")
    assert "lab.invalid/backup" in finding["message"]
    report = node.watchdog.check("--only", "pods")
    assert report.code == 0
    assert [(found["pod"], found["severity"]) for found in report.findings()] == [("default/held", "warning")]
    node.wait_until(lambda: cluster.events(node, STUCK, "Pod"), what="an event on the pod")
    assert "held by the finalizer lab.invalid/backup" in node.sh("kubectl describe pod held")

    node.holds_for(pace(3, 45), lambda: len(node.watchdog.findings(STUCK)) == 1, "the one finding")
    assert node.pod("held")["metadata"]["finalizers"] == ["lab.invalid/backup"]
    assert node.alive(node.container_pid(slow["metadata"]["name"]))
    assert node.watchdog.incidents(STUCK) == []
    assert node.watchdog.actions() == []
    assert cluster.conditions(node)["PodsStuckTerminating"]["status"] == "False"

    cluster.patch(node, f"{PODS}/held", {"metadata": {"finalizers": None}})
    node.wait_until(lambda: not node.watchdog.findings(STUCK), what="the warning to end")


@pytest.mark.takes(50)
def test_a_pod_with_no_trace_and_no_cause_says_what_was_ruled_out_and_escalates(k8s_node, pace):
    node = k8s_node
    cluster.refuse_the_kubelets_deletes(node, "web")
    uid = cluster.start_pod(node, "web")["metadata"]["uid"]
    node.watchdog.start(pace.policy(SOON + "UnexplainedAfterSec=10s"))
    node.delete_pod("web")
    node.wait_until(lambda: "down.lab.invalid" in node.journal("kubelet"), what="the kubelet to be refused")
    node.wait_until(lambda: not node.sh("ctr -n k8s.io tasks ls -q"), what="the pod's tasks to go")

    node.watchdog.wait_for_incident(STUCK, "escalated", pace(180, 400), pod="default/web")
    finding = wait_for_check_to_find(node, pod="default/web", severity="critical")
    for suspect in ["ruled out", "shim", "runc", "ghost", "CNI", "busy volume", "state D", "kubelet", "finalizer"]:
        assert suspect in finding["cause"]
    assert uid in finding["remedy"]
    assert cluster.wait_for_condition(node, "PodsStuckTerminating", "True")["reason"] == STUCK
    node.wait_until(lambda: cluster.events(node, "IncidentEscalated", "Pod"), what="the escalation's event")
    assert node.pod("web") is not None
    assert node.watchdog.actions() == []

    node.sh(f"lab-api '{PODS}/web?gracePeriodSeconds=0' -X DELETE")
    cluster.wait_for_condition(node, "PodsStuckTerminating", "False")


@pytest.mark.takes(70)
def test_a_process_in_state_d_and_a_busy_volume_are_named_as_causes(k8s_node, pace):
    node = k8s_node
    server = cluster.mount_swallowing_fuse(node)
    cluster.start_pod(node, "reader", "exec cat /data/never", volume={"hostPath": {"path": "/srv/swallow"}})
    uid = cluster.start_pod(node, "cache", volume={"emptyDir": {"medium": "Memory"}})["metadata"]["uid"]
    volume = f"/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~empty-dir/data"
    holder = node.spawn("holder", f"cd {volume}; exec sleep 600")
    reader = node.container_pid("reader")
    node.watchdog.start(pace.policy(SOON + "[Check mounts]\nPeriodSec=3s"))
    node.delete_pod("reader")
    node.delete_pod("cache")
    try:
        node.wait_until(lambda: node.state(reader) == "D", what="the reader to ignore SIGKILL")
        assert "state D" in wait_for_check_to_find(node, pod="default/reader", pid=reader)["cause"]
        wait_for_check_to_find(node, pod="default/cache", pid=holder, path=volume)
        node.wait_until(
            lambda: any(f"pid {holder}" in event["message"] for event in cluster.events(node, STUCK, "Pod")),
            what="the cause to reach the pod's events",
        )

        node.watchdog.stop()
        node.write("/run/off.conf", "[Kubernetes]\nAccess=off\n")
        findings = node.watchdog.check("--policy", "/run/off.conf", "--only", "pods").findings(STUCK)
        # By uid, since the name goes with the sandbox's record, which the kubelet may have collected.
        assert [(finding["pod_uid"], finding["severity"]) for finding in findings] == [(uid, "warning")]
        assert "cannot be known" in findings[0]["message"]
        assert node.alive(holder)
    finally:
        node.signal(server, "KILL")


@pytest.mark.takes(30)
def test_tokens_plugins_and_rotated_certificates_all_work(k8s_node, pace):
    node = k8s_node
    node.pods("web")
    node.sh(
        """
        mkdir /etc/lab; cd /etc/lab
        kubectl create serviceaccount reader
        kubectl create clusterrole reader --verb=list,watch --resource=pods,nodes
        kubectl create clusterrolebinding reader --clusterrole=reader --serviceaccount=default:reader
        kubectl create token reader >token
        awk '/client-(certificate|key)-data/ {print $2}' /etc/kubernetes/kubelet.conf | base64 -d >good.pem
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=system:node:lab-node \\
            -keyout unsigned.pem -out certificate 2>/dev/null
        cat certificate >>unsigned.pem
        ln -s unsigned.pem current.pem
        """
    )
    node.write(
        "/etc/lab/plugin",
        """
        #!/bin/sh
        echo "$KUBERNETES_EXEC_INFO" >>/etc/lab/calls
        printf '{"kind": "ExecCredential", "status": {"token": "%s"}}' "$(cat "$1")"
        """,
        mode=0o755,
    )

    def use(user):
        node.write(
            "/etc/lab/kubeconfig",
            f"""
            current-context: lab
            contexts: [{{name: lab, context: {{cluster: lab, user: lab}}}}]
            clusters:
            - name: lab
              cluster: {{server: "https://10.87.0.1:6443", certificate-authority: ../kubernetes/pki/ca.crt}}
            users: [{{name: lab, user: {user}}}]
            """,
        )
        node.watchdog.start(pace.policy(cluster.QUICK, "[Kubernetes]\nAccess=read\nKubeconfig=/etc/lab/kubeconfig"))

    def sees_the_pod():
        return cluster.check_status(node, "pods").get("detail", "").startswith("1 pod")

    use("{tokenFile: token}")
    node.wait_until(sees_the_pod, what="the token to work")

    use("{exec: {apiVersion: client.authentication.k8s.io/v1, command: ./plugin, args: [/etc/lab/token]}}")
    node.wait_until(sees_the_pod, what="the plugin to work")
    assert node.sh("cat /etc/lab/calls").json()["kind"] == "ExecCredential", "it runs once for all requests"

    use("{client-certificate: current.pem, client-key: current.pem}")
    node.wait_until(lambda: "401" in cluster.check_status(node, "pods").get("detail", ""), what="a refusal")
    service = node.watchdog.pid()
    node.sh("ln -sf good.pem /etc/lab/current.pem")
    node.wait_until(sees_the_pod, what="the new certificate to work")
    assert node.watchdog.pid() == service
