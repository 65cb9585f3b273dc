"""What people run today, each as a unit in a lab node, to be compared with the watchdog."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .node import Node

LOG = "/run/lab/{unit}.log"

DOCKER_PS_LOOP = """
    failures=0
    while :; do
        if timeout 60 docker ps >/dev/null; then
            failures=0
            sleep 60
        elif ((++failures == 3)); then
            failures=0
            note detected docker
            note restarted docker
            systemctl restart docker || true
        fi
    done
"""

# It sends KILL, which a frozen daemon cannot ignore. The lab has no crictl, so ctr is its client.
CLIENT_LOOP = """
    while :; do
        if ! timeout 60 ctr -n k8s.io containers ls -q >/dev/null; then
            note detected containerd
            note restarted containerd
            systemctl kill -s KILL --kill-whom=main containerd || true
            systemctl restart containerd || true
        fi
        sleep 10
    done
"""

# For each of its health checks: the unit, and the arguments that its own configuration files give.
NPD_CHECKS = {
    "containerd": ["--component=cri", "--cooldown-time=2m", "--cri-timeout=10s", "--health-check-timeout=60s"],
    "docker": ["--component=docker", "--cooldown-time=2m", "--health-check-timeout=60s"],
    "kubelet": ["--component=kubelet", "--cooldown-time=1m", "--loopback-time=0", "--health-check-timeout=10s"],
}
NPD_FOLDER = "/opt/npd"
# It drops what health-checker logs, so a wrapper takes notes from that.
NPD_WRAPPER = f"""
    unit=$1; shift
    log=$({NPD_FOLDER}/health-checker --enable-repair=true --crictl-path={NPD_FOLDER}/crictl "$@" 2>&1) && exit
    code=$?
    case $log in *unhealthy*) note detected $unit ;; esac
    case $log in *repairing*) note restarted $unit ;; esac
    exit $code
"""


class Note(NamedTuple):
    """A peer has `detected` that a unit is unwell, or has `restarted` it. The time is on the boot clock."""

    at: float
    what: str
    unit: str


@dataclass(frozen=True)
class Peer:
    name: str
    loop: str = ""

    @property
    def unit(self) -> str:
        """Its service, without the suffix. The cgroup holds all of its processes."""
        return f"peer-{self.name}"

    @property
    def log(self) -> str:
        return LOG.format(unit=self.unit)

    def start(self, node: Node, npd_checks: tuple[str, ...] = tuple(NPD_CHECKS)) -> int:
        """Returns its pid."""
        note = f'note() {{ read -r now _ </proc/uptime; echo "$now $*" >>{self.log}; }}\n'
        node.write(self.log, "")
        return node.spawn(self.unit, note + (self.loop or _install_npd(node, note, npd_checks)))

    def stop(self, node: Node) -> None:
        node.sh(f"systemctl stop {self.unit}")

    def notes(self, node: Node) -> list[Note]:
        return parse_notes(node.sh(f"cat {self.log}"))


def parse_notes(text: str) -> list[Note]:
    return [Note(float(at), what, unit) for at, what, unit in map(str.split, text.splitlines())]


def put_npd_programs(node: Node) -> None:
    folder = Path(os.environ["PEER_NPD"])
    for program in ("node-problem-detector", "health-checker"):
        node.put(folder / program, f"{NPD_FOLDER}/{program}")
    if (folder / "crictl").exists():
        node.put(folder / "crictl", f"{NPD_FOLDER}/crictl")
    else:
        node.write(f"{NPD_FOLDER}/crictl", "#!/bin/sh\nexec timeout 10 ctr -n k8s.io containers ls -q\n", mode=0o755)


def _install_npd(node: Node, note: str, checks: tuple[str, ...]) -> str:
    """Returns the command that runs it."""
    put_npd_programs(node)
    node.write(f"{NPD_FOLDER}/check", f"#!/bin/sh\n{note}{NPD_WRAPPER}", mode=0o755)
    for unit in checks:
        condition = f"{unit.title()}Unhealthy"
        rule = {"type": "permanent", "condition": condition, "reason": condition, "timeout": "3m"}
        monitor = {
            "plugin": "custom",
            "source": f"health-checker-{unit}",
            "pluginConfig": {"invoke_interval": "10s", "timeout": "3m", "concurrency": 1},
            "conditions": [{"type": condition, "reason": "Healthy", "message": f"{unit} answers"}],
            "rules": [rule | {"path": f"{NPD_FOLDER}/check", "args": [unit, *NPD_CHECKS[unit]]}],
        }
        node.write(f"{NPD_FOLDER}/{unit}.json", json.dumps(monitor))
    monitors = ",".join(f"{NPD_FOLDER}/{unit}.json" for unit in checks)
    return f"exec {NPD_FOLDER}/node-problem-detector --enable-k8s-exporter=false --config.custom-plugin-monitor={monitors}"


def peers() -> list[Peer]:
    """node-problem-detector is among them if $PEER_NPD names a folder with its programs."""
    loops = [Peer("docker-ps-loop", DOCKER_PS_LOOP), Peer("client-loop", CLIENT_LOOP)]
    return loops + [Peer("npd")] * bool(os.environ.get("PEER_NPD"))
