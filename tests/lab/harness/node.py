"""A lab node, as tests see it."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import time
from pathlib import Path
from signal import Signals
from textwrap import dedent
from typing import IO, Any

from .waiting import PATIENCE, holds_for, wait_until
from .watchdog import Json, Watchdog

LAB = Path(__file__).resolve().parent.parent
REPOSITORY = LAB.parent.parent
IMAGE = "lab.invalid/busybox:1"
PODS = "/api/v1/namespaces/default/pods"


class Output(str):
    """A command's standard output, stripped, with the rest of its result attached."""

    code: int
    stdout: str
    stderr: str
    seconds: float

    def json(self) -> Any:
        try:
            return json.loads(self)
        except ValueError:
            raise AssertionError(f"not JSON (exit {self.code}): {self.stdout!r}\n{self.stderr}") from None


def _capture() -> IO[bytes]:
    """Unlike a pipe, it makes nobody wait for a child that was left in the background."""
    return os.fdopen(os.memfd_create("lab-output"), "w+b")


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


class Node:
    hostname = "lab-node"
    wait_until = staticmethod(wait_until)
    holds_for = staticmethod(holds_for)

    def __init__(self, name: str, environment: dict[str, str] | None = None) -> None:
        self.name = name
        self.watchdog = Watchdog(self)
        self._environment = {**os.environ, **(environment or {}), "NODE": name}
        self.profile = self._environment.get("PROFILE") or "legacy"
        self.oci_runtime = self._environment.get("OCI_RUNTIME") or "runc"

    def lab(self, *arguments: str | Path, stdin: bytes = b"", check: bool = True, timeout: float = 1800) -> Output:
        """Runs tests/lab/node on the host, for this node."""
        __tracebackhide__ = True
        start = time.monotonic()
        with _capture() as stdout, _capture() as stderr:
            process = subprocess.run(
                [LAB / "node", *arguments],
                env=self._environment, input=stdin, stdout=stdout, stderr=stderr, timeout=timeout, check=False,
            )
            output = Output(_text(stdout).strip())
            output.stdout, output.stderr = _text(stdout), _text(stderr)
        output.code, output.seconds = process.returncode, time.monotonic() - start
        if check and output.code != 0:
            raise AssertionError(f"exit {output.code} from: {arguments[-1]}\n{output.stdout}{output.stderr}")
        return output

    # Commands and files

    def sh(self, script: str, check: bool = True, timeout: float = PATIENCE, stdin: str | bytes = b"") -> Output:
        """Runs `bash -e` in the node. At the timeout the script is ended, with exit code 124 or 137."""
        __tracebackhide__ = True
        data = stdin.encode() if isinstance(stdin, str) else stdin
        command = ["timeout", "-k", "2", str(timeout), "bash", "-ec", dedent(script)]
        return self.lab("sh", *command, stdin=data, check=check, timeout=timeout + 60)

    def ok(self, script: str, timeout: float = PATIENCE) -> bool:
        return self.sh(script, check=False, timeout=timeout).code == 0

    def put(self, source: str | Path, destination: str) -> None:
        self.lab("put", source, destination)

    def write(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        """Replaces the file at once, making its folder. Text is dedented and loses leading newlines."""
        data = dedent(content).lstrip("\n") if isinstance(content, str) else content
        final, partial = shlex.quote(path), shlex.quote(f"{path}.lab-partial")
        self.sh(f"install -D -m {mode:o} <(cat) {partial}; mv -fT {partial} {final}", stdin=data)

    # Units and processes

    def unit_property(self, unit: str, name: str) -> str:
        return self.sh(f"systemctl show --value -p {name} {shlex.quote(unit)}")

    def main_pid(self, unit: str) -> int:
        """0 while the unit has no main process."""
        return int(self.unit_property(unit, "MainPID"))

    def journal(self, unit: str) -> str:
        return self.sh(f"journalctl --sync; journalctl -q -o cat -u {shlex.quote(unit)}")

    def spawn(self, unit: str, script: str, *properties: str) -> int:
        """Runs a script in the background as the transient UNIT.service, and returns its pid."""
        self.write(f"/run/lab/{unit}", f"#!/bin/bash -e\n{dedent(script)}\n", mode=0o755)
        options = [f"--property={value}" for value in ("Type=exec", *properties)]
        environment = ["-E", "PATH", "-E", "KUBECONFIG", "-E", "HOME"]
        self.sh(shlex.join(["systemd-run", "-q", "--collect", "-u", unit, *environment, *options, f"/run/lab/{unit}"]))
        return self.main_pid(unit)

    def signal(self, pid: int, signal: str | int) -> None:
        """Refuses pids up to 1: a stopped unit's MainPID is 0, and `kill 0` hits a whole group."""
        if int(pid) <= 1:
            raise ValueError(f"refusing to signal pid {pid}")
        name = signal if isinstance(signal, str) else Signals(signal).name
        self.sh(f"kill -s {name} {int(pid)}")

    def state(self, pid: int) -> str:
        """The process's state letter (R, S, D, T, Z), or "" when it is gone."""
        return self.sh(f"cat /proc/{int(pid)}/stat", check=False).rpartition(") ")[2][:1]

    def alive(self, pid: int) -> bool:
        return self.state(pid) not in ("", "Z", "X")

    def freeze(self, unit_or_pid: str | int) -> int:
        """Stops a process, or a unit's main process, with SIGSTOP. Returns its pid."""
        pid = self.main_pid(unit_or_pid) if isinstance(unit_or_pid, str) else unit_or_pid
        self.signal(pid, "STOP")
        wait_until(lambda: self.state(pid) in ("T", "", "Z"), what=f"pid {pid} to stop")
        return pid

    def thaw(self, unit_or_pid: str | int) -> None:
        self.signal(self.main_pid(unit_or_pid) if isinstance(unit_or_pid, str) else unit_or_pid, "CONT")

    # Containers and pods

    def docker_run(self, name: str, *command: str, options: str = "") -> str:
        """Starts a container, idle unless a command is given, and returns its full id."""
        return self.sh(f"docker run -d --name {shlex.quote(name)} {options} {IMAGE} {shlex.join(command)}")

    def pods(self, *names: str) -> None:
        """Starts idle pods, each with a container `app` and a secret volume `token`, and waits for them."""
        self.sh(shlex.join(["lab-pods", *names]), timeout=360 + 5 * len(names))

    def api(self, path: str) -> Json | None:
        """GETs from the API server, far more cheaply than kubectl. None for 404."""
        output = self.sh(f"lab-api {shlex.quote(path)}", check=False)
        if "error: 404" in output.stderr:
            return None
        assert output.code == 0, f"GET {path}: {output}{output.stderr}"
        return output.json()

    def apply(self, manifest: str) -> None:
        self.sh("kubectl apply --validate=false -f -", stdin=dedent(manifest))

    def pod(self, name: str) -> Json | None:
        return self.api(f"{PODS}/{name}")

    def delete_pod(self, name: str) -> None:
        """Asks for the deletion, and does not wait for it."""
        self.sh(f"lab-api {PODS}/{name} -X DELETE")

    def container_id(self, name: str) -> str:
        """The full id of a Docker container, or else of a pod's first container."""
        pattern = shlex.quote(f'"Name":"/{name}"')
        if found := self.sh(f"grep -lF {pattern} /var/lib/docker/containers/*/config.v2.json", check=False):
            return Path(found).parent.name
        pod = self.pod(name)
        assert pod, f"no container or pod is called {name}"
        return pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]

    def container_pid(self, name_or_id: str) -> int:
        """Read from the task's bundle, so that it works while the runtime is frozen."""
        full_id = name_or_id if len(name_or_id) == 64 else self.container_id(name_or_id)
        bundles = "/run/{containerd,docker/containerd/daemon}/io.containerd.runtime.v2.task/*"
        pid = self.sh(f"cat {bundles}/{full_id}/init.pid", check=False)
        assert pid, f"{name_or_id} has no task"
        return int(pid)

    def shim_pid(self, name_or_id: str) -> int:
        return int(self.sh(f"awk '/^PPid:/ {{print $2}}' /proc/{self.container_pid(name_or_id)}/status"))
