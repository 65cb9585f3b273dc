"""A CRI server with more containers than the lab can run: crowded_cri.py SOCKET COUNT. Each has a pod of its own."""

import hashlib
import json
import os
import sys

import grpc
from cri_wire import SERVICE, field, id_in, serve

RUNNING = 1
socket, count = sys.argv[1], int(sys.argv[2])


def full_id(kind: str, number: int) -> str:
    return hashlib.sha256(f"{kind}-{number}".encode()).hexdigest()


def labels(tag: int, number: int) -> bytes:
    pod = {"name": f"pod-{number}", "namespace": "default", "uid": f"uid-{number}"}
    pairs = {f"io.kubernetes.pod.{key}": value for key, value in pod.items()} | {"app": "bench"}
    return b"".join(field(tag, field(1, key) + field(2, value)) for key, value in pairs.items())


def container(number: int) -> bytes:
    ids = field(1, full_id("container", number)) + field(2, full_id("sandbox", number))
    return ids + field(3, field(1, "app")) + field(6, RUNNING) + labels(8, number)


def sandbox(number: int) -> bytes:
    metadata = field(1, f"pod-{number}") + field(2, f"uid-{number}") + field(3, "default")
    return field(1, full_id("sandbox", number)) + field(2, metadata) + labels(5, number)


FIXED_REPLIES = {
    "Version": field(1, "0.1.0") + field(2, "cri-o") + field(3, "1.34.0") + field(4, "v1"),
    "Status": field(1, field(1, field(1, "RuntimeReady") + field(2, 1))),
    "ListContainers": b"".join(field(1, container(number)) for number in range(count)),
    "ListPodSandbox": b"".join(field(1, sandbox(number)) for number in range(count)),
}
PROCESS = field(2, field(1, "info") + field(2, json.dumps({"pid": os.getpid()})))


def answer(method: str, request: bytes, context: grpc.ServicerContext) -> bytes:
    name = method.removeprefix(SERVICE)
    if name == "ContainerStatus":
        return field(1, field(1, id_in(request)) + field(3, RUNNING)) + PROCESS
    if name == "PodSandboxStatus":
        return field(1, field(1, id_in(request)))
    return FIXED_REPLIES.get(name) or context.abort(grpc.StatusCode.UNIMPLEMENTED, f"unknown method {method}")


serve(socket, answer)
