"""Ways to keep every pod from starting."""

from __future__ import annotations

from harness import Node, wait_until

LEASES = "/var/lib/cni/networks/lab"

# A call fails while /run/fail-runc has a word of its arguments, and waits while /run/hang-runc has one.
FAULTY_RUNC = """
    #!/bin/bash
    has() { [[ -s $1 && " ${*:2} " == *" $(<"$1") "* ]]; }
    if [[ -e /run/spare-sandboxes && "$*" =~ --bundle\\ ([^ ]+) ]] &&
        grep -qF 'container-type":"sandbox' "${BASH_REMATCH[1]}/config.json"; then
        exec /usr/sbin/runc.sound "$@"
    fi
    while has /run/hang-runc "$@"; do sleep 1; done
    if has /run/fail-runc "$@" && [[ "$*" =~ --log\\ ([^ ]+) ]]; then
        echo '{"level":"error","msg":"the kernel said no: errno 524"}' >>"${BASH_REMATCH[1]}"
        exit 1
    fi
    exec /usr/sbin/runc.sound "$@"
"""


def install_faulty_runc(node: Node) -> None:
    """The program that was there is now at its path plus `.sound`."""
    runc = node.sh(f"command -v {node.oci_runtime}")
    node.sh(f"cp {runc} {runc}.sound")
    node.write(runc, FAULTY_RUNC.replace("/usr/sbin/runc", runc), mode=0o755)


def leak_leases(node: Node, addresses: str) -> None:
    """Leases each address to a sandbox that does not exist. The shell expands `addresses`."""
    node.sh(f"for address in {addresses}; do printf '%s\\r\\neth0' $(openssl rand -hex 32) >{LEASES}/$address; done")


def hold_xtables_lock(node: Node, unit: str) -> None:
    node.spawn(unit, "exec flock -F /run/xtables.lock sleep 3600")
    wait_until(lambda: not node.ok("flock -n /run/xtables.lock true"), what="the xtables lock")
