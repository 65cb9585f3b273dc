"""The Packer template, validated in a node that has no route to any cloud."""

import shutil
import subprocess

import pytest
from harness import REPOSITORY

# The last release with the Amazon builder built in, so plugins.pkr.hcl is not needed. Debian's knows no IMDSv2.
PACKER = "packer=1.9.5"


@pytest.mark.takes(60)
def test_packer_accepts_the_template(boot, tmp_path):
    if not shutil.which("micromamba"):
        pytest.skip("Packer comes from conda-forge, and PATH has no micromamba")
    folder = tmp_path / "env"
    subprocess.run(["micromamba", "create", "-qy", "-p", folder, "--override-channels", "-c", "conda-forge", PACKER], check=True)
    node = boot()
    node.put(folder / "bin/packer", "/usr/local/bin/packer")
    node.put(REPOSITORY / "packaging/image", "/root/image")
    # Its builder is version 1.2.1, and this setting came after it. plugins.pkr.hcl asks for 1.3.
    node.sh("sed -i '/^  imds_support = /d' /root/image/packer/eks-al2023.pkr.hcl")

    def validate(**variables):
        options = " ".join(f"-var {name}={value}" for name, value in {"package": "a.rpm", "policy": "a.conf", **variables}.items())
        return node.sh(
            f"""
            cd /root; touch a.rpm a.conf b.conf; export CHECKPOINT_DISABLE=1 AWS_EC2_METADATA_DISABLED=true
            packer validate {options} image/packer/eks-al2023.pkr.hcl 2>&1
            """,
            check=False,
            timeout=600,
        )

    pinned = {"source_ami": "ami-0123456789abcdef0", "subnet_id": "subnet-0123", "ssh_interface": "private_ip"}
    for good in ({"policy": "a.conf,b.conf"}, {**pinned, "kms_key_id": "alias/nodes"}):
        output = validate(**good)
        assert output.code == 0, output
    for bad, complaint in [
        ({"package": "missing.rpm"}, "missing.rpm"),
        ({"policy": "a.conf,missing.conf"}, "missing.conf"),
        ({"source_ami": "latest"}, "must be an id"),
        ({"kms_key_id": "nodes"}, "not a valid KMS Key Id"),
    ]:
        output = validate(**bad)
        assert output.code != 0 and complaint in output, output
