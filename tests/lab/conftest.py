"""Fixtures and options of the lab tests."""

import itertools
import os
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

sys.dont_write_bytecode = True

from harness import REPOSITORY, Node, Pace, Packages, Pair  # noqa: E402

NO_KUBERNETES = 69
node_numbers = itertools.count(1)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="use the default policy's durations, not shortened ones")
    parser.addoption("--keep-node", metavar="NAME", help="use the node NAME, booting it if need be, and leave it up")


def expected_seconds(item):
    marker = item.get_closest_marker("takes")
    return marker.args[0] if marker else 60 if "k8s_node" in item.fixturenames else 20


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items.sort(key=expected_seconds, reverse=True)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    elif report.failed and report.when != "teardown":
        for node in getattr(item, "lab_nodes", []):
            report.sections.append((f"watchdog in {node.name}", node.watchdog.diagnostics()))


@pytest.fixture(scope="session")
def pace(pytestconfig):
    return Pace(long=pytestconfig.getoption("long"))


@pytest.fixture(scope="session")
def binary():
    path = Path(os.environ.get("RUNTIME_WATCHDOG", REPOSITORY / "build/runtime-watchdog")).resolve()
    if not path.is_file():
        pytest.fail(f"{path} is missing: build it, or set RUNTIME_WATCHDOG", pytrace=False)
    return path


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """packages(release=1): the DEB and the RPM of the build in $BUILD_DIR or build/, made once for all workers."""
    folder = tmp_path_factory.getbasetemp()
    return partial(Packages.build_once, folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder)


def kept_node(name, kubernetes):
    """Only the watchdog is reset. Whatever else an earlier test did to the node stays."""
    node = Node(name)
    if not node.ok("test -e /etc/kubernetes/pki/admin.pem" if kubernetes else "true"):
        node.lab("up", *["--k8s"] * kubernetes)
    node.sh(
        """
        systemctl stop runtime-watchdog || true
        systemctl reset-failed
        rm -rf /{etc,run,var/lib}/runtime-watchdog /etc/systemd/system/runtime-watchdog.service.d
        journalctl -q --rotate --vacuum-time=1us
        """
    )
    return node


@pytest.fixture
def boot(request):
    """Boots a node without the watchdog: boot(kubernetes=False, SUITE="trixie")."""
    request.node.lab_nodes = []
    with ExitStack() as cleanup:

        def boot_node(kubernetes=False, **environment):
            if os.geteuid() != 0:
                pytest.skip("the lab needs root: run ./dev test")
            name = f"test-{os.getpid()}-{next(node_numbers)}"
            node = Node(name, {**environment, "LAB_OWNER": str(os.getpid())})
            if kubernetes and (result := node.lab("kubernetes", check=False)).code == NO_KUBERNETES:
                pytest.skip(result.stderr.strip())
            if kept := request.config.getoption("keep_node"):
                node = kept_node(kept, kubernetes)
            else:
                cleanup.callback(node.lab, "down")
                node.lab("up", *["--k8s"] * kubernetes)
            request.node.lab_nodes.append(node)
            return node

        yield boot_node


@pytest.fixture
def node(boot, binary):
    """A fresh node with containerd and Docker, and the watchdog installed but not started."""
    node = boot()
    node.lab("install", binary)
    return node


@pytest.fixture
def k8s_node(boot, binary):
    """The same, with a kubelet and an API server."""
    node = boot(kubernetes=True)
    node.lab("install", binary)
    return node


@pytest.fixture
def pair(node, boot):
    """`node`, and a control node without the watchdog."""
    return Pair(node, boot())


@pytest.fixture
def k8s_pair(k8s_node, boot):
    """`k8s_node`, and a control node without the watchdog."""
    return Pair(k8s_node, boot(kubernetes=True))
