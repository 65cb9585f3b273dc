"""The runtime's pod network is not ready."""

import pytest
from faults import cluster

CONFIG = "/etc/cni/net.d/10-lab.conflist"
QUICK = cluster.QUICK + "[Check network]\nPeriodSec=2s\n[Rule NetworkNotReady]\nAfterSec=5s\n"


@pytest.mark.both_profiles
@pytest.mark.takes(45)
def test_the_runtime_is_restarted_only_for_a_valid_configuration_that_it_has_not_loaded(k8s_node, pace):
    node = k8s_node
    daemon = node.main_pid("containerd")

    # With no pod and no service, nothing shows that the network has ever been ready, as on a joining node.
    node.sh(f"mv {CONFIG} /etc/cni/saved")
    report = node.wait_until(lambda: (it := node.watchdog.check()).findings("NetworkNotReady") and it, what="check")
    assert report.code == 0 and "no network configuration" in report.findings("NetworkNotReady")[0]["cause"]
    node.sh(f"cp /etc/cni/saved {CONFIG}")
    node.pods("web")
    container = node.container_pid("web")

    node.sh(f"echo '{{' >{CONFIG}")
    cluster.wait_for_condition(node, "Ready", "False")
    node.watchdog.start(pace.policy(QUICK))
    finding = node.watchdog.wait_for_finding("NetworkNotReady", severity="critical")
    assert CONFIG in finding["cause"] and "cni plugin not initialized" in finding["message"]
    node.holds_for(pace(6, 60), lambda: node.main_pid("containerd") == daemon, "containerd being left alone")

    # containerd ignores a file that is only created, as one is that a rename brings in from elsewhere.
    node.watchdog.cli("pause")
    node.sh(f"mv /etc/cni/saved {CONFIG}")
    node.watchdog.wait_for_finding("NetworkNotReady", path=CONFIG)
    assert node.watchdog.check().findings("NetworkNotReady", path=CONFIG, severity="critical")
    assert cluster.conditions(node)["Ready"]["status"] == "False"

    node.watchdog.cli("resume")
    node.watchdog.wait_for_incident("NetworkNotReady", "recovered")
    cluster.wait_for_condition(node, "Ready", "True")
    assert node.watchdog.actions() == ["restart"] and len(node.watchdog.incidents()) == 1
    assert node.container_pid("web") == container and node.alive(container)
