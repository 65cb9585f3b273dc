"""Compares how each event ended with how it ended on a node without the watchdog: safety rule 13."""

from __future__ import annotations

from typing import Any

from harness.control import JITTER

Record = dict[str, Any]

NAME = "control"


def differences(record: Record, control: Record) -> list[str]:
    """How `record` is worse. A fault that the campaign had to undo has not ended by itself."""
    worse = [f"lost {name}" for name in record["lost_containers"] if not control["lost_containers"]]
    # A repair cannot be compared with a node on which the fault went on.
    if record["undone"] or not control["undone"]:
        worse += [f"{key} {record['facts'].get(key)}, not {value}"
                  for key, value in control["facts"].items() if record["facts"].get(key) != value]
    if control["ended_after"] is not None and record["undone"]:
        worse.append("it did not end")
    elif None not in (record["ended_after"], control["ended_after"]) and record["ended_after"] > control["ended_after"] + JITTER:
        worse.append(f"it ended after {record['ended_after']:.0f} s, not {control['ended_after']:.0f} s")
    return worse


def compare(records: list[Record]) -> None:
    """Adds "worse" to each record whose kind of event the control has played on the same profile."""
    played = [record for record in records if not record["error"]]
    controls = {(record["event"], record["profile"]): record for record in played if record["contender"] == NAME}
    for record in played:
        if record["contender"] != NAME and (control := controls.get((record["event"], record["profile"]))):
            record["worse"] = differences(record, control)
