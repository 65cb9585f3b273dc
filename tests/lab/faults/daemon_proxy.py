"""Runs inside a lab node, in front of the real containerd, and misbehaves as /run/proxy-mode says.

pass         forwards everything
slow A B     answers each list after A to B seconds
v1alpha2     has only the old CRI, as containerd 1.5 does
large BYTES  pads the list of containers
"""

from __future__ import annotations

import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

backend = grpc.insecure_channel("unix:///run/containerd/containerd.sock")
delays = random.Random(1)


def padding(size: int) -> bytes:
    """Field 15 of any message, which readers skip."""
    length, rest = b"", size
    while rest >= 128:
        length, rest = length + bytes([rest & 127 | 128]), rest >> 7
    return b"\x7a" + length + bytes([rest]) + bytes(size)


def forward(method: str, request: bytes, context: grpc.ServicerContext) -> bytes:
    mode, *numbers = Path("/run/proxy-mode").read_text().split()
    is_list = method.endswith("/ListContainers")
    if mode == "v1alpha2" and method.startswith("/runtime.v1."):
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "unknown service")
    if mode == "slow" and is_list:
        time.sleep(delays.uniform(*map(float, numbers)))
    headers = [header for header in context.invocation_metadata() if header.key == "containerd-namespace"]
    try:
        reply = backend.unary_unary(method.replace("v1alpha2", "v1"))(request, metadata=headers)
    except grpc.RpcError as error:
        context.abort(error.code(), error.details())
    return reply + padding(int(numbers[0])) if mode == "large" and is_list else reply


class Proxy(grpc.GenericRpcHandler):
    def service(self, details: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler:
        return grpc.unary_unary_rpc_method_handler(lambda request, context: forward(details.method, request, context))


server = grpc.server(ThreadPoolExecutor(100), handlers=[Proxy()])
server.add_insecure_port("unix:///run/proxy.sock")
server.start()
server.wait_for_termination()
