"""Image baking: the provisioning script, and the cloud-init and Packer files on top of it."""

import hashlib
import re

import pytest
from harness import REPOSITORY, wait_until
from harness.packages import CLOUD_TOOLS, pretend_rpm_knows_the_libraries

UNIT = "runtime-watchdog.service"
BAKED_POLICY = "/etc/runtime-watchdog/policy.conf.d/50-image.conf"
OBSERVE = "[Watchdog]\nMode=observe\n"


def builder(boot, packages, **options):
    node = boot(**options)
    node.put(packages.folder, "/root/dist")
    node.write("/root/observe.conf", OBSERVE)
    return node


@pytest.mark.parametrize("suffix", ["deb", "rpm"])
def test_a_provisioned_builder_has_no_state_and_starts_the_service_at_its_next_boot(boot, packages, suffix):
    node = builder(boot, packages())
    if suffix == "rpm":
        pretend_rpm_knows_the_libraries(node)
        node.sh("systemctl stop docker.socket docker containerd")
    log = node.sh(f"cd /root; bash dist/provision.sh --package dist/*.{suffix} --policy observe.conf", timeout=300)
    assert re.search(rf"^containerd +containerd.service +{'nothing' if suffix == 'rpm' else 'observe'} ", log, re.MULTILINE)
    assert node.unit_property(UNIT, "ExecMainStartTimestampMonotonic") == "0"
    assert node.sh("find /var/lib /var/tmp /run -maxdepth 3 -name 'runtime-watchdog*' ! -path '*/dpkg/*' ! -path '*/deb-systemd-*'") == ""

    node.sh("systemctl reboot", check=False)
    wait_until(lambda: node.ok(f"systemctl is-active {UNIT}"), 300, "the service to start")
    assert "Mode=observe" in node.watchdog.cli("policy", "show")


def test_policies_apply_in_order_and_a_bad_one_fails_the_bake_and_stays_out(boot, packages):
    node = builder(boot, packages())
    node.write("/root/bad.conf", "[Watchdog]\nMood=observe\n")
    provision = "cd /root; bash dist/provision.sh --package dist/*.deb --policy"
    node.put(REPOSITORY / "config/examples/eks.conf", "/root/eks.conf")
    node.write("/root/a-last.conf", "[Metrics]\nListen=127.0.0.1:9000\n")
    node.sh(f"{provision} observe.conf --policy eks.conf --policy=a-last.conf", timeout=300)
    baked = node.watchdog.cli("policy", "show", "--changed")
    assert "Mode=observe" in baked and "[Exec aws-node]" in baked and "Listen=127.0.0.1:9000" in baked
    assert not node.ok("setpriv --reuid=nobody grep -r ^Command= /etc/runtime-watchdog -q")

    refused = node.sh(f"{provision} eks.conf --policy bad.conf", check=False, timeout=300)
    assert refused.code == 78
    assert "Mood" in refused.stdout + refused.stderr
    assert node.watchdog.cli("policy", "show", "--changed") == baked

    node.sh(f"{provision} observe.conf", timeout=300)
    assert node.sh("cat /etc/runtime-watchdog/policy.conf.d/*").stdout == OBSERVE
    for twice in ("--package dist/*.deb", "--root / --root /mnt"):
        assert "twice" in node.sh(f"{provision} observe.conf {twice}", check=False).stderr
    assert node.sh(f"{provision} missing.conf", check=False).code == 66
    assert node.sh(provision, check=False).code == 64


def test_a_chroot_is_provisioned_and_its_builder_is_not(boot, packages):
    node = builder(boot, packages())
    log = node.sh(
        """
        mkdir -p /mnt/image/var/lib
        cp -a /bin /sbin /lib* /etc /mnt/image/
        cp -a /var/lib/{dpkg,apt} /mnt/image/var/lib/
        mkdir -p /mnt/image/{usr,dev,tmp,var/tmp,var/log/apt,var/cache/apt/archives/partial} /run/usr/{upper,work}
        mount -t overlay -o lowerdir=/usr,upperdir=/run/usr/upper,workdir=/run/usr/work overlay /mnt/image/usr
        mount --bind /dev /mnt/image/dev
        : >/mnt/image/etc/machine-id
        cd /root
        bash dist/provision.sh --root=/mnt/image --package dist/*.deb --policy observe.conf
        """,
        timeout=300,
    )
    assert "no container runtime was found" in log and "an escalation reaches nobody" in log
    assert node.sh(f"systemctl --root=/mnt/image is-enabled {UNIT}") == "enabled"
    assert node.sh(f"cat /mnt/image{BAKED_POLICY}").stdout == OBSERVE
    assert node.sh("cat /mnt/image/etc/machine-id; ls -d /mnt/image/var/{lib,tmp}/runtime-watchdog*", check=False) == ""
    assert not node.ok("test -e /usr/bin/runtime-watchdog")


@pytest.mark.takes(150)
def test_cloud_init_installs_and_starts_the_service(boot, packages):
    built = packages()
    node = builder(boot, built, **CLOUD_TOOLS)
    node.spawn("files", "exec python3 -m http.server --bind 127.0.0.1 --directory /root/dist 8000")
    wait_until(lambda: node.ok("curl -f http://127.0.0.1:8000/"), what="the file server")
    seed = "/var/lib/cloud/seed/nocloud"
    node.put(REPOSITORY / "packaging/image/cloud-init.yaml", f"{seed}/user-data")
    node.write("/run/runtime-watchdog-install/second.conf", "[Watchdog]\nProofSec=41s\n")
    node.write(f"{seed}/meta-data", "instance-id: lab\n")
    node.write("/etc/cloud/cloud.cfg.d/lab.cfg", "datasource_list: [NoCloud]\nnetwork: {config: disabled}\n")
    sums = hashlib.sha256((built.folder / "SHA256SUMS").read_bytes()).hexdigest()
    node.sh(
        f"""
        cloud-init schema --config-file {seed}/user-data
        sed -i -e 's|BASE_URL=.*|BASE_URL=http://127.0.0.1:8000|' -e 's|REPLACE_ME|{sums}|' \\
            -e 's|PACKAGE=.*|PACKAGE={built.file(".deb").name}|' {seed}/user-data
        printf 'cloud_init_modules: [write-files]\\ncloud_config_modules: [runcmd]\\ncloud_final_modules: [scripts-user]\\n' \\
            >>/etc/cloud/cloud.cfg.d/lab.cfg
        cloud-init init
        cloud-init modules --mode config
        cloud-init modules --mode final
        """,
        timeout=600,
    )
    node.watchdog.wait_until_healthy()
    shown = node.watchdog.cli("policy", "show")
    assert "Mode=observe" in shown and "ProofSec=41s" in shown
