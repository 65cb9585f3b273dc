"""ghost_proxy.py LISTEN DAEMON: passes every CRI call on, but lies about the ids in /run/lab/ghosts/.

Such a container is listed, and its status is "No such container".
"""

import sys
from pathlib import Path

import grpc
from cri_wire import id_in, serve

GHOSTS = Path("/run/lab/ghosts")
listen, daemon = sys.argv[1:]
channel = grpc.insecure_channel(f"unix://{daemon}")


def answer(method: str, request: bytes, context: grpc.ServicerContext) -> bytes:
    if method.endswith("/ContainerStatus") and id_in(request) in {path.name for path in GHOSTS.glob("*")}:
        context.abort(grpc.StatusCode.UNKNOWN, f"Error: No such container: {id_in(request)}")
    try:
        return channel.unary_unary(method)(request, timeout=60)
    except grpc.RpcError as error:
        return context.abort(error.code(), error.details())


serve(listen, answer)
