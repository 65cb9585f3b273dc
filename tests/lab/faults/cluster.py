"""What the cluster tests do to a node and read from its API server."""

from __future__ import annotations

import json
import shlex

from harness import IMAGE, Node
from harness.watchdog import Json

NODE = "/api/v1/nodes/lab-node"
CONDITIONS = {
    "ContainerRuntimeUnhealthy", "KubeletUnhealthy", "PodsStuckTerminating", "PodsCannotStart", "ReservationPressure",
}

QUICK = """
    [Check list]
    PeriodSec=2s
    TimeoutSec=3s
    [Check pods]
    PeriodSec=1s
    [Kubernetes]
    ConditionAfterSec=2s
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


def patch(node: Node, path: str, change: Json, kind: str = "merge") -> None:
    header = f"Content-Type: application/{kind}-patch+json"
    node.sh(shlex.join(["lab-api", path, "-X", "PATCH", "-H", header, "-d", json.dumps(change)]))


def annotate(node: Node, pause: str | None) -> None:
    patch(node, NODE, {"metadata": {"annotations": {"runtime-watchdog/pause": pause}}})


def create_pod(
    node: Node, name: str, grace: int = 2, app: Json | None = None, spec: Json | None = None, **metadata: object
) -> None:
    """Does not wait. `app` and `spec` are laid over its container and its spec."""
    container = {"name": "app", "image": IMAGE, "imagePullPolicy": "Never", **(app or {})}
    spec = {"nodeName": "lab-node", "terminationGracePeriodSeconds": grace, "containers": [container], **(spec or {})}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **metadata}, "spec": spec}
    header = "Content-Type: application/json"
    node.sh(shlex.join(["lab-api", "/api/v1/namespaces/default/pods", "-H", header, "-d", json.dumps(pod)]))


def start_pod(node: Node, name: str, script: str = "", grace: int = 2, volume: Json | None = None, **metadata) -> Json:
    """Starts a pod, with the volume at /data if one is given, and returns it once it runs."""
    app: Json = {"command": ["sh", "-c", script]} if script else {}
    if volume:
        app["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    create_pod(node, name, grace, app, {"volumes": [{"name": "data", **volume}]} if volume else {}, **metadata)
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


def create_probed_pod(node: Node, name: str, script: str, *command: str) -> None:
    """Its readiness probe runs the script every 3 s, with a timeout of 1 s."""
    probe = {"exec": {"command": ["sh", "-c", script]}, "periodSeconds": 3, "timeoutSeconds": 1}
    create_pod(node, name, app={"readinessProbe": probe, "command": command})


def check_status(node: Node, name: str) -> Json:
    """The running service's status of one check, or {}."""
    return next((check for check in node.watchdog.status().get("checks", []) if check["name"] == name), {})


def wait_for_check(node: Node, name: str, verdict: str) -> None:
    node.wait_until(lambda: check_status(node, name).get("verdict") == verdict, what=f"{name} to be {verdict}")


def gaps(node: Node) -> str:
    return "\n".join(gap["message"] for gap in node.watchdog.status().get("gaps", []))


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


CONFLICTING_RELAY = """
import contextlib, itertools, json, socket, subprocess, sys, threading
def copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
listener = socket.create_server(("10.87.0.1", 7443))
for count in itertools.count(1):
    client, _ = listener.accept()
    print("relayed", flush=True)
    if count <= int(sys.argv[2]):
        change = json.dumps({"metadata": {"annotations": {"lab/count": str(count)}}})
        header = "Content-Type: application/merge-patch+json"
        subprocess.run(["lab-api", sys.argv[1], "-X", "PATCH", "-H", header, "-d", change], check=True, capture_output=True)
    server = socket.create_connection(("10.87.0.1", 6443))
    for ends in (client, server), (server, client):
        threading.Thread(target=copy, args=ends).start()
"""


def start_conflicting_relay(node: Node, writes: int) -> str:
    """Changes the Node before it passes on each of the first connections. Returns a kubeconfig that uses it."""
    node.write("/run/relay.py", CONFLICTING_RELAY)
    node.spawn("relay", f"exec python3 /run/relay.py {NODE} {writes} >/run/relay.log")
    node.wait_until(lambda: node.sh("ss -Hltn sport = :7443"), what="the relay")
    node.sh("sed s/:6443/:7443/ /etc/kubernetes/kubelet.conf >/etc/kubernetes/relayed.conf")
    return "/etc/kubernetes/relayed.conf"


SLOW_REGISTRY = """
import http.server, pathlib, time
class Slow(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
        self.send_header("Docker-Content-Digest", "sha256:" + "a" * 64)
        self.send_header("Content-Length", "900")
        self.end_headers()
        pathlib.Path("/run/pulling").touch()
        for _ in range(900 if self.command == "GET" else 0):
            self.wfile.write(b" ")
            time.sleep(1)
    do_HEAD = do_GET
http.server.ThreadingHTTPServer(("127.0.0.1", 5000), Slow).serve_forever()
"""


def start_slow_registry(node: Node) -> int:
    """It serves a byte a second on port 5000, and makes /run/pulling when it is asked. Returns its pid."""
    node.write("/run/registry.py", SLOW_REGISTRY)
    server = node.spawn("registry", "exec python3 /run/registry.py")
    node.wait_until(lambda: node.sh("ss -Hltn sport = :5000"), what="the registry")
    return server


def hold_cni(node: Node) -> None:
    """From now on, a call for a pod waits while /run/lab/cni/COMMAND-POD exists, and makes that name plus .held."""
    node.sh("mkdir -p /usr/lib/cni/real /run/lab/cni; cp /usr/lib/cni/bridge /usr/lib/cni/real/")
    script = """
        #!/bin/sh
        pod=${CNI_ARGS##*K8S_POD_NAME=}
        hold=/run/lab/cni/$CNI_COMMAND-${pod%%;*}
        while [ -e "$hold" ]; do : >"$hold.held"; sleep 2; done
        exec /usr/lib/cni/real/bridge
    """
    node.write("/usr/lib/cni/bridge", script, mode=0o755)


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
