"""Runs inside a lab node: reconnect.py control|metrics SECONDS. Asks the watchdog again as soon as it has answered.

Prints how many answers it got.
"""

import socket
import sys
import time

MAX_CONNECTIONS = 200_000
TARGETS = {
    "control": (socket.AF_UNIX, "/run/runtime-watchdog/control", b'{"command": "status"}\n'),
    "metrics": (socket.AF_INET, ("127.0.0.1", 9781), b"GET /metrics HTTP/1.0\r\n\r\n"),
}

family, address, request = TARGETS[sys.argv[1]]
end = time.monotonic() + int(sys.argv[2])
answers = 0
for _ in range(MAX_CONNECTIONS):
    if time.monotonic() > end:
        break
    with socket.socket(family) as client:
        client.connect(address)
        client.sendall(request)
        answers += bool(client.makefile("rb").read())
print(answers)
