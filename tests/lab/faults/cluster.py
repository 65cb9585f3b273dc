"""What the cluster tests do to a node and read from its API server."""

from __future__ import annotations

import json
import shlex

from harness import IMAGE, Node
from harness.watchdog import Json

NODE = "/api/v1/nodes/lab-node"
CONDITIONS = {"ContainerRuntimeUnhealthy", "KubeletUnhealthy", "PodsStuckTerminating", "ReservationPressure"}

QUICK = """
    [Check list]
    PeriodSec=2s
    TimeoutSec=3s
    [Check pods]
    PeriodSec=1s
    """


def conditions(node: Node) -> dict[str, Json]:
    return {condition["type"]: condition for condition in node.api(NODE)["status"]["conditions"]}


def wait_for_condition(node: Node, name: str, status: str) -> Json:
    def found() -> Json | None:
        condition = conditions(node).get(name, {})
        return condition if condition.get("status") == status else None

    return node.wait_until(found, what=f"{name} to be {status}")


def events(node: Node, reason: str | None = None, kind: str | None = None) -> list[Json]:
    """The watchdog's own."""
    return [
        event
        for event in node.api("/api/v1/events?fieldSelector=source%3Druntime-watchdog")["items"]
        if reason in (None, event["reason"]) and kind in (None, event["involvedObject"]["kind"])
    ]


def patch(node: Node, path: str, change: Json) -> None:
    header = "Content-Type: application/merge-patch+json"
    node.sh(shlex.join(["lab-api", path, "-X", "PATCH", "-H", header, "-d", json.dumps(change)]))


def annotate(node: Node, pause: str | None) -> None:
    patch(node, NODE, {"metadata": {"annotations": {"runtime-watchdog/pause": pause}}})


def start_pod(node: Node, name: str, script: str = "", grace: int = 2, volume: Json | None = None, **metadata) -> Json:
    """Starts a pod, with the volume at /data if one is given, and returns it once it runs."""
    container: Json = {"name": "app", "image": IMAGE, "imagePullPolicy": "Never"}
    spec: Json = {"nodeName": "lab-node", "terminationGracePeriodSeconds": grace, "containers": [container]}
    if script:
        container["command"] = ["sh", "-c", script]
    if volume:
        container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
        spec["volumes"] = [{"name": "data", **volume}]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **metadata}, "spec": spec}
    header = "Content-Type: application/json"
    node.sh(shlex.join(["lab-api", "/api/v1/namespaces/default/pods", "-H", header, "-d", json.dumps(pod)]))
    node.wait_until(lambda: node.pod(name)["status"]["phase"] == "Running", 300, f"{name} to run")
    return node.pod(name)


def probed_pod(name: str, command: str) -> str:
    return f"""
        apiVersion: v1
        kind: Pod
        metadata: {{name: {name}}}
        spec:
          nodeName: lab-node
          containers:
          - name: app
            image: {IMAGE}
            readinessProbe: {{exec: {{command: {command}}}, periodSeconds: 2, timeoutSeconds: 1}}
        """


def check_status(node: Node, name: str) -> Json:
    """The running service's status of one check, or {}."""
    return next((check for check in node.watchdog.status().get("checks", []) if check["name"] == name), {})


def wait_for_check(node: Node, name: str, verdict: str) -> None:
    node.wait_until(lambda: check_status(node, name).get("verdict") == verdict, what=f"{name} to be {verdict}")


def reconfigure_kubelet(node: Node, line: str) -> None:
    node.sh(f"echo {shlex.quote(line)} >>/etc/kubernetes/kubelet.yaml; systemctl restart kubelet")
    node.wait_until(lambda: kubelet_answers(node), what="the kubelet to start")


def kubelet_answers(node: Node) -> bool:
    return node.ok("curl -sf -m 3 http://127.0.0.1:10248/healthz")


def go_not_ready_and_back(node: Node) -> None:
    node.sh("mv /etc/cni/net.d/10-lab.conflist /run/")
    wait_for_condition(node, "Ready", "False")
    node.sh("mv /run/10-lab.conflist /etc/cni/net.d/")
    wait_for_condition(node, "Ready", "True")


def refuse_the_kubelets_deletes(node: Node, pod: str) -> None:
    """An admission webhook that is down keeps the kubelet from reporting a pod gone, and leaves no trace."""
    node.apply(
        f"""
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingWebhookConfiguration
        metadata: {{name: down}}
        webhooks:
        - name: down.lab.invalid
          admissionReviewVersions: [v1]
          sideEffects: None
          clientConfig: {{url: "https://127.0.0.1:9/"}}
          matchConditions:
          - {{name: kubelet, expression: "request.userInfo.username.startsWith('system:node:')"}}
          - {{name: pod, expression: "request.name == '{pod}'"}}
          rules: [{{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}}]
        """
    )


# A reader whose request the server has taken waits in state D once it is killed, until the server ends.
SWALLOWING_FUSE = """
import ctypes, errno, os, struct
INIT, GETATTR, LOOKUP = 26, 3, 1
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
assert ctypes.CDLL(None).mount(b"swallow", b"/srv/swallow", b"fuse", ctypes.c_ulong(0), options) == 0
while True:
    request = os.read(device, 1 << 20)
    opcode, unique = struct.unpack_from("=IQ", request, 4)
    error, body = -errno.ENOSYS, b""
    if opcode == INIT:
        error, body = 0, struct.pack("4I2HI", 7, 22, 0, 0, 0, 0, 4096)
    elif opcode == GETATTR:
        error, body = 0, struct.pack("Q2I6Q10I", 3600, 0, 0, 1, *[0] * 8, 0o40755, 2, *[0] * 5)
    elif opcode == LOOKUP and request[40:].startswith(b"never"):
        continue
    try:
        os.write(device, struct.pack("IiQ", 16 + len(body), error, unique) + body)
    except OSError:
        pass
"""


def mount_swallowing_fuse(node: Node) -> int:
    """Mounts /srv/swallow, which never answers a look-up of the name `never`. Returns its server's pid."""
    node.write("/run/swallow.py", SWALLOWING_FUSE)
    server = node.spawn("swallow", "mkdir -p /srv/swallow; exec python3 /run/swallow.py", "RuntimeMaxSec=600")
    node.wait_until(lambda: node.ok("grep -q /srv/swallow /proc/1/mountinfo"), what="the FUSE mount")
    return server
