"""The measurements that can be taken in one lab node. Each returns rows of the table."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from faults.daemons import DEADLOCK, THROUGH_PROXY, start_proxy
from freeze import GIVE_UP, STOP, Recovery, freeze, survives_a_stall
from harness import Node
from harness.peers import Peer, peers
from meters import Window, check_seconds, cpu_ms

Rows = dict[str, str]

HERE = Path(__file__).resolve().parent
US = "runtime-watchdog"
# Only the limits on repeating a repair are lifted.
MANY_RESTARTS = "[Watchdog]\nBackoffSec=0\n[Rule RuntimeUnresponsive]\nBudget=100/1h\n"
WE_HAVE_NOTICED = f"systemctl show -p StatusText {US} | grep -q RuntimeUnresponsive"
# Docker has no container here, so this is the least that a client program can cost.
IDLE_CLIENT = Peer("idle-client-loop", "while :; do timeout 60 docker ps >/dev/null; sleep 10; done")
CHURN_PERIOD = 2
# By then pods end as often as they start.
CHURN_LEAD = 10
CHURN_LOG = "/run/lab/churn.log"
SLOW_LIST = 40


def spread(values: Sequence[float | None], digits: int = 1) -> str:
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return f"not in {GIVE_UP} s" + (f", in {len(values) - len(known)} of {len(values)}" if known else "")
    median = f"{statistics.median(known):.{digits}f}"
    return median if len(known) == 1 else f"{median} ({max(known):.{digits}f})"


def recovery_rows(name: str, recoveries: list[Recovery], fault: str = "Freeze") -> Rows:
    return {
        f"{fault} to detection by {name}, s": spread([recovery.detected for recovery in recoveries]),
        f"{fault} to answer with {name}, s": spread([recovery.answered for recovery in recoveries]),
    }


@dataclass
class Bench:
    node: Node
    seconds: int
    warm_up: int
    tries: int
    policy: str | None = None  # Of the watchdog, while it runs.
    running_peers: Sequence[Peer] = ()
    started_at: float = 0

    def run_only(self, policy: str | None, others: Sequence[Peer] = ()) -> None:
        """Has the watchdog run with this policy, or not at all, beside these peers. What runs already goes on."""
        if (policy, list(others)) != (self.policy, list(self.running_peers)):
            self.started_at = time.monotonic()
        for peer in set(self.running_peers) - set(others):
            peer.stop(self.node)
        for peer in set(others) - set(self.running_peers):
            peer.start(self.node, npd_checks=("containerd",))
        if policy is None:
            self.node.watchdog.stop()
        else:
            if policy != self.policy:
                self.node.watchdog.start(policy)
            self.node.watchdog.wait_until_healthy()
        self.policy, self.running_peers = policy, others

    def run_warm(self, policy: str, others: Sequence[Peer] = ()) -> None:
        """Start-up work, such as the first sweep of every shim, is no part of the steady cost."""
        self.run_only(policy, others)
        time.sleep(max(self.started_at + self.warm_up - time.monotonic(), 0))

    def cost(self, state: str) -> Rows:
        names = {US: US} | {peer.unit: peer.name for peer in self.running_peers}
        sampled = [unit for unit, name in names.items() if name in (US, "npd")]
        window = Window(self.node, list(names), self.seconds, sampled)
        cpu, pss = window.cpu_ms_a_minute, window.pss_mib
        rows = {f"{state}: PSS of {names[unit]}, MiB": spread(pss[unit]) for unit in sampled}
        rows |= {f"{state}: CPU of {name}, ms a minute": f"{cpu[unit]:.0f}" for unit, name in names.items()}
        if (npd := Peer("npd").unit) in names:
            rows[f"{state}: our PSS / npd's"] = f"{statistics.median(pss[US]) / statistics.median(pss[npd]):.2f}"
            rows[f"{state}: our CPU / npd's"] = f"{cpu[US] / cpu[npd]:.2f}"
        return rows

    def idle(self) -> Rows:
        self.run_warm(MANY_RESTARTS, [*peers(), IDLE_CLIENT])
        return self.cost("Idle")

    def churn(self) -> Rows:
        node = self.node
        self.run_warm(MANY_RESTARTS, [*peers(), IDLE_CLIENT])
        incidents = len(node.watchdog.incidents())
        node.put(HERE / "churn.py", "/run/lab/churn.py")
        command = f"python3 /run/lab/churn.py {CHURN_LEAD + self.seconds} {CHURN_PERIOD}"
        driver = node.spawn("churn", f"{command} >{CHURN_LOG}; echo finished >>{CHURN_LOG}")
        time.sleep(CHURN_LEAD)
        before, start = len(node.sh(f"cat {CHURN_LOG}").split()), time.monotonic()
        rows = self.cost("Churn")
        events, minutes = node.sh(f"cat {CHURN_LOG}").split()[before:], (time.monotonic() - start) / 60
        node.wait_until(lambda: not node.alive(driver), 180, "the churn to end")
        assert node.ok(f"grep -q finished {CHURN_LOG}"), node.journal("churn")
        for event in ("started", "ended"):
            rows[f"Churn: pods {event} a minute, of {60 // CHURN_PERIOD}"] = f"{events.count(event) / minutes:.1f}"
        return rows | {"Churn: our incidents": str(len(node.watchdog.incidents()) - incidents)}

    def check(self) -> Rows:
        self.run_only(self.policy or MANY_RESTARTS)
        return {"`check`, s": spread([check_seconds(self.node) for _ in range(10)], digits=2)}

    def reconnect(self) -> Rows:
        self.run_only(MANY_RESTARTS + "[Metrics]\nListen=127.0.0.1:9781\n")
        self.node.put(HERE / "reconnect.py", "/opt/reconnect.py")
        self.node.wait_until(lambda: self.node.sh("ss -Hltn sport = :9781"), what="the metrics listener")
        rows = {}
        for target, title in {"control": "control socket", "metrics": "metrics port"}.items():
            before = cpu_ms(self.node, US)
            answers = self.node.sh(f"runuser -u nobody -- python3 /opt/reconnect.py {target} {min(self.seconds, 30)}")
            percent = (cpu_ms(self.node, US) - before) / answers.seconds / 10
            rows[f"Reconnecting to the {title}: our CPU, % of a core"] = f"{percent:.2f}"
            rows[f"Reconnecting to the {title}: answers a second"] = f"{int(answers) / answers.seconds:.0f}"
        return rows

    def caused(self) -> Rows:
        """The kubelet is stopped meanwhile: its own calls vary by more than all of ours."""
        self.run_warm(MANY_RESTARTS)
        self.node.sh("systemctl stop kubelet")
        with_us = Window(self.node, ["containerd"], self.seconds).cpu_ms_a_minute["containerd"]
        self.run_only(None)
        without = Window(self.node, ["containerd"], self.seconds).cpu_ms_a_minute["containerd"]
        self.node.sh("systemctl start kubelet")
        return {"CPU that we cause in containerd and its shims, % of a core": f"{(with_us - without) / 600:.2f}"}

    def recoveries_from(self, fault: str) -> list[Recovery]:
        recoveries = []
        for index in range(self.tries):
            self.run_only(MANY_RESTARTS)
            # The faults are spread evenly over the 5 s between two lists, which a few random draws are not.
            time.sleep(5 + 5 * (index + 0.5) / self.tries)
            recoveries.append(freeze(self.node, WE_HAVE_NOTICED, fault))
        return recoveries

    def freeze(self) -> Rows:
        return recovery_rows(US, self.recoveries_from(STOP))

    def deadlock(self) -> Rows:
        return recovery_rows(US, self.recoveries_from(DEADLOCK.format(pid="$pid")), "Deadlock")

    def stall(self) -> Rows:
        self.run_only(MANY_RESTARTS)
        return {f"Restarts by {US} for a 10 s stall": "none" if survives_a_stall(self.node, 10) else "RESTARTED"}

    def slow(self) -> Rows:
        node = self.node
        if not node.main_pid("proxy"):
            start_proxy(node)
        self.run_only(MANY_RESTARTS + THROUGH_PROXY)
        pid = node.main_pid("containerd")
        node.write("/run/proxy-mode", f"slow {SLOW_LIST} {SLOW_LIST}")
        node.watchdog.wait_for_finding("RuntimeSlow", runtime="containerd")
        time.sleep(max(self.seconds, SLOW_LIST))
        node.write("/run/proxy-mode", "pass")
        restarts = "none" if node.main_pid("containerd") == pid else "RESTARTED"
        return {f"Restarts by {US} while every list takes {SLOW_LIST} s": restarts}

    def peer_freeze(self, peer: Peer) -> Rows:
        self.run_only(None)
        self.run_only(None, [peer])
        time.sleep(5)
        return recovery_rows(peer.name, [freeze(self.node, f"grep -q detected {peer.log}")])


# In the order in which they run: what restarts a daemon comes after what measures a cost.
STAGES: dict[str, Callable[[Bench], Rows]] = {
    "idle": Bench.idle,
    "churn": Bench.churn,
    "check": Bench.check,
    "reconnect": Bench.reconnect,
    "caused": Bench.caused,
    "freeze": Bench.freeze,
    "deadlock": Bench.deadlock,
    "stall": Bench.stall,
    "slow": Bench.slow,
    **{peer.name: partial(Bench.peer_freeze, peer=peer) for peer in peers()},
}
