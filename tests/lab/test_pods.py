"""Pods that do not go away, and the credentials that they are watched with."""

import pytest
from faults import cluster
from harness.node import IMAGE, PODS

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
    assert uid in finding["remedy"] and "down.lab.invalid" in finding["cause"]
    node.wait_until(lambda: cluster.events(node, "IncidentEscalated", "Pod"), what="the escalation's event")
    assert node.pod("web") is not None
    assert node.watchdog.actions() == []
    assert cluster.conditions(node)["PodsStuckTerminating"]["status"] == "False", "no other node would do better"


@pytest.mark.takes(90)
def test_a_pod_that_is_deleted_while_the_kubelet_works_on_it_says_what_it_waits_for(k8s_node, pace):
    node = k8s_node
    registry = cluster.start_slow_registry(node)
    cluster.hold_cni(node)
    node.watchdog.start(pace.policy(SOON))
    hook = {"exec": {"command": ["sh", "-c", "until [ -e /dev/shm/go ]; do sleep 2; done"]}}
    stubborn = ["sh", "-c", "trap '' TERM; sleep 3600"]
    cluster.create_pod(node, "hook", 20, {"command": stubborn, "lifecycle": {"postStart": hook}})
    cluster.create_pod(node, "pull", app={"image": "127.0.0.1:5000/large:1", "imagePullPolicy": "IfNotPresent"})
    node.wait_until(lambda: node.ok("test -e /run/pulling"), what="the pull")
    init = [{"name": "first", "image": IMAGE, "imagePullPolicy": "Never", "command": ["true"]}]
    init.append({"name": "second", "image": "127.0.0.1:5000/setup:1"})
    cluster.create_pod(node, "queued", spec={"initContainers": init})
    cluster.start_pod(node, "network")
    node.wait_until(lambda: "terminated" in str(node.pod("queued")["status"]), what="the first init container")
    hook_pid = int(node.wait_until(lambda: node.sh("pgrep -of '^sh -c until'", check=False), what="the hook"))
    node.sh("touch /run/lab/cni/ADD-sandbox /run/lab/cni/DEL-network")
    cluster.create_pod(node, "sandbox")
    node.wait_until(lambda: node.ok("test -e /run/lab/cni/ADD-sandbox.held"), what="the sandbox to be begun")

    waits = {"hook": "postStart", "pull": "large:1", "queued": "setup:1", "sandbox": "sandbox", "network": "network"}
    for name in waits:
        node.delete_pod(name)

    def says(findings, name, what):
        found = [one for one in findings if one["pod"] == f"default/{name}" and one["severity"] == "warning"]
        return found and (what in found[0]["cause"] or "plugin" in found[0]["cause"])

    def all_are_explained(findings):
        return all(says(findings, name, what) for name, what in waits.items())

    node.wait_until(lambda: all_are_explained(node.watchdog.findings(STUCK)), what="each wait to be named")
    node.wait_until(lambda: all_are_explained(node.watchdog.check("--only", "pods").findings(STUCK)), what="check")
    node.sh("rm /run/lab/cni/ADD-sandbox /run/lab/cni/DEL-network")
    node.holds_for(pace(10, 120), lambda: node.pod("hook") and node.pod("pull"), "the waits")

    node.sh(f"touch /proc/{hook_pid}/root/dev/shm/go")
    node.signal(registry, "KILL")
    node.wait_until(lambda: not any(map(node.pod, waits)), what="the pods to go")
    assert node.watchdog.incidents() == []
    assert cluster.conditions(node)["PodsStuckTerminating"]["status"] == "False"


@pytest.mark.takes(90)
def test_stopped_shims_are_the_cause_and_the_condition_follows_the_pods_that_are_left(k8s_node, pace):
    node = k8s_node
    node.pods("one", "two", "three")
    shims = {name: node.shim_pid(name) for name in ("one", "two")}
    node.watchdog.start(pace.policy(SOON + "[Check tasks]\nPeriodSec=4s\nTimeoutSec=3s"))
    node.watchdog.cli("pause")
    for name, shim in shims.items():
        node.freeze(shim)
        node.delete_pod(name)

    def message():
        return cluster.conditions(node).get("PodsStuckTerminating", {}).get("message", "")

    for name in shims:
        finding = node.watchdog.wait_for_finding(STUCK, 240, pod=f"default/{name}", severity="critical")
        assert "shim" in finding["cause"] and "ruled out" not in finding["cause"]
    node.wait_until(lambda: "(and 1 more)" in message(), what="the condition to count both")
    victims = [victim["pod"] for one in node.watchdog.incidents("ShimUnresponsive") for victim in one["victims"]]
    assert {"default/one", "default/two"} <= set(victims)
    assert node.watchdog.incidents(STUCK) == []

    blamed, other = ("one", "two") if message().startswith("runtime-watchdog: default/one") else ("two", "one")
    node.thaw(shims[blamed])
    node.wait_until(lambda: not node.pod(blamed), what=f"{blamed} to go")
    node.wait_until(lambda: f"default/{other}" in message() and "more)" not in message(), what="the message")
    assert f"default/{blamed}" not in message()
    node.thaw(shims[other])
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


@pytest.mark.both_profiles
@pytest.mark.takes(40)
def test_a_credential_plugin_runs_as_it_does_for_the_kubelet_and_its_complaint_is_shown(k8s_node, pace):
    node = k8s_node
    node.write(
        "/etc/lab/plugin",
        r"""
        #!/usr/bin/python3
        import base64, json, mmap, os, re, sys
        mmap.mmap(-1, 4096, prot=mmap.PROT_WRITE | mmap.PROT_EXEC)
        assert os.environ["LAB_ROLE"] == 'a "$b" c' and sys.argv[1] == "${HOME} $$ %n"
        if os.path.exists("/run/expired"):
            sys.exit("the role has expired: k8s-aws-v1.aHR0cHM6Ly9zdHM")
        pems = re.findall(r"client-(?:certificate|key)-data: (\S+)", open("/etc/lab/certificates").read())
        certificate, key = (base64.b64decode(pem).decode() for pem in pems)
        status = {"clientCertificateData": certificate, "clientKeyData": key}
        version = "client.authentication.k8s.io/v1beta1"
        print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
        """,
        mode=0o755,
    )
    node.sh("cp /etc/kubernetes/kubelet.conf /etc/lab/certificates")
    node.write(
        "/etc/kubernetes/kubelet.conf",
        """
        current-context: lab
        contexts: [{name: lab, context: {cluster: lab, user: lab}}]
        clusters: [{name: lab, cluster: {server: "https://10.87.0.1:6443", certificate-authority: pki/ca.crt}}]
        users:
        - name: lab
          user:
            exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: /etc/lab/plugin, args: ["${HOME} $$ %n"]}
        """,
    )
    node.write("/run/systemd/system/kubelet.service.d/role.conf", """[Service]\nEnvironment='LAB_ROLE=a "$b" c'\n""")
    node.sh("systemctl daemon-reload; systemctl restart kubelet")
    node.pods("web")

    node.sh("touch /run/expired")
    node.watchdog.start(pace.policy(cluster.QUICK))
    node.wait_until(lambda: "exited with 1: the role has expired" in cluster.gaps(node), what="the complaint")
    assert "k8s-aws" not in str(node.watchdog.status()) + node.watchdog.journal()
    node.sh("rm /run/expired")
    cluster.wait_for_condition(node, "KubeletUnhealthy", "False")
    node.wait_until(lambda: "API server" not in cluster.gaps(node), what="the gap to close")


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
