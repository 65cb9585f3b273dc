"""The watchdog in a lab node, driven through systemd and its command line as an operator would."""

from __future__ import annotations

import json
import shlex
from typing import TYPE_CHECKING, Any, NamedTuple

from .waiting import PATIENCE, wait_until

if TYPE_CHECKING:
    from .node import Node, Output

Json = dict[str, Any]

UNIT = "runtime-watchdog.service"
POLICY = "/etc/runtime-watchdog/policy.conf"


def matching(items: list[Json], **fields: Any) -> list[Json]:
    """The items that have these values. A value of None matches anything."""
    return [item for item in items if all(value in (None, item.get(key)) for key, value in fields.items())]


class Report(NamedTuple):
    """The exit code and the JSON of `check`."""

    code: int
    json: Json

    def findings(self, reason: str | None = None, **fields: Any) -> list[Json]:
        return matching(self.json.get("findings", []), reason=reason, **fields)

    @property
    def reasons(self) -> list[str]:
        return [finding["reason"] for finding in self.findings()]


class Watchdog:
    def __init__(self, node: Node) -> None:
        self._node = node

    def cli(self, *arguments: str, check: bool = True, timeout: float = PATIENCE) -> Output:
        return self._node.sh(shlex.join(["runtime-watchdog", *arguments]), check=check, timeout=timeout)

    def set_policy(self, policy: str) -> None:
        self._node.write(POLICY, policy)

    def start(self, policy: str | None = None) -> None:
        """Starts or restarts the service, after writing the policy if one is given."""
        if policy is not None:
            self.set_policy(policy)
        self._node.sh(f"systemctl restart {UNIT}")

    def stop(self) -> None:
        self._node.sh(f"systemctl stop {UNIT}")

    def pid(self) -> int:
        return self._node.main_pid(UNIT)

    def check(self, *arguments: str) -> Report:
        output = self.cli("check", "--json", *arguments, check=False)
        return Report(output.code, output.json())

    def status(self) -> Json:
        """The service's view, or {} while it does not answer."""
        return json.loads(self.cli("status", "--json", check=False) or "{}")

    def findings(self, reason: str | None = None, **fields: Any) -> list[Json]:
        return matching(self.status().get("findings", []), reason=reason, **fields)

    def incidents(self, reason: str | None = None, outcome: str | None = None, **fields: Any) -> list[Json]:
        return matching(self.cli("incidents", "--json").json(), reason=reason, outcome=outcome, **fields)

    def actions(self, result: str | None = "done") -> list[str]:
        """The names of the actions with this result, over all incidents, oldest first."""
        taken = [action for incident in self.incidents() for action in incident.get("actions", [])]
        return [action["action"] for action in matching(taken, result=result)]

    def journal(self) -> str:
        return self._node.journal(UNIT)

    def wait_until_healthy(self, timeout: float = PATIENCE) -> None:
        __tracebackhide__ = True
        wait_until(lambda: self.status().get("verdict") == "healthy", timeout, "a healthy status")

    def wait_for_finding(self, reason: str, timeout: float = PATIENCE, **fields: Any) -> Json:
        __tracebackhide__ = True
        return wait_until(lambda: self.findings(reason, **fields), timeout, f"the finding {reason} {fields or ''}")[0]

    def wait_for_incident(
        self, reason: str, outcome: str | None = None, timeout: float = PATIENCE, **fields: Any
    ) -> Json:
        """The newest such incident. A service that is restarting meanwhile is no failure."""
        __tracebackhide__ = True

        def found() -> list[Json]:
            incidents = json.loads(self.cli("incidents", "--json", check=False) or "[]")
            return matching(incidents, reason=reason, outcome=outcome, **fields)

        return wait_until(found, timeout, f"a {reason} incident that is {outcome or 'there'}")[-1]

    def diagnostics(self) -> str:
        return self._node.sh(
            f"""
            set +e -x
            exec 2>&1
            timeout 20 runtime-watchdog status
            timeout 20 runtime-watchdog incidents --json | head -c 6000
            timeout 20 journalctl -q -o short-precise -n 80 -u {UNIT}
            timeout 20 journalctl -q -o short-precise -n 20 _PID=1
            """,
            check=False,
        ).stdout
