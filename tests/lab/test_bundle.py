"""`bundle`, on a wedged node that holds secrets."""

import pytest

IN_ENVIRONMENT = "env-5f1c9a7e42d0"
IN_VOLUME = "vol-83be61d7c9aa"
IN_ARGUMENTS = "arg-0d94e2b7716c"
IN_POLICY = "pol-6a27c05fe3b8"
# Too short to look like a token.
IN_ALERT = "hunter2"

# The canary prints both secrets and fails.
POLICY = f"""
[Exec leaky]
Container=web
Command=sh -c "echo $PLAIN; cat /data/plain; exit 1" {IN_POLICY}
PeriodSec=2s
FailureThreshold=1

[Alert leaky]
Command=sh -c "cat /root/alert-token >&2; echo $0 >&2; exit 1" {IN_POLICY}
On=opened

[Rule ExecFailed]
Actions=reboot-required

[Rule RuntimeUnresponsive]
Actions=dump
"""


def unpack(node, path):
    node.sh(f"rm -rf /root/unpacked; mkdir /root/unpacked; tar -xzf {path} -C /root/unpacked --strip-components=1")
    names = node.sh("cd /root/unpacked; find . -type f -printf '%P\\n'").split()
    return {name: node.sh(f"cat /root/unpacked/{name}") for name in names}


@pytest.mark.takes(70)
def test_a_bundle_from_a_wedged_node_shows_the_fault_and_keeps_the_secrets(node, pace):
    node.write("/srv/data/plain", IN_VOLUME)
    node.write("/root/alert-token", IN_ALERT + "\n")
    options = f"-e PLAIN={IN_ENVIRONMENT} -v /srv/data:/data --label plain={IN_ARGUMENTS}"
    container = node.docker_run("web", "sh", "-c", "sleep 3600; true", IN_ARGUMENTS, options=options)
    node.watchdog.start(pace.policy("[Check list]\nPeriodSec=2s\nTimeoutSec=2s\n", always=POLICY))
    printed = node.sh("docker exec web sh -c 'echo $PLAIN; cat /data/plain'")
    assert IN_ENVIRONMENT in printed and IN_VOLUME in printed
    node.watchdog.wait_for_incident("ExecFailed")
    node.wait_until(lambda: IN_ALERT in node.watchdog.journal(), what="the alert to fail and print its token")

    node.sh("cd /root; runtime-watchdog bundle")
    before = unpack(node, "/root/runtime-watchdog-*.tar.gz")
    assert container in before["runtimes.txt"]
    assert "ExecFailed" in before["check.json"]
    assert "the alert leaky fails" in before["status.json"]
    program, version = node.sh(f"command -v {node.oci_runtime}"), node.sh(f"{node.oci_runtime} --version").split()[2]
    assert f"\n{node.oci_runtime} {version}, {program}, for docker" in before["versions.txt"]

    frozen = node.freeze("containerd")
    node.wait_until(lambda: "dump" in node.watchdog.actions(), what="a dump")
    node.write("/root/b.tar.gz", "an older file that all could read", mode=0o644)
    node.watchdog.cli("bundle", "-o", "/root/b.tar.gz", timeout=60)
    assert node.sh("stat -c '%a %U' /root/b.tar.gz") == "600 root"
    wedged = unpack(node, "/root/b.tar.gz")
    for name in ("check.json", "status.json", "incidents.json", "journal/runtime-watchdog.txt"):
        assert "RuntimeUnresponsive" in wedged[name], name
    assert any(name.startswith("dumps/") for name in wedged)
    assert f"\n{frozen}\t1\tT\t" in wedged["processes.txt"]
    assert "containerd.service" in wedged["journal/units.txt"]

    node.watchdog.set_policy(f"[Exec leaky]\nCommand=login '{IN_POLICY}\n")
    node.sh("systemctl reload runtime-watchdog", check=False)
    node.wait_until(lambda: "policy.conf:2: Command=" in node.watchdog.journal(), what="the complaint about the policy")
    node.freeze("runtime-watchdog")
    node.sh("runtime-watchdog bundle -o - >/root/c.tar.gz", timeout=60)
    worst = unpack(node, "/root/c.tar.gz")
    assert "RuntimeUnresponsive" in worst["check.json"]
    assert "policy.conf:2" in worst["README.txt"]

    for parts in (before, wedged, worst):
        for secret in (IN_ENVIRONMENT, IN_VOLUME, IN_ARGUMENTS, IN_POLICY, IN_ALERT):
            assert not [name for name, text in parts.items() if secret in text], secret

    node.thaw(frozen)
    refused = node.sh("setpriv --reuid=nobody runtime-watchdog bundle -o /tmp/b.tar.gz", check=False)
    assert refused.code == 77 and "root" in refused.stderr
    node.sh("ln -s /root/elsewhere /root/link")
    assert not node.ok("runtime-watchdog bundle -o /root/link")
    assert node.ok("test -L /root/link && test ! -e /root/elsewhere")
