"""Ways to cut the kubelet off, and to keep it from starting."""

from __future__ import annotations

from harness import Node

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/lab-node"
CHECKPOINT = "/var/lib/kubelet/cpu_manager_state"
# With its pings, a kubelet replaces a dead connection by itself.
NO_PINGS = "[Service]\nEnvironment=HTTP2_READ_IDLE_TIMEOUT_SECONDS=0\n"


def renewed_at(node: Node) -> str:
    return node.api(LEASE)["spec"]["renewTime"]


def cut_the_kubelets_connections(node: Node) -> None:
    node.sh(
        """
        ip rule add pref 100 lookup local; ip rule del pref 0
        for port in $(ss -Htnp dport = :6443 | awk '/"kubelet"/ {sub(/.*:/, "", $4); print $4}'); do
            ip rule add pref 10 ipproto tcp sport "$port" blackhole
        done
        ip link set lo down; ip link set lo up
        """
    )


def damage_checkpoint(node: Node) -> None:
    """The kubelet exits at every start until CHECKPOINT is removed."""
    node.write(CHECKPOINT, '{"policyName":"static","defaultCpuSet":"0","checksum":1}')
    node.sh("systemctl restart kubelet")
