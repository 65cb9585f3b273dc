"""A node whose commands go through one process that stays in it. Entering a node costs more than most commands do."""

from __future__ import annotations

import json
import select
import subprocess
import time
from pathlib import Path

from harness import Node, Output
from harness.node import LAB

# Files in memory, unlike pipes, make nobody wait for a child that was left in the background.
SERVER = """
import json, os, subprocess, sys
for line in sys.stdin:
    command, data = json.loads(line)
    files = [os.memfd_create("lab") for _ in range(3)]
    os.pwrite(files[0], data.encode("latin-1"), 0)
    code = subprocess.call(command, stdin=files[0], stdout=files[1], stderr=files[2], start_new_session=True)
    texts = [os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace") for file in files[1:]]
    for file in files:
        os.close(file)
    print(json.dumps([code if code >= 0 else 128 - code, *texts]), flush=True)
"""


class ConnectedNode(Node):
    """For one thread."""

    _server: subprocess.Popen | None = None

    def lab(self, *arguments: str | Path, stdin: bytes = b"", check: bool = True, timeout: float = 1800) -> Output:
        if arguments[0] != "sh":
            return super().lab(*arguments, stdin=stdin, check=check, timeout=timeout)
        if not self._server or self._server.poll() is not None:
            self._server = subprocess.Popen([LAB / "node", "sh", "python3", "-c", SERVER], env=self._environment,
                                            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        start = time.monotonic()
        print(json.dumps([arguments[1:], stdin.decode("latin-1")]), file=self._server.stdin, flush=True)
        if not select.select([self._server.stdout], [], [], timeout)[0]:
            self._server = None
            raise TimeoutError(f"no answer to: {arguments[-1]}")
        code, stdout, stderr = json.loads(self._server.stdout.readline())
        output = Output(stdout.strip())
        output.code, output.stdout, output.stderr, output.seconds = code, stdout, stderr, time.monotonic() - start
        assert not check or code == 0, f"exit {code} from: {arguments[-1]}\n{stdout}{stderr}"
        return output
