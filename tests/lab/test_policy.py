"""The policy, the manual pages, the completion and the catalog, as an operator meets them."""

import re
import subprocess
from pathlib import Path

import pytest
from faults import mounts

ROOT = Path(__file__).resolve().parents[2]
INPUTS = ROOT / "tests/unit/policy/inputs"
DROP_INS = "runtime-watchdog/policy.conf.d"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def without_comments(text):
    return [line.split("#")[0].strip() for line in text.splitlines()]


def complete(*words):
    script = 'source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _runtime_watchdog "$1" "${@: -1}" "${@: -2:1}"'
    completion = ROOT / "config/runtime-watchdog.bash"
    return run("bash", "-c", script + '; echo "${COMPREPLY[@]}"', "-", completion, "true", *words).stdout.split()


def manual(page):
    result = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", ROOT / "docs/man" / page)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_policy_check_and_show_on_files_as_people_type_them(binary, tmp_path):
    clean, typed = (run(binary, "policy", "show", "--policy", INPUTS / name) for name in ("clean.conf", "as-typed.conf"))
    assert "PeriodSec=1min 30s" in without_comments(clean.stdout)
    assert without_comments(typed.stdout) == without_comments(clean.stdout)

    (tmp_path / "shown.conf").write_text(typed.stdout)
    again = run(binary, "policy", "show", tmp_path / "shown.conf")
    assert without_comments(again.stdout) == without_comments(clean.stdout)

    for name, line in {"misspelt-key": 2, "no-section": 1, "budget-without-window": 4, "yaml": 1}.items():
        result = run(binary, "policy", "check", "--policy", INPUTS / f"{name}.conf")
        assert result.returncode == 78
        assert f"{name}.conf:{line}: " in result.stderr
    assert run(binary, "policy", "chek").returncode == 64


def test_the_manual_and_the_completion_know_every_command_and_option(binary):
    page = manual("runtime-watchdog.8")
    commands = re.findall(r"^  ([a-z][a-z-]*) ", run(binary, "--help").stdout, re.MULTILINE)
    assert {"check", "bundle"} <= set(commands)
    for command in commands:
        assert re.search(rf"^ +{command}\b", page, re.MULTILINE), command
        assert command in complete("")
        for option in re.findall(r"--[a-z][a-z-]+", run(binary, command, "--help").stdout):
            assert option in page
            assert option in complete(command, "--"), command
    assert complete("--policy", "x", "policy", "s") == ["show"]
    assert complete("check", "--only", "list,ta") == ["list,tasks"]
    assert "DisruptiveAfterSec=" in manual("runtime-watchdog.conf.5")


@pytest.mark.takes(30)
def test_the_service_reads_drop_ins_and_its_findings_are_in_the_catalog(node, pace):
    node.put(ROOT / "config/runtime-watchdog.catalog", "/usr/lib/systemd/catalog/runtime-watchdog.catalog")
    node.sh("journalctl --update-catalog")
    node.put(ROOT / "config/policy.conf", "/etc/runtime-watchdog/policy.conf")
    node.write(f"/usr/lib/{DROP_INS}/10-masked.conf", "not a policy")
    node.write(f"/usr/lib/{DROP_INS}/20-pace.conf", pace.policy("[Check list]\nPeriodSec=2s\nTimeoutSec=2s\n"))
    node.write(f"/run/{DROP_INS}/30-mode.conf", "[Watchdog]\nMode=observe\n")
    node.sh(f"mkdir -p /etc/{DROP_INS}; ln -s /dev/null /etc/{DROP_INS}/10-masked.conf")
    mode = node.watchdog.cli("policy", "show", "--json").json()["sections"]["Watchdog"]["Mode"]
    assert mode == {"value": "observe", "origin": f"/run/{DROP_INS}/30-mode.conf:2"}

    node.sh(f"chmod o+w /run/{DROP_INS}")
    assert node.watchdog.cli("policy", "check", check=False).code == 78
    node.sh("systemctl start runtime-watchdog", check=False)
    node.wait_until(lambda: "chmod go-w" in node.watchdog.journal(), what="the refusal")
    node.sh(f"chmod o-w /run/{DROP_INS}")

    node.watchdog.start()
    node.watchdog.wait_until_healthy()
    frozen = node.freeze("containerd")
    node.wait_until(lambda: "restart" in node.watchdog.actions("observed"), what="an observed restart")
    assert node.main_pid("containerd") == frozen
    explained = "journalctl -x -u runtime-watchdog | grep 'reasons/RuntimeUnresponsive.md'"
    node.wait_until(lambda: node.ok(explained), what="the catalog's explanation")


@pytest.mark.takes(60)
def test_the_saved_output_of_policy_show_leaves_a_busy_data_volume_alone(k8s_node, pace):
    node = k8s_node
    mounts.start_pod(node, "cache", "emptyDir: {medium: Memory}", "mountPath: /data")
    volume = f"{mounts.pod_folder(node, 'cache')}/volumes/kubernetes.io~empty-dir/data"
    node.sh(f"echo precious >{volume}/file")
    mounts.hold(node, "writer", f"file = open('{volume}/file', 'a')")
    node.watchdog.set_policy(pace.policy(mounts.QUICK))
    saved = node.watchdog.cli("policy", "show").stdout
    assert re.search(r"^Actions=unmount ", saved, re.MULTILINE)
    node.watchdog.start(saved)

    node.delete_pod("cache")
    mounts.wait_for_failed_unmount(node, volume)
    node.wait_until(lambda: "unmount" in node.watchdog.actions("observed"), 300, "the unmount to be withheld")
    assert mounts.is_mounted(node, volume) and node.sh(f"cat {volume}/file") == "precious"
    assert "unmount" not in node.watchdog.actions()


@pytest.mark.takes(15)
def test_policy_check_warns_of_units_that_cannot_start_and_refuses_too_much(node):
    node.write("/etc/systemd/system/pager.service", "[Service]\nExecStart=/bin/true\n")
    node.sh("systemctl mask hidden.service")
    node.watchdog.set_policy("[Rule RuntimeDown]\nActions=start:pager start:pagre\nEscalate=start:hidden\n")
    missing, masked = node.watchdog.cli("policy", "check", "--json").json()["warnings"]
    assert "policy.conf:2: start:pagre.service" in missing and "does not exist" in missing
    assert "policy.conf:3: start:hidden.service" in masked and "is masked" in masked
    for image_build in ("SYSTEMD_OFFLINE=1 {}", "unshare -m sh -c 'mount -t tmpfs -o size=1M none /run; {}'"):
        assert node.sh(image_build.format("runtime-watchdog policy check --json")).json()["warnings"] == []

    node.sh(f"mkdir -p /etc/{DROP_INS}; for i in $(seq 22); do yes '#' | head -c 1M >/etc/{DROP_INS}/$i.conf; done")
    refused = node.watchdog.cli("policy", "check", check=False)
    assert refused.code == 78 and "larger than 256 KiB in all" in refused.stderr
