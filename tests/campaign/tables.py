"""The records of a campaign, as Markdown."""

from __future__ import annotations

from statistics import median
from typing import Any, Callable, Iterable

import control
import growth
from score import is_misnamed

Record = dict[str, Any]


def table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    header = list(header)
    lines = [f"| {' | '.join(map(str, row))} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def grouped(records: list[Record], key: str) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record[key], []).append(record)
    return groups


def played(records: list[Record], fault: bool = True) -> list[Record]:
    return [record for record in records if record["fault"] == fault and not record["error"]]


def share(records: list[Record], passes: Callable[[Record], object]) -> str:
    return f"{sum(bool(passes(record)) for record in records)} of {len(records)}"


def seconds(records: list[Record], key: str) -> str:
    values = [record[key] for record in records if record[key] is not None]
    return f"{median(values):.0f}, {max(values):.0f}" if values else ""


def was_detected(record: Record) -> bool:
    return record["named_after"] is not None or bool(record["wrong_claims"])


def summary(records: list[Record]) -> dict[str, object]:
    faults, harmless = played(records), played(records, fault=False)
    repairable = [record for record in faults if record["repairable"]]
    return {
        "Faults detected": share(faults, was_detected),
        "Right culprit, and no wrong one": share(faults, lambda record: not is_misnamed(record)),
        "Recovered, of those that have a safe repair": share(repairable, lambda record: record["recovered_after"]),
        "Harmless events with a false alarm": share(harmless, lambda record: record["wrong_claims"]),
        "Needless repairs": sum(len(record["needless_repairs"]) for record in records),
        "Healthy containers lost": sum(len(record["lost_containers"]) for record in records),
        "Worse than the control": share([record for record in records if "worse" in record], lambda record: record["worse"]),
        "Events in a pair": share(faults + harmless, lambda record: record["with"]),
        "Events after which a finding stayed": sum(not record["cleared"] for record in records),
        "Events that the lab failed to play": sum(bool(record["error"]) for record in records),
    }


def contenders_table(records: list[Record]) -> str:
    columns = {}
    for name, own in grouped(records, "contender").items():
        columns[name] = summary(own)
        if len(profiles := grouped(own, "profile")) > 1:
            columns |= {f"on {profile}": summary(each) for profile, each in sorted(profiles.items(), reverse=True)}
    rows = [[measure, *(column[measure] for column in columns.values())] for measure in summary([])]
    return table(["measure", *columns], rows)


def faults_table(records: list[Record]) -> str:
    profiles = sorted(grouped(records, "profile"), reverse=True)
    rows = []
    for name, own in sorted(grouped(played(records), "event").items()):
        by_profile = grouped(own, "profile")
        named = [share(by_profile[each], lambda record: not is_misnamed(record)) if each in by_profile else "" for each in profiles]
        recovered = share(own, lambda record: record["recovered_after"]) if own[0]["repairable"] else ""
        rows.append([name, *named, seconds(own, "named_after"), recovered, seconds(own, "recovered_after")])
    after = "after, s (median, worst)"
    return table(["fault", *(f"named rightly on {each}" for each in profiles), after, "recovered", after], rows)


def worse_table(records: list[Record]) -> str:
    rows = [[each["contender"], each["node"], each["tag"], each["with"] or "", "; ".join(each["worse"])] for each in records]
    return table(["contender", "node", "event", "beside", "worse than the control"], rows)


def growth_table(samples: list[growth.Sample]) -> str:
    rows = []
    for name, own in grouped(samples, "node").items():
        row = [int(name.rpartition("-")[2]), own[0]["profile"], own[-1]["seconds"] // 60, len({each["pid"] for each in own} - {0}) - 1]
        if warm := growth.warm(own):
            row += ["{:.0f} → {:.0f}".format(*growth.ends(warm, measure)) for measure in growth.MEASURES]
            row += [f"{growth.per_hour(warm, measure):+.0f}" for measure in growth.MEMORY]
        rows.append(row)
    slopes = [f"{growth.MEASURES[measure]} an hour" for measure in growth.MEMORY]
    return table(["node", "profile", "minutes", "own restarts", *growth.MEASURES.values(), *slopes], sorted(rows))


def render(lines: list[Record]) -> str:
    records = [line for line in lines if "event" in line and line["contender"] != control.NAME]
    parts = [contenders_table(records)]
    if controls := [line for line in lines if line.get("contender") == control.NAME]:
        parts.append(f"The control played {share(controls, lambda record: not record['error'])} events.")
    if worse := [record for record in records if record.get("worse")]:
        parts.append(worse_table(worse))
    for name, own in grouped(records, "contender").items():
        parts += [f"{name}, by fault:", faults_table(own)]
    if samples := [line for line in lines if "pss_kib" in line]:
        title = f"The watchdog after {growth.WARM_UP_SECONDS // 60} minutes of warm-up: its first and last quarter, and the slope:"
        parts += [title, growth_table(samples)]
    return "\n\n".join(parts)
