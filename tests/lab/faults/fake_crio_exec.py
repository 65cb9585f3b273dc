"""A stand-in for CRI-O, for runs without CRIO_BIN. It runs inside the node.

usage: fake_crio_exec.py SOCKET OCI_RUNTIME NAME=ID:PID...

It lists the given Docker containers as its own, and runs ExecSync in them as CRI-O and conmon do: at the
timeout it kills the command's process group, and answers OK with exit code -1 and "command timed out".
A container with pid 0 plays one in a VM, where nothing can be seen and every command times out.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time

from cri_wire import SERVICE, field, serve

RUNNING = 1
MINUS_ONE = 2**64 - 1
CONTAINERS = {
    spec.partition("=")[2].partition(":")[0]: (spec.partition("=")[0], int(spec.rpartition(":")[2]))
    for spec in sys.argv[3:]
}


def values(message, tag):
    """Enough for our requests, in which every number and length is below 128."""
    while message:
        key, size = message[:2]
        is_text = key & 7 == 2
        if key >> 3 == tag:
            yield message[2:2 + size].decode() if is_text else size
        message = message[2 + size * is_text:]


def list_containers(_):
    return b"".join(
        field(1, field(1, full_id) + field(3, field(1, name)) + field(6, RUNNING))
        for full_id, (name, _) in CONTAINERS.items()
    )


def container_status(request):
    (full_id,) = values(request, 1)
    info = json.dumps({"pid": CONTAINERS[full_id][1]})
    return field(1, field(1, full_id) + field(3, RUNNING)) + field(2, field(1, "info") + field(2, info))


def exec_sync(request):
    (full_id,), (timeout,) = values(request, 1), values(request, 3)
    timed_out = field(2, "command timed out") + field(3, MINUS_ONE)
    print("ExecSync", CONTAINERS[full_id][0], timeout, flush=True)
    if CONTAINERS[full_id][1] == 0:
        time.sleep(timeout)
        return timed_out
    with tempfile.TemporaryDirectory() as folder:
        runc = [sys.argv[2], "--root", "/run/docker/runtime-runc/moby", "exec", "--pid-file", f"{folder}/pid", full_id]
        process = subprocess.Popen([*runc, *values(request, 2)], stdout=subprocess.DEVNULL)
        while not os.path.exists(f"{folder}/pid") and process.poll() is None:
            time.sleep(0.02)
        try:
            return field(3, process.wait(timeout))
        except subprocess.TimeoutExpired:
            with open(f"{folder}/pid") as file:
                pid = int(file.read())
            assert pid > 1
            os.killpg(pid, signal.SIGKILL)
            process.wait()
            return timed_out


METHODS = {
    "Version": lambda _: field(2, "cri-o") + field(3, "1.30.0") + field(4, "v1"),
    "Status": lambda _: field(1, field(1, field(1, "RuntimeReady") + field(2, 1))),
    "ListContainers": list_containers,
    "ListPodSandbox": lambda _: b"",
    "ContainerStatus": container_status,
    "ExecSync": exec_sync,
}

serve(sys.argv[1], lambda method, request, _: METHODS[method.removeprefix(SERVICE)](request))
