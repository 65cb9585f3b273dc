"""The DEB and the RPM: what they hold, and what they do to a node that is at work."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass

import pytest
from faults.daemons import wedge
from faults.tasks import daemon_pids, task_pids
from harness import REPOSITORY, Packages, wait_until
from harness.packages import CLOUD_TOOLS, pretend_rpm_knows_the_libraries

UNIT = "runtime-watchdog.service"
STATE = "/var/lib/runtime-watchdog"
SHARE = "/usr/share/runtime-watchdog"
QUICK = "[Check list]\nPeriodSec=2s\nTimeoutSec=3s\n"


@dataclass
class Manager:
    suffix: str
    install: str
    remove: str
    purge: str


DPKG = Manager(".deb", "dpkg --install", "dpkg --remove runtime-watchdog", "dpkg --purge runtime-watchdog")
# rpm's database on Debian knows nothing of the node's libraries. It has no purge either.
RPM = Manager(".rpm", "rpm --upgrade --nodeps", "rpm --erase runtime-watchdog", "")
each_manager = pytest.mark.parametrize("manager", [DPKG, RPM], ids=["deb", "rpm"])


def install(node, manager, packages):
    node.put(packages.file(manager.suffix), f"/root/package{manager.suffix}")
    node.sh(f"{manager.install} /root/package{manager.suffix}", timeout=300)


def host(*command, **options):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def recover_frozen_containerd(node):
    node.watchdog.wait_until_healthy()
    frozen = node.freeze("containerd")
    assert not node.ok("ctr version", timeout=2)
    incident = node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", timeout=240)
    assert node.main_pid("containerd") != frozen
    return incident


@pytest.mark.takes(120)
def test_lintian_and_rpmlint_report_no_errors(packages):
    built = packages()
    host("lintian", "--allow-root", "--fail-on", "error", built.file(".deb"))
    assert " 0 errors" in host("rpmlint", "--rpmlintrc", REPOSITORY / "packaging/rpm/rpmlintrc", built.file(".rpm"))


def test_the_program_is_stripped_and_the_sbom_names_what_is_linked_in(packages):
    built = packages()
    assert ".symtab" not in host("readelf", "--sections", "--wide", built.program)
    assert len(list((built.folder / "debug").iterdir())) >= 1

    components = json.loads(built.file(".cdx.json").read_text())["components"]
    versions = {component["name"]: component["version"] for component in components}
    assert versions["grpc"] == host("dpkg-query", "-Wf", "${source:Version}", "libgrpc-dev")
    assert {"protobuf", "abseil", "c-ares"} <= set(versions)
    assert "openssl" not in versions
    licenses = (built.folder / "THIRD-PARTY-LICENSES").read_text()
    assert all(f"\n{name} {version}\n" in licenses for name, version in versions.items())


def test_a_program_that_needs_another_library_is_refused():
    result = subprocess.run([REPOSITORY / "packaging/check-portable", shutil.which("protoc")], capture_output=True, text=True)
    assert result.returncode == 1
    assert "libstdc++.so.6" in result.stderr


@pytest.mark.takes(120)
def test_packaging_again_gives_the_same_bytes_and_signs_with_a_key(packages, tmp_path):
    keys = {**os.environ, "GNUPGHOME": str(tmp_path)}
    try:
        host("gpg", "--batch", "--passphrase", "", "--quick-generate-key", "lab-key", "rsa2048", env=keys)
        signed = Packages.build(tmp_path / "dist", GNUPGHOME=str(tmp_path), SIGNING_KEY="lab-key")
        host("gpg", "--verify", "SHA256SUMS.asc", "SHA256SUMS", cwd=signed.folder, env=keys)
        host("gpg", "--armor", "--output", tmp_path / "key.asc", "--export", "lab-key", env=keys)
    finally:
        host("gpgconf", "--kill", "gpg-agent", env=keys)
    host("sha256sum", "--check", "SHA256SUMS", cwd=signed.folder)
    rpmkeys = ["rpmkeys", "--dbpath", tmp_path / "rpmdb"]
    host(*rpmkeys, "--import", tmp_path / "key.asc")
    assert "signatures OK" in host(*rpmkeys, "--checksig", signed.file(".rpm"))

    assert signed.file(".deb").read_bytes() == packages().file(".deb").read_bytes()
    host("rpmsign", "--delsign", "--define", "_gpg_name lab-key", signed.file(".rpm"))
    header_and_payload = ["rpm", "--dbpath", tmp_path / "rpmdb", "-qp", "--qf", "%{SHA256HEADER} %{PAYLOADDIGEST}"]
    assert host(*header_and_payload, signed.file(".rpm")) == host(*header_and_payload, packages().file(".rpm"))


@pytest.mark.takes(180)
@each_manager
def test_install_upgrade_and_removal_disturb_no_container(boot, packages, pace, manager):
    first, second = packages(1), packages(2)
    node = boot()
    node.docker_run("web")
    assert not node.ok("command -v cc || command -v make")

    def bystanders():
        return node.main_pid("containerd"), node.main_pid("docker"), node.container_pid("web")

    before = bystanders()
    install(node, manager, first)
    node.sh(f"systemctl is-enabled {UNIT}; systemctl is-active {UNIT}")
    assert bystanders() == before
    for file in [*REPOSITORY.glob("config/kubernetes/*"), *REPOSITORY.glob("config/alerts/*")]:
        assert node.sh(f"cat {SHARE}/{file.parent.name}/{file.name}").stdout == file.read_text()
    node.sh(f"test -x {SHARE}/alerts/webhook; {SHARE}/alerts/alertmanager --help")

    policy = pace.policy(QUICK, always="[Rule RuntimeUnresponsive]\nBudget=1/1h\n")
    node.watchdog.start(policy)
    incident = recover_frozen_containerd(node)
    assert bystanders()[1:] == before[1:]
    before, old_watchdog = bystanders(), node.watchdog.pid()

    install(node, manager, second)
    assert node.watchdog.pid() not in (0, old_watchdog)
    assert node.sh("cat /etc/runtime-watchdog/policy.conf") == policy.strip()
    assert node.watchdog.incidents(id=incident["id"], outcome="recovered")

    # The one restart of the budget is still spent.
    node.watchdog.wait_until_healthy()
    node.freeze("containerd")
    node.watchdog.wait_for_incident("RuntimeUnresponsive", "escalated", timeout=240)
    node.thaw("containerd")
    assert bystanders() == before

    watchdog = node.watchdog.pid()
    node.sh(manager.remove)
    assert not node.alive(watchdog)
    assert not node.ok("test -e /usr/bin/runtime-watchdog")
    assert node.sh(f"ls {STATE}")
    if manager.purge:
        node.sh(manager.purge)
        assert not node.ok(f"test -e {STATE}")
    assert node.sh(f"find /etc/systemd/system -name {UNIT}") == ""
    assert bystanders() == before
    assert node.sh("docker exec web echo alive") == "alive"


@pytest.mark.takes(60)
@pytest.mark.parametrize("old", ["this build", pytest.param("OLD_RPM", marks=pytest.mark.needs_old_rpm)])
def test_dnf_installs_upgrades_and_removes_the_rpm(boot, packages, pace, old):
    first = os.environ[old] if old == "OLD_RPM" else packages(1).file(".rpm")
    second = packages(1 if old == "OLD_RPM" else 2)
    node = boot(**CLOUD_TOOLS)
    node.put(first, "/root/dist/old.rpm")
    node.put(second.file(".rpm"), "/root/dist/new.rpm")
    pretend_rpm_knows_the_libraries(node)
    node.docker_run("web")
    container = node.container_pid("web")

    node.sh("dnf -y install /root/dist/old.rpm", timeout=300)
    node.sh(f"systemctl is-enabled {UNIT}; systemctl is-active {UNIT}")
    policy = pace.policy(QUICK, always="[Rule RuntimeUnresponsive]\nBudget=1/1h\n")
    node.watchdog.start(policy)
    incident = recover_frozen_containerd(node)
    old_watchdog, daemons = node.watchdog.pid(), daemon_pids(node)

    node.sh("dnf -y upgrade /root/dist/new.rpm", timeout=300)
    assert node.sh("rpm -q runtime-watchdog") == second.file(".rpm").stem
    assert node.watchdog.pid() not in (0, old_watchdog)
    node.sh(f"systemctl is-enabled {UNIT}; cmp /proc/{node.watchdog.pid()}/exe /usr/bin/runtime-watchdog")
    assert node.sh("cat /etc/runtime-watchdog/policy.conf") == policy.strip()
    node.watchdog.wait_until_healthy()
    assert node.watchdog.incidents(id=incident["id"], outcome="recovered")
    assert [(b["used"], b["limit"]) for b in node.watchdog.status()["budgets"] if b["used"]] == [(1, 1)]

    watchdog = node.watchdog.pid()
    node.sh("dnf -y remove runtime-watchdog", timeout=300)
    assert not node.alive(watchdog)
    assert node.sh(f"find /usr/bin/runtime-watchdog {SHARE} /etc/systemd/system -path '*runtime-watchdog*'", check=False) == ""
    assert node.sh("cat /etc/runtime-watchdog/policy.conf.rpmsave") == policy.strip()
    assert node.sh(f"ls {STATE}")
    assert daemon_pids(node) == daemons and node.alive(container)


@pytest.mark.takes(120)
@each_manager
def test_removal_clears_the_node_conditions(boot, packages, pace, manager):
    built = packages()
    node = boot(kubernetes=True)
    install(node, manager, built)
    node.watchdog.start(pace.policy(QUICK, always="[Watchdog]\nMode=observe\n[Kubernetes]\nAccess=write\n"))

    def runtime_is_called_unhealthy():
        conditions = node.api(f"/api/v1/nodes/{node.hostname}")["status"]["conditions"]
        return any(c["type"] == "ContainerRuntimeUnhealthy" and c["status"] == "True" for c in conditions)

    node.watchdog.wait_until_healthy()
    node.freeze("containerd")
    wait_until(runtime_is_called_unhealthy, 240, "the condition")
    node.sh(manager.remove)
    assert not runtime_is_called_unhealthy()


def test_the_bare_program_diagnoses_a_sick_node(boot, packages):
    program = packages().program
    node = boot()
    node.put(program, "/root/watchdog")
    node.freeze("containerd")
    output = node.sh("/root/watchdog check --json", check=False)
    assert output.code == 1
    assert ("RuntimeUnresponsive", "containerd") in [(f["reason"], f.get("runtime")) for f in output.json()["findings"]]
    assert not node.ok(f"test -e {STATE}")


@pytest.mark.takes(150)
def test_the_deb_brings_back_both_daemons_on_a_current_node(boot, packages, pace):
    built = packages()
    node = boot(kubernetes=True, PROFILE="current")
    # On a hybrid host the line is there already. This mount puts it there on any other.
    node.sh("""
        grep -q name=systemd /proc/1/cgroup || mount --mkdir -t cgroup -o none,name=systemd cgroup /run/stray
        grep -x '[0-9]*:name=systemd:/' /proc/$(systemctl show -P MainPID containerd)/cgroup
        """)
    node.pods("pod")
    node.docker_run("web")
    node.docker_run("db", options="--restart=always")
    before = task_pids(node)
    assert len(before) == 4
    install(node, DPKG, built)
    node.watchdog.start(pace.policy(QUICK))

    for daemon in ("containerd", "docker"):
        node.watchdog.wait_until_healthy()
        frozen = wedge(node, daemon)
        node.watchdog.wait_for_incident("RuntimeUnresponsive", "recovered", timeout=240, runtime=daemon)
        assert node.main_pid(daemon) != frozen
        assert task_pids(node) == before
        assert node.sh("docker inspect -f '{{.State.Status}} {{.RestartCount}}' web db").splitlines() == ["running 0"] * 2

    assert node.watchdog.actions().count("restart") == 2
    node.pods("new")
    (container,) = node.pod("pod")["status"]["containerStatuses"]
    assert container["ready"] and container["restartCount"] == 0


@pytest.mark.takes(100)
def test_the_deb_does_its_job_on_glibc_2_34(boot, packages, pace, tmp_path):
    if not shutil.which("micromamba"):
        pytest.skip("glibc 2.34 comes from conda-forge, and PATH has no micromamba")
    platform = {"x86_64": "64"}.get(os.uname().machine, os.uname().machine)
    host("micromamba", "create", "-qy", "-p", tmp_path / "env", "--override-channels", "-c", "conda-forge", f"sysroot_linux-{platform}=2.34")
    (libraries,) = tmp_path.glob("env/*/sysroot/lib64")
    built = packages()
    node = boot(PROFILE="legacy")
    install(node, DPKG, built)

    # The old loader and libraries are mounted over the node's own, for the service alone.
    mounts = []
    for library in [libraries / "libc.so.6", libraries / "libm.so.6", *libraries.glob("ld-linux*")]:
        node.put(library, f"/opt/glibc/{library.name}")
        mounts.append(f"/opt/glibc/{library.name}:" + node.sh(f"realpath /usr/lib/*-linux-gnu/{library.name}"))
    node.write(f"/etc/systemd/system/{UNIT}.d/glibc.conf", f"[Service]\nBindReadOnlyPaths={' '.join(mounts)}\n")
    node.sh("systemctl daemon-reload")
    node.watchdog.start(pace.policy(QUICK))
    assert node.ok(f"grep -a 'release version 2.34' /proc/{node.watchdog.pid()}/root/usr/lib/*-linux-gnu/libc.so.6")
    recover_frozen_containerd(node)
