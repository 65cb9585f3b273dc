"""`repair` lets one held repair go ahead."""

import shlex

import pytest

from faults.daemons import QUICK, results, set_live_restore, watch, wedge
from faults.service import kill_watchdog
from harness import Node, Output


def on_a_terminal(node: Node, command: str, answer: str) -> Output:
    return node.sh(f"script -qec {shlex.quote(command)} /dev/null", stdin=f"{answer}\n", check=False, timeout=240)


def wait_for_hold(node: Node) -> str:
    return node.wait_until(lambda: node.watchdog.status().get("holds"), what="a held repair")[0]["incident"]


@pytest.mark.both_profiles
@pytest.mark.takes(55)
def test_a_held_restart_of_docker_goes_ahead_once_and_only_for_root(node, pace):
    set_live_restore(node, False)
    container = node.container_pid(node.docker_run("web"))
    watch(node, pace.policy(QUICK))
    frozen = wedge(node, "docker")
    held = wait_for_hold(node)

    other = node.sh(f"SUDO_USER=root runuser -u nobody -- runtime-watchdog repair {held} --yes", check=False)
    assert other.code == 77 and "only root may repair" in other.stderr
    shown = node.watchdog.cli("repair", held, check=False)
    assert shown.code == 1 and "1 running container would stop" in shown and "web" in shown and "--yes" in shown.stderr
    plan = node.watchdog.cli("repair", held, "--json", check=False).json()
    assert (plan["action"], plan["containers"], plan["allowed"]) == ("restart docker.service", ["web"], False)
    declined = on_a_terminal(node, f"runtime-watchdog repair {held}", "n")
    assert declined.code == 1 and "[y/N]" in declined
    assert node.watchdog.cli("repair", "99", "--yes", check=False).code == 1
    assert node.watchdog.cli("repair", "--yes", check=False).code == 64
    node.watchdog.cli("pause")
    assert "paused" in node.watchdog.cli("repair", held, "--yes", check=False).stderr
    node.watchdog.cli("resume")
    assert node.main_pid("docker") == frozen and node.alive(container)

    done = node.sh(f"SUDO_USER=ana runtime-watchdog repair {held} --yes --json", timeout=240).json()
    assert done["outcome"] == "recovered" and node.ok("docker ps") and not node.alive(container)
    [incident] = node.watchdog.incidents()
    assert results(incident) == ["dump:done", "restart:held", "restart:done"]
    assert incident["actions"][-1]["allowed_by"] == incident["approval"]["user"] == "ana"
    assert "by ana" in node.watchdog.cli("incidents", held)
    node.wait_until(lambda: "ana has allowed" in node.watchdog.journal(), what="the journal's record")
    again = node.watchdog.cli("repair", held, "--yes", check=False)
    assert again.code == 1 and "has ended" in again.stderr

    container = node.container_pid(node.docker_run("next"))
    node.watchdog.wait_until_healthy()
    frozen = wedge(node, "docker")
    held = wait_for_hold(node)
    kill_watchdog(node)
    assert wait_for_hold(node) == held
    assert node.main_pid("docker") == frozen and node.alive(container)
    confirmed = on_a_terminal(node, f"runtime-watchdog repair {held}", "y")
    assert confirmed.code == 0 and node.main_pid("docker") != frozen
    assert node.watchdog.actions().count("restart") == 2
