"""The records of a campaign, as Markdown."""

from __future__ import annotations

from statistics import median
from typing import Any, Callable, Iterable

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
        "Events in a pair": share(faults + harmless, lambda record: record["with"]),
        "Events after which a finding stayed": sum(not record["cleared"] for record in records),
        "Events that the lab failed to play": sum(bool(record["error"]) for record in records),
    }


def contenders_table(records: list[Record]) -> str:
    columns = {name: summary(own) for name, own in grouped(records, "contender").items()}
    rows = [[measure, *(column[measure] for column in columns.values())] for measure in summary([])]
    return table(["measure", *columns], rows)


def faults_table(records: list[Record]) -> str:
    rows = [
        [name, share(own, lambda record: not is_misnamed(record)), seconds(own, "named_after"),
         share(own, lambda record: record["recovered_after"]) if own[0]["repairable"] else "",
         seconds(own, "recovered_after")]
        for name, own in sorted(grouped(played(records), "event").items())
    ]
    return table(["fault", "named rightly", "after, s (median, worst)", "recovered", "after, s (median, worst)"], rows)


def growth_table(samples: list[growth.Sample]) -> str:
    rows = []
    for number, (_, own) in enumerate(sorted(grouped(samples, "node").items()), 1):
        quarters = [growth.quarters(own, measure) for measure in growth.MEASURES]
        cells = [f"{each[0]:.0f} → {each[-1]:.0f}" if each else "" for each in quarters]
        rows.append([number, own[-1]["seconds"] // 60, len({each["pid"] for each in own}) - 1, *cells])
    return table(["node", "minutes", "own restarts", *growth.MEASURES.values()], rows)


def render(lines: list[Record]) -> str:
    records = [line for line in lines if "event" in line]
    parts = [contenders_table(records)]
    for name, own in grouped(records, "contender").items():
        parts += [f"{name}, by fault:", faults_table(own)]
    if samples := [line for line in lines if "pss_kib" in line]:
        parts += ["The watchdog's medians in the first and the last quarter, after warm-up:", growth_table(samples)]
    return "\n\n".join(parts)
