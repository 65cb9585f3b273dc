"""ghost_proxy.py cri|docker LISTEN DAEMON: passes every call on, but lies about the ids in /run/lab/ghosts/.

Under CRI such a container is listed, and its status is "No such container". Under Docker it has exited, and
is still called running, with the pid that its file holds, until someone asks to kill it.
"""

import json
import socket
import socketserver
import sys
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import grpc
from cri_wire import id_in, serve

GHOSTS = Path("/run/lab/ghosts")
protocol, listen, daemon = sys.argv[1:]


def ghosts() -> dict[str, str]:
    return {path.name: path.read_text() for path in GHOSTS.glob("*")}


def proxy_cri() -> None:
    channel = grpc.insecure_channel(f"unix://{daemon}")

    def answer(method: str, request: bytes, context: grpc.ServicerContext) -> bytes:
        if method.endswith("/ContainerStatus") and id_in(request) in ghosts():
            context.abort(grpc.StatusCode.UNKNOWN, f"Error: No such container: {id_in(request)}")
        try:
            return channel.unary_unary(method)(request, timeout=60)
        except grpc.RpcError as error:
            return context.abort(error.code(), error.details())

    serve(listen, answer)


def haunt(path: str, body: bytes) -> bytes:
    for container, pid in ghosts().items():
        if "/containers/json" in path:
            listed = [each | {"State": "running"} if each["Id"] == container else each for each in json.loads(body)]
            body = json.dumps(listed).encode()
        elif path.endswith(f"/{container}/json"):
            state = {"Status": "running", "Running": True, "Pid": int(pid)}
            body = json.dumps(json.loads(body) | {"State": state}).encode()
    return body


class DockerProxy(BaseHTTPRequestHandler):
    def forward(self) -> None:
        upstream = HTTPConnection("docker")
        upstream.sock = socket.socket(socket.AF_UNIX)
        upstream.sock.connect(daemon)
        upstream.request(self.command, self.path)
        reply = upstream.getresponse()
        status, body = reply.status, haunt(self.path, reply.read())
        if self.path.endswith("/kill") and (container := self.path.split("/")[-2]) in ghosts():
            (GHOSTS / container).unlink()
            status, body = 204, b""
        self.send_response(status)
        self.send_header("Api-Version", reply.getheader("Api-Version", ""))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_DELETE = forward

    def log_message(self, *_: object) -> None:
        pass


if protocol == "cri":
    proxy_cri()
else:
    socketserver.ThreadingUnixStreamServer(listen, DockerProxy).serve_forever()
