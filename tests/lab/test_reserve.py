"""`reserve` against the real kubelet: what it reads, what it measures, and what it advises."""

import json
import math
import random
import re
import shlex
from fractions import Fraction

import pytest

from harness import REPOSITORY, wait_until

HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
FIELDS = {"cpu": "cpu_millicores", "memory": "memory_bytes", "ephemeral-storage": "ephemeral_storage_bytes"}
UNITS = {"m": Fraction(1, 1000), "": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
KUBELET = "https://127.0.0.1:10250"
# What a kubelet needs to run in the lab with no API server, and to answer anyone on loopback.
STANDALONE = """/opt/k8s/kubelet --address=127.0.0.1 --anonymous-auth --authorization-mode=AlwaysAllow
    --authentication-token-webhook=false --fail-swap-on=false --oom-score-adj=0 --max-open-files=1024
    --make-iptables-util-chains=false --feature-gates=KubeletInUserNamespace=true""".replace("\n", "")

KNOWN_CASES = [
    "--config system-only.yaml",
    "--config windows.yaml",
    "--config config.json --config-dir config.json.d",
    "--config config.json --kube-reserved cpu=1",
    "--kube-reserved cpu=250m,memory=0.5Gi,ephemeral-storage=1Gi"
    " --system-reserved cpu=250m,memory=0.2Gi,ephemeral-storage=1Gi"
    " --eviction-hard 'memory.available<300Mi,nodefs.available<10%'",
    "--kube-reserved 'cpu=250m, memory=0.5Gi'",
    "--kube-reserved memory=512m",
    "--config-dir config.json.d",
    "--config windows.yaml --reserved-cpus 0",
    "--config misspelt.yaml",
    "--config system-only.yaml --config-dir misspelt.d",
    "--config merged.yaml",
]
REFUSED_CASES = {
    "--kube-reserved cpu=250m, memory=0.5Gi": "unquoted space",
    "--kube-reserved memory=512MB": "512M or 512Mi",
    "--config number.yaml": "number.yaml:3",
    "--config comma.json": "comma.json",
    "--eviction-hard 'memory.available<0'": "above zero",
}
PREAMBLE = "".join(f"{key}: {value}\n" for key, value in HEADER.items())
FILES = {
    "misspelt.yaml": PREAMBLE + "KubeReserved: {cpu: 100m}",
    "misspelt.d/1.conf": PREAMBLE + "KubeReserved: {cpu: 100m}",
    "merged.yaml": PREAMBLE + "kubeReserved: &a {cpu: 1m, memory: 1Mi}\nsystemReserved: {cpu: 2m, <<: *a, memory: 2Mi}",
    "number.yaml": PREAMBLE + "kubeReserved: {cpu: 1}",
    "comma.json": json.dumps(HEADER)[:-1] + ",}",
}


def amounts(quantities):
    """Kubernetes quantities, in the shape of `reserve --json`."""
    result = {}
    for name, field in FIELDS.items():
        number, unit = re.fullmatch(r"([\d.e-]+)(\D*)", (quantities or {}).get(name, "0")).groups()
        result[field] = math.ceil(Fraction(number) * UNITS[unit] * (1000 if name == "cpu" else 1))
    return result


def start_kubelet(node, arguments):
    """The /configz of a kubelet with these arguments, or None if it refuses to start."""
    node.sh("systemctl stop kubelet trial || true")
    node.spawn("trial", f"cd /inputs; exec {STANDALONE} {arguments}")
    answer = node.sh(
        f"while systemctl -q is-active trial && ! curl -skf -m 30 {KUBELET}/configz; do sleep 0.2; done", timeout=240
    )
    return answer.json()["kubeletconfig"] if answer else None


def reserve_for(node, arguments):
    return node.sh(f"cd /inputs; runtime-watchdog reserve --json --kubelet-args {shlex.quote(arguments)}", check=False)


def assert_same_as_kubelet(node, arguments):
    theirs = start_kubelet(node, arguments)
    assert theirs, f"{arguments}\n{node.journal('trial')[-2000:]}"
    ours = reserve_for(node, arguments).json()
    expected = {"kube": amounts(theirs.get("kubeReserved")), "system": amounts(theirs.get("systemReserved"))}
    assert ours["configured"] == expected, arguments
    assert ours["eviction_hard"] == theirs.get("evictionHard", {}), arguments


def generate_case(node, rng, folder):
    """Writes a random file and drop-ins, and returns random flags that use them."""
    reservation = {
        "cpu": ["50m", "0.1", "0.25", "3e-1"],
        "memory": ["100Mi", "0.2Gi", "129e6", "0.11G", "300000Ki"],
        "ephemeral-storage": ["1Gi", "500M"],
    }
    eviction = {"memory.available": ["200Mi", "1%"], "nodefs.available": ["1Gi", "2.5%"], "pid.available": ["100"]}
    maps = {"kubeReserved": reservation, "systemReserved": reservation, "evictionHard": eviction}

    def some(choices, *extra):
        return {key: rng.choice([*values, *extra]) for key, values in choices.items() if rng.random() < 0.6}

    def document(*extra):
        content = {**HEADER, **{name: some(values, *extra) for name, values in maps.items() if rng.random() < 0.6}}
        if rng.random() < 0.4:
            content["mergeDefaultEvictionSettings"] = True
        if rng.random() < 0.5:
            return json.dumps(content, indent="\t")
        return "".join(f"{key}: {json.dumps(value)}\n" for key, value in content.items())

    flags = []
    if rng.random() < 0.8:
        node.write(f"/inputs/{folder}/config", document())
        flags.append(f"--config={folder}/config")
    if rng.random() < 0.7:
        for name in rng.sample(["10-a.conf", "9-b.conf", "20/c.conf", "20-d.conf", "30-e.yaml"], 3):
            node.write(f"/inputs/{folder}/d/{name}", document(None))
        flags.append(f"--config-dir {folder}/d")
    for flag, choices, sign in 2 * [("kube-reserved", reservation, "="), ("system-reserved", reservation, "="),
                                    ("eviction-hard", eviction, "<")]:
        if rng.random() < 0.2:
            value = rng.choice([",", ", "]).join(key + sign + value for key, value in some(choices).items())
            flags.append(f"--{flag}{rng.choice('= ')}{shlex.quote(value)}")
    rng.shuffle(flags)
    return " ".join(flags)


@pytest.mark.takes(120)
def test_values_equal_the_kubelets_own(k8s_node, pace):
    node = k8s_node
    node.sh("systemctl stop kubelet kube-apiserver lab-etcd")
    node.put(REPOSITORY / "tests/unit/resources/inputs", "/inputs")
    for name, text in FILES.items():
        node.write(f"/inputs/{name}", text)

    for arguments in KNOWN_CASES:
        assert_same_as_kubelet(node, arguments)
    assert "0.512 bytes" in reserve_for(node, "--kube-reserved memory=512m").stderr
    for arguments, cause in REFUSED_CASES.items():
        wait_until(lambda: start_kubelet(node, arguments) is None, what=f"the kubelet to refuse {arguments}")
        refusal = reserve_for(node, arguments)
        assert refusal.code == 78 and cause in refusal.stderr, refusal.stderr

    rng = random.Random(5)
    for number in range(pace(12, 100)):
        assert_same_as_kubelet(node, generate_case(node, rng, f"case-{number}"))


@pytest.mark.both_profiles
@pytest.mark.takes(60)
def test_the_kubelet_takes_the_advice(k8s_node):
    node = k8s_node
    node.pods("web")
    node.sh(
        """
        mkdir /etc/kubernetes/kubelet.d
        sed -i 's|^ExecStart=.*|& --config-dir=/etc/kubernetes/kubelet.d|' /etc/systemd/system/kubelet.service
        sed -i 's|^evictionHard: {|&nodefs.available: 1.5%, |' /etc/kubernetes/kubelet.yaml
        systemctl daemon-reload
        systemctl restart kubelet
        """
    )
    node.watchdog.start("[Check resources]\nPeriodSec=1s\nHistoryStepSec=2s")
    node.watchdog.wait_for_finding("ReservationMissing", severity="warning")

    def reserve(*options):
        return node.watchdog.cli("reserve", "--json", *options).json()

    wait_until(lambda: reserve()["history_seconds"] >= 4, what="some history")
    node.watchdog.stop()
    before = reserve()["history_seconds"]
    node.watchdog.start()
    wait_until(lambda: reserve()["history_seconds"] > before, what="the history to go on after a restart")

    early = reserve()
    assert len(early["missing"]) == 2 and not {"recommended", "drop_in", "flags"} & early.keys()
    assert "apiVersion" not in node.watchdog.cli("reserve")

    # An hour with 1 pod and an hour with 25, in the first format of the history.
    node.watchdog.stop()
    entries = "".join(f"3600000000 {pods} 20 20 {memory} {memory} {'0 ' * 12}\n"
                      for pods, memory in [(1, 69 << 20), (25, 189 << 20)])
    node.write("/var/lib/runtime-watchdog/usage-history", f"runtime-watchdog usage history 1\n{entries}end\n")
    projected = reserve("--kubelet-args", "--max-pods 58")
    assert projected["history_seconds"] == 7200
    assert projected["recommended"]["kube"]["memory_bytes"] >= (189 + 33 * 5) << 20
    node.watchdog.start("")

    text = node.watchdog.cli("reserve")
    assert re.search(r"rests on .+ of history", text) and "of which 1 shim" in text, text
    assert re.search(r"^apiVersion:.*^systemReserved:.*^--kube-reserved=[^\n]*\Z", text, re.S | re.M), text

    advice = reserve()
    node.write("/etc/kubernetes/kubelet.d/90-reserved.conf", advice["drop_in"])
    node.sh("systemctl restart kubelet")
    predicted = advice["allocatable"]["recommended"]
    assert all(0 < predicted[field] < advice["capacity"][field] for field in FIELDS.values())
    wait_until(lambda: amounts(node.api("/api/v1/nodes/lab-node")["status"]["allocatable"]) == predicted,
               what=f"allocatable to be {predicted}")
    assert reserve()["configured"] == advice["recommended"]
    assert reserve("--kubelet-args", advice["flags"])["configured"] == advice["recommended"]
    wait_until(lambda: node.watchdog.status() and not node.watchdog.findings("ReservationMissing"))


@pytest.mark.takes(60)
@pytest.mark.needs_controllers
def test_figures_agree_with_the_kubelets_summary(k8s_node):
    node = k8s_node
    node.sh("systemctl stop kubelet kube-apiserver lab-etcd")
    # Given these two, the kubelet puts the daemons into the cgroups in every hierarchy of cgroup v1.
    node.sh("sed -i 's|^ExecStart=.*|ExecStart=" + STANDALONE + " --housekeeping-interval=2s"
            " --kubelet-cgroups=/system.slice/kubelet.service --runtime-cgroups=/system.slice/containerd.service|'"
            " /etc/systemd/system/kubelet.service")
    node.sh(
        """
        for unit in containerd kubelet; do
            [[ ! -d /sys/fs/cgroup/cpuacct ]] || mkdir -p /sys/fs/cgroup/cpuacct/system.slice/$unit.service
            mkdir -p /etc/systemd/system/$unit.service.d
            join="echo \\$\\$\\$\\$ >/sys/fs/cgroup/cpuacct/system.slice/$unit.service/cgroup.procs"
            start=$(systemctl cat $unit | sed -n 's/^ExecStart=//p' | tail -1)
            printf '[Service]\\nExecStart=\\nExecStart=sh -c "%s; exec %s"\\n' "$join" "$start" \\
                >/etc/systemd/system/$unit.service.d/account.conf
        done
        systemctl daemon-reload
        systemctl restart containerd kubelet
        """
    )

    def theirs():
        summary = node.sh(f"curl -skf -m 60 {KUBELET}/stats/summary", check=False)
        return {use["name"]: use for use in summary.json()["node"]["systemContainers"]} if summary else {}

    def ours():
        return {use["name"]: use for use in node.watchdog.cli("reserve", "--json").json()["daemons"]}

    wait_until(lambda: {"kubelet", "runtime"} <= theirs().keys(), what="the kubelet's summary")
    node.docker_run("web")
    seen = []

    def agree():
        # The two are not taken in the same instant, so a pair may straddle a change.
        mine, summary = ours(), theirs()
        seen.clear()
        for name, their_name in [("containerd", "runtime"), ("kubelet", "kubelet")]:
            seen.append((name, mine[name]["memory_bytes"], summary[their_name]["memory"]["workingSetBytes"]))
            seen.append((name, mine[name]["cpu_seconds"], summary[their_name]["cpu"]["usageCoreNanoSeconds"] / 1e9))
        print(seen)
        return all(0 < their and abs(our - their) <= 0.1 * their for _, our, their in seen)

    wait_until(agree, what="working set and CPU time to agree within 10%")
