"""The DEB and the RPM, made by the same script as a release."""

from __future__ import annotations

import fcntl
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .node import REPOSITORY, Node

# Settings for a node that has these too. One image serves the tests of both.
CLOUD_TOOLS = {"SUITE": "bookworm", "LAB_PACKAGES": "cloud-init dnf"}


@dataclass(frozen=True)
class Packages:
    folder: Path

    @staticmethod
    def build(folder: Path, **environment: str) -> Packages:
        settings = {"BUILD_DIR": str(REPOSITORY / "build"), **os.environ, **environment}
        subprocess.run([REPOSITORY / "packaging/build-packages", folder], env=settings, check=True)
        return Packages(folder)

    @staticmethod
    def build_once(parent: Path, release: int = 1) -> Packages:
        folder = parent / f"packages-{release}"
        with open(f"{folder}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return Packages(folder) if (folder / "SHA256SUMS").exists() else Packages.build(folder, RELEASE=str(release))

    def file(self, suffix: str) -> Path:
        (path,) = self.folder.glob(f"*{suffix}")
        return path

    @property
    def program(self) -> Path:
        return self.file(os.uname().machine)


def pretend_rpm_knows_the_libraries(node: Node) -> None:
    """Those that the RPMs in /root/dist need are there, but came as DEBs."""
    node.sh(
        r"""
        cd /root
        {
            printf 'Name: base\nVersion: 1\nRelease: 1\nSummary: base\nLicense: none\n'
            rpm -qp --requires dist/*.rpm | grep -v -e ^rpmlib -e ^config | sort -u | sed 's/^/Provides: /'
            printf '%%description\n%%files\n'
        } >base.spec
        rpmbuild -bb --quiet base.spec
        rpm --install rpmbuild/RPMS/*/base-*.rpm
        """
    )
