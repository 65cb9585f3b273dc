"""Runs inside a lab node: churn.py SECONDS PERIOD. Creates a pod and deletes a running one in every period.

Prints "started" for each pod that has run, and "ended" for each that is gone. It leaves none behind.
"""

from __future__ import annotations

import http.client
import json
import ssl
import sys
import time
from typing import Any

PODS = "/api/v1/namespaces/default/pods"
# A node that falls behind gets no more, which shows as a lower rate.
MAX_PODS = 10
CLEANUP_SECONDS = 120
SPEC = {
    "nodeName": "lab-node",
    "terminationGracePeriodSeconds": 2,
    "volumes": [{"name": "token", "secret": {"secretName": "token"}}],
    "containers": [
        {
            "name": "app",
            "image": "lab.invalid/busybox:1",
            "imagePullPolicy": "Never",
            "volumeMounts": [{"name": "token", "mountPath": "/token"}],
        }
    ],
}

seconds, period = map(int, sys.argv[1:])
tls = ssl.create_default_context(cafile="/etc/kubernetes/pki/ca.crt")
tls.load_cert_chain("/etc/kubernetes/pki/admin.pem")
server = http.client.HTTPSConnection("10.87.0.1", 6443, context=tls, timeout=60)


def ask(method: str, path: str, body: object = None) -> Any:
    server.request(method, PODS + path, json.dumps(body) if body else None, {"Content-Type": "application/json"})
    response = server.getresponse()
    reply = json.load(response)
    if response.status >= 300:
        sys.exit(f"{method} {path}: {reply['message']}")
    return reply


deleted: set[str] = set()
start = time.monotonic()
for turn in range((seconds + CLEANUP_SECONDS) // period):
    time.sleep(max(start + turn * period - time.monotonic(), 0))
    phases = {pod["metadata"]["name"]: pod["status"]["phase"] for pod in ask("GET", "?labelSelector=churn")["items"]}
    for name in deleted - set(phases):
        deleted.remove(name)
        print("ended", flush=True)
    for name, phase in phases.items():
        if phase == "Running" and name not in deleted:
            print("started", flush=True)
            deleted.add(name)
            ask("DELETE", f"/{name}")
    if turn * period >= seconds and not phases:
        sys.exit()
    if turn * period < seconds and len(phases) < MAX_PODS:
        ask("POST", "", {"metadata": {"generateName": "churn-", "labels": {"churn": "yes"}}, "spec": SPEC})
sys.exit("some pods have not ended")
