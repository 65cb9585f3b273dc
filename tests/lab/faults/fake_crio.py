"""A stand-in for CRI-O, for runs without CRIO_BIN. It follows CRI-O where that differs from containerd:

- There are no shims: the daemon runs the OCI runtime itself, and an attached `exec` lasts as long as its command.
- `create` runs under conmon, which is in a scope of its own that is named after the container.
- A paused container is listed as running.
- A container that its storage has lost fails the verbose status with "container not known", as UNKNOWN.

It has one pod, with the containers below. `wedged` has a hung `crun kill`, and `well` a long `crun exec`.
One more container, not listed yet, has a hung `crun create`. `lost` is in a sandbox that has ended.
"""

import json
import os
import subprocess
from pathlib import Path

import grpc
from cri_wire import SERVICE, field, id_in, serve

RUNNING, EXITED = 1, 2
NOT_READY = 1
SANDBOX, OLD_SANDBOX = "5" * 64, "6" * 64
containers = {"a" * 64: ("well", RUNNING), "b" * 64: ("wedged", RUNNING), "c" * 64: ("lost", EXITED)}
containers |= {digit * 64: (f"idle-{digit}", RUNNING) for digit in "12"}


def describe(container: str) -> bytes:
    name, state = containers[container]
    sandbox = OLD_SANDBOX if name == "lost" else SANDBOX
    return field(1, container) + field(2, sandbox) + field(3, field(1, name)) + field(6, state)


def status(container: str, verbose: bool, context: grpc.ServicerContext) -> bytes:
    if container not in containers:
        context.abort(grpc.StatusCode.NOT_FOUND, f'could not find container "{container}"')
    name, state = containers[container]
    if verbose and name == "lost":
        context.abort(grpc.StatusCode.UNKNOWN, "creating container info: getting container metadata: container not known")
    info = field(2, field(1, "info") + field(2, json.dumps({"sandboxID": SANDBOX, "pid": os.getpid()})))
    return field(1, field(1, container) + field(3, state)) + info * verbose


def answer(method: str, request: bytes, context: grpc.ServicerContext) -> bytes:
    match method.removeprefix(SERVICE):
        case "Version":
            return field(1, "0.1.0") + field(2, "cri-o") + field(3, "1.34.0") + field(4, "v1")
        case "Status":
            return field(1, field(1, field(1, "RuntimeReady") + field(2, 1)))
        case "ListContainers":
            return b"".join(field(1, describe(container)) for container in list(containers))
        case "ListPodSandbox":
            pod = field(2, field(1, "web") + field(2, "uid-1") + field(3, "shop"))
            return field(1, field(1, SANDBOX) + pod) + field(1, field(1, OLD_SANDBOX) + pod + field(3, NOT_READY))
        case "PodSandboxStatus":
            return field(1, field(1, SANDBOX))
        case "ContainerStatus":
            return status(id_in(request), request.endswith(field(2, 1)), context)
        case "RemoveContainer":
            containers.pop(id_in(request), None)
            return b""
    return context.abort(grpc.StatusCode.UNIMPLEMENTED, f"unknown method {method}")


def crun(*arguments: str) -> int:
    return subprocess.Popen(["/usr/local/bin/crun", "--root", "/run/crun", "--systemd-cgroup", *arguments]).pid


def conmon(container: str) -> int:
    create = f"/usr/local/bin/crun --systemd-cgroup --root=/run/crun create --bundle /b --pid-file /p {container}"
    scope = ["systemd-run", "-q", "--scope", "-u", f"crio-conmon-{container}"]
    return subprocess.Popen([*scope, "conmon", "-c", f"{create}; exit"], start_new_session=True).pid


Path("/run/crio").mkdir(exist_ok=True)
pids = crun("kill", "b" * 64, "15"), crun("exec", "--process", "/tmp/p", "a" * 64), conmon("d" * 64)
Path("/run/crio/pids").write_text(" ".join(map(str, pids)))
serve("/run/crio/crio.sock", answer)
