"""Fixtures and options of the lab tests."""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

sys.dont_write_bytecode = True

from harness import REPOSITORY, Node, Pace, Packages, Pair  # noqa: E402

NO_KUBERNETES = 69
PROFILES = ["legacy", "current"]
HOST_IS_UNIFIED = Path("/sys/fs/cgroup/cgroup.controllers").exists()
node_numbers = itertools.count(1)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="use the default policy's durations, not shortened ones")
    parser.addoption("--keep-node", metavar="NAME", help="use the node NAME, booting it if need be, and leave it up")


def expected_seconds(item):
    marker = item.get_closest_marker("takes")
    return marker.args[0] if marker else 60 if "k8s_node" in item.fixturenames else 20


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_profiles") and "profile" in metafunc.fixturenames:
        metafunc.parametrize("profile", [os.environ["PROFILE"]] if os.environ.get("PROFILE") else PROFILES, indirect=True)


def profile_of(item: pytest.Item) -> str:
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return parameters.get("profile") or os.environ.get("PROFILE") or PROFILES[0]


def needs_qemu(item: pytest.Item) -> bool:
    """A hybrid host keeps the controllers in cgroup v1, so a current node has none. ./dev matrix runs these tests."""
    return bool(item.get_closest_marker("needs_controllers")) and profile_of(item) == "current" and not HOST_IS_UNIFIED


def is_left_out(item: pytest.Item) -> bool:
    variables = {"needs_crio": "CRIO_BIN", "needs_npd": "PEER_NPD", "needs_old_rpm": "OLD_RPM"}
    return needs_qemu(item) or any(item.get_closest_marker(mark) and not os.environ.get(name) for mark, name in variables.items())


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
    items[:] = [item for item in items if not is_left_out(item)]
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


def kept_node(name, kubernetes, environment):
    """Only the watchdog is reset. Whatever else an earlier test did to the node stays."""
    node = Node(name, environment)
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
def profile(request):
    return profile_of(request.node)


@pytest.fixture
def boot(request, profile):
    """Boots a node without the watchdog: boot(kubernetes=False, PROFILE="current")."""
    request.node.lab_nodes = []
    with ExitStack() as cleanup:

        def boot_node(kubernetes=False, **environment):
            if os.geteuid() != 0:
                pytest.skip("the lab needs root: run ./dev test")
            environment.setdefault("PROFILE", profile)
            environment.setdefault("CRIO_BIN", "")
            name = f"test-{os.getpid()}-{next(node_numbers)}"
            node = Node(name, {**environment, "LAB_OWNER": str(os.getpid())})
            if kubernetes and (result := node.lab("kubernetes", check=False)).code == NO_KUBERNETES:
                pytest.skip(result.stderr.strip())
            if kept := request.config.getoption("keep_node"):
                node = kept_node(kept, kubernetes, environment)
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
def booting_control(request, boot):
    """Boots in the background, beside the watched node."""
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(boot, kubernetes="k8s_pair" in request.fixturenames)


@pytest.fixture
def pair(booting_control, node):
    """`node`, and a control node without the watchdog."""
    return Pair(node, booting_control.result())


@pytest.fixture
def k8s_pair(booting_control, k8s_node):
    """`k8s_node`, and a control node without the watchdog."""
    return Pair(k8s_node, booting_control.result())
