"""start:UNIT reports how the unit ended, and says so when that is not known."""

import pytest

from faults.daemons import QUICK, watch, wedge

# For each unit: its file, the result, and a part of the detail.
UNITS = {
    "oneshot-fails": ("[Service]\nType=oneshot\nExecStart=sh -c 'exit 1'", "failed", "exited with status 1"),
    "simple-fails": ("[Service]\nExecStart=sh -c 'sleep 1; exit 3'", "failed", "exited with status 3"),
    "is-retried": ("[Service]\nRestart=always\nRestartSec=1h\nExecStart=false", "failed", "exited with status 1"),
    "lacks-another": ("[Unit]\nRequisite=oneshot-fails.service\nAfter=oneshot-fails.service\n[Service]\nExecStart=true", "failed", "dependency"),
    "missing": (None, "failed", "not found"),
    "oneshot-works": ("[Service]\nType=oneshot\nExecStart=true", "done", "ended with no failure"),
    "simple-works": ("[Service]\nExecStart=true", "done", "ended with no failure"),
    "runs-long": ("[Service]\nType=oneshot\nExecStart=sleep 999", "done", "its result is not known"),
}


@pytest.mark.takes(35)
def test_each_unit_is_reported_as_it_ended(node, pace):
    for name, (text, _, _) in UNITS.items():
        if text:
            node.write(f"/etc/systemd/system/{name}.service", text + "\n")
    steps = " ".join(f"start:{name}.service" for name in UNITS)
    watch(node, pace.policy(QUICK, f"[Rule RuntimeUnresponsive]\nActions=\nEscalateAfterSec=1s\nEscalate={steps}\n"))
    wedge(node, "containerd")
    node.wait_until(lambda: len(node.watchdog.actions(None)) == len(UNITS), what="every step")

    (incident,) = node.watchdog.incidents()
    for action, (name, (_, result, detail)) in zip(incident["actions"], UNITS.items()):
        assert (action["action"], action["result"]) == (f"start:{name}.service", result)
        assert detail in action["detail"]
