"""summary.py STATUS REPORT...: sums JUnit reports into one line.

A report that is missing counts as a failure, as does a skipped test, and as does a STATUS other
than 0 that no failed test accounts for.
"""

import sys
from xml.etree import ElementTree


def has_passed(case: ElementTree.Element) -> bool:
    return not any(child.tag in ("failure", "error", "skipped") for child in case)


def outcomes(report: str) -> list[tuple[str, bool]]:
    try:
        cases = ElementTree.parse(report).iter("testcase")
    except (OSError, ElementTree.ParseError):
        cases = iter(())
    results = [(f"{case.get('classname', '')} {case.get('name')}", has_passed(case)) for case in cases]
    return results or [(f"no results in {report}", False)]


def main(status: str, *reports: str) -> int:
    results = [result for report in reports for result in outcomes(report)]
    failed = [name for name, passed in results if not passed]
    if status != "0" and not failed:
        failed = [f"a step exited {status}"]
    for name in failed:
        print("FAILED", name.strip())
    print(f"{sum(passed for _, passed in results)} passed, {len(failed)} failed")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
