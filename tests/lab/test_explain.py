"""`explain` ends at what one pod or container waits for, and its command frees it."""

import json
import shlex

import pytest
from faults import cluster, ending, ghosts, mounts, tasks
from harness import IMAGE, Node, Output
from harness.node import PODS
from harness.watchdog import Json

EXIT_CODES = {"stuck": 1, "not-found": 2, "ambiguous": 2}


def run(node: Node, *arguments: str) -> Output:
    """The time limit is the product's promise, and is kept inside the node."""
    return node.sh(shlex.join(["timeout", "15", "runtime-watchdog", "explain", *arguments]), check=False)


def explain(node: Node, name: str) -> Json:
    output = run(node, name, "--json")
    answer = output.json()
    assert output.code == EXIT_CODES.get(answer["state"], 0)
    assert answer["state"] == "stuck" or "command" not in answer
    assert ("command" in answer) == ("caution" in answer)
    return answer


def wait_for(node: Node, name: str, state: str, *words: str, timeout: float = 120) -> Json:
    """The first answer in that state whose message and cause have all the words."""
    answers = []

    def found() -> bool:
        answers.append(explain(node, name))
        said = answers[-1].get("message", "") + answers[-1].get("cause", "")
        return answers[-1]["state"] == state and all(word in said for word in words)

    try:
        node.wait_until(found, timeout, f"{name} to be {state} with {words}", interval=2)
    except AssertionError as error:
        raise AssertionError(f"{error}\n{json.dumps(answers[-1:], indent=1)}") from None
    return answers[-1]


def unread(answer: Json) -> set[str]:
    return {layer["layer"] for layer in answer["unread"]}


@pytest.mark.both_profiles
@pytest.mark.takes(60)
def test_a_healthy_pod_is_found_by_each_name_also_without_the_runtime_and_the_api_server(k8s_node):
    node = k8s_node
    static = {"containers": [{"name": "app", "image": IMAGE, "imagePullPolicy": "Never"}]}
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "etcd"}, "spec": static}
    node.write("/etc/kubernetes/manifests/etcd.json", json.dumps(manifest))
    cluster.reconfigure_kubelet(node, "staticPodPath: /etc/kubernetes/manifests")
    node.pods("web", "twin")
    twin = node.docker_run("twin")
    uid, container, shim = node.pod("web")["metadata"]["uid"], node.container_id("web"), node.shim_pid("web")
    process, token = node.container_pid("web"), mounts.token_of(node, "web")
    node.watchdog.set_policy("[Exec touch]\nPod=web\nCommand=touch /dev/shm/touched\n")

    answer = wait_for(node, "default/web", "running", "waits for nothing")
    assert (answer["kind"], answer["name"], answer["id"], answer["api"]["phase"]) == ("pod", "default/web", uid, "Running")
    assert [sandbox["state"] for sandbox in answer["sandboxes"]] == ["ready"]
    assert [(one["id"], one["name"], one["state"]) for one in answer["containers"]] == [(container, "app", "running")]
    assert [(one["pid"], one["answers"]) for one in answer["shims"]] == [(shim, True)]
    assert process in [one["pid"] for one in answer["processes"]]
    assert token in [mount["path"] for mount in answer["mounts"]]
    assert answer["unread"] == answer["findings"] == answer["incidents"] == []
    for name in ("web", uid, container[:12], f"containerd://{container}"):
        assert explain(node, name)["id"] == uid
    assert not node.ok(f"test -e /proc/{process}/root/dev/shm/touched"), "it runs none of the policy's commands"
    assert not node.sh("ls -A /var/lib/runtime-watchdog", check=False)

    mirror = node.wait_until(lambda: node.pod("etcd-lab-node"), what="the mirror pod")["metadata"]
    answer = wait_for(node, mirror["uid"], "running")
    assert answer["id"] == mirror["annotations"]["kubernetes.io/config.mirror"] and answer["processes"]

    assert {match["name"] for match in explain(node, "twin")["matches"]} == {"default/twin", "twin"}
    both = run(node, "twin")
    assert both.code == 2 and "default/twin" in both and twin in both and "ambiguous" in both.stderr
    assert explain(node, "nothing")["state"] == "not-found"
    assert run(node).code == 64

    server = node.freeze("kube-apiserver")
    answer = wait_for(node, "web", "running", "API server")
    assert unread(answer) == {"api"}

    containerd = node.freeze("containerd")
    answer = wait_for(node, "default/web", "stuck", "containerd")
    assert (answer["reason"], answer["command"]) == ("RuntimeUnresponsive", f"kill -CONT {containerd}")
    assert {"api", "runtime"} <= unread(answer)
    assert [(one["id"], one["state"], one["listed"]) for one in answer["containers"]] == [(container, "running", False)]
    assert [(one["pid"], one["answers"]) for one in answer["shims"]] == [(shim, True)]
    node.sh(answer["command"])
    node.thaw(server)
    wait_for(node, "web", "running", "waits for nothing")


@pytest.mark.takes(110)
def test_a_wedged_shim_a_hung_plugin_and_a_busy_volume_end_with_the_command_that_frees_the_pod(k8s_node, pace):
    node = k8s_node
    node.pods("wedged", "secret", "nested", "leaving", "hung")
    mounts.start_pod(node, "cache", "emptyDir: {medium: Memory}", "mountPath: /data")
    node.watchdog.set_policy(pace.policy("[Rule CniHung]\nAfterSec=10s"))
    tasks.wrap_cni(node)
    node.write("/run/lab/cni/leaving.DEL", "1000")
    node.delete_pod("leaving")
    plugin = tasks.create_pod_on_slow_plugin(node, "coming", 1000)
    answer = wait_for(node, "coming", "stuck", "CNI plugin bridge", "ADD")
    assert (answer["reason"], answer["pid"]) == ("CniHung", plugin)
    node.sh(answer["command"])
    answer = wait_for(node, "leaving", "stuck", "CNI plugin bridge", "DEL", timeout=pace(120, 300))
    node.sh(f"rm /run/lab/cni/leaving.DEL; {answer['command']}")

    token = mounts.token_of(node, "secret")
    cache = f"{mounts.pod_folder(node, 'cache')}/volumes/kubernetes.io~empty-dir/data"
    reader = mounts.hold(node, "reader", f"os.chdir({token!r})")
    writer = mounts.hold(node, "writer", f"file = open('{cache}/file', 'a')")
    submount = f"{mounts.token_of(node, 'nested')}/{mounts.HOSTILE}'$(touch pasted)"
    node.sh('path=$(cat); mkdir "$path"; mount -t tmpfs -o size=1m tmpfs "$path"', stdin=submount)
    held = wait_for(node, "secret", "running")["mounts"]
    assert [mount["holders"] for mount in held if mount["path"] == token] == [[reader]]
    for pod in ("secret", "cache", "nested"):
        node.delete_pod(pod)
    answer = wait_for(node, "secret", "stuck", "busy", f"pid {reader}", "reader.service")
    assert answer["command"] == f"umount -l {token}"
    node.sh(answer["command"])
    answer = wait_for(node, "cache", "stuck", "busy", f"pid {writer}")
    assert answer["command"] == f"kill {writer}", "a volume with data is not taken from its writer"
    node.sh(answer["command"])
    wait_for(node, "nested", "stuck", "submount")
    text = run(node, "nested")
    assert all(line.isprintable() for line in text.split("\n"))
    label, command = text.splitlines()[-1].split(maxsplit=1)
    assert label == "command"
    node.sh(f"cd /run; {command}; test ! -e pasted")

    shim = node.freeze(node.shim_pid("wedged"))
    answer = wait_for(node, "wedged", "stuck", "shim", "does not answer")
    assert (answer["reason"], answer["command"]) == ("ShimUnresponsive", f"kill -CONT {shim}")
    node.delete_pod("wedged")
    assert wait_for(node, "wedged", "stuck", "shim", "does not answer")["api"]["deleted"]
    node.sh(answer["command"])

    bucket = f"{mounts.pod_folder(node, 'hung')}/bucket/mount"
    server = mounts.mount_fuse(node, "bucket", bucket)
    node.sh(f"mkdir /mnt/shared; mount --bind {bucket} /mnt/shared")
    node.freeze(server)
    node.delete_pod("hung")
    node.sh(node.wait_until(lambda: explain(node, "hung").get("command"), 120, "a command"), timeout=30)
    node.thaw(server)
    assert not mounts.is_mounted(node, bucket) and node.ok("stat -f /mnt/shared"), "its other users keep it"

    gone = ["leaving", "secret", "cache", "nested", "wedged", "hung"]
    node.wait_until(lambda: not any(map(node.pod, gone)), 240, "the commands to free the pods")
    wait_for(node, "coming", "running")


@pytest.mark.takes(70)
def test_a_slow_pull_and_the_pods_own_affairs_are_told_as_such(k8s_node, pace):
    node = k8s_node
    node.watchdog.set_policy(pace.policy("[Rule PodStuckTerminating]\nAfterSec=2s"))
    cluster.start_slow_registry(node)
    cluster.start_pod(node, "held", finalizers=["lab.invalid/backup"])
    cluster.start_pod(node, "slow", "trap '' TERM; sleep 3600", grace=3600)
    tasks.create_pod(node, "done", "exit 3", restartPolicy="Never")
    tasks.create_pod(node, "crashing", "exit 7")
    cluster.create_pod(node, "unfed", spec={"volumes": [{"name": "key", "secret": {"secretName": "absent"}}]},
                       app={"volumeMounts": [{"name": "key", "mountPath": "/key"}]})
    cluster.create_pod(node, "pull", app={"image": "127.0.0.1:5000/large:1", "imagePullPolicy": "IfNotPresent"})
    node.delete_pod("held")
    node.delete_pod("slow")
    node.wait_until(lambda: node.ok("test -e /run/pulling"), what="the pull")

    assert "remedy" not in wait_for(node, "pull", "waiting", "image", "large:1")
    wait_for(node, "slow", "waiting", "deleted", "grace period")
    wait_for(node, "done", "finished", "failed", "code 3")
    wait_for(node, "crashing", "failing", "code 7")
    wait_for(node, "unfed", "failing", "absent")
    node.delete_pod("pull")
    wait_for(node, "pull", "waiting", "deleted", "pull", "large:1")

    answer = wait_for(node, "held", "stuck", "finalizer lab.invalid/backup")
    uid = answer["id"]
    assert not node.ok(answer["command"].replace(uid, uid[::-1])), "it is refused for another pod of that name"
    node.sh(answer["command"])
    node.wait_until(lambda: not node.api(f"{PODS}/held"), what="the pod to go")


@pytest.mark.takes(50)
def test_docker_containers_a_lock_holder_and_the_incident_of_the_service(node, pace):
    tasks.wrap_runc(node)
    web, locked = node.docker_run("web"), node.docker_run("locked")
    node.docker_run("bystander")
    node.sh(f"docker run --name job {IMAGE} sh -c 'exit 5'", check=False)
    assert wait_for(node, "web", "running")["id"] == web
    wait_for(node, "job", "finished", "code 5")
    denied = node.sh("setpriv --reuid=65534 runtime-watchdog explain web", check=False)
    assert denied.code == 77 and "sudo" in denied.stderr

    holder = node.spawn("firewall", "exec flock -F /run/lab.lock sleep 1000")
    node.wait_until(lambda: not node.ok("flock -n /run/lab.lock true"), what="the lock to be taken")
    runc = tasks.hang_runc(node, locked, wait="flock /run/lab.lock true")
    answer = wait_for(node, "locked", "stuck", f"{node.oci_runtime} kill", "/run/lab.lock", f"pid {holder}")
    assert (answer["pid"], answer["command"]) == (runc, f"kill {holder}")
    assert "firewall.service" in answer["caution"]
    node.sh(answer["command"])
    wait_for(node, "locked", "running")

    dockerd = node.freeze("docker")
    answer = wait_for(node, "web", "stuck", "docker")
    assert (answer["id"], answer["command"], unread(answer)) == (web, f"kill -CONT {dockerd}", {"runtime"})
    node.sh(answer["command"])

    node.watchdog.start(pace.policy(tasks.QUICK_SWEEP))
    node.freeze(node.shim_pid("web"))
    incident = node.watchdog.wait_for_incident("ShimUnresponsive", "escalated", pace(120, 300))
    answer = wait_for(node, web[:12], "stuck", "shim")
    assert [(one["id"], "held" in one) for one in answer["incidents"]] == [(incident["id"], True)]
    assert f"runtime-watchdog repair {incident['id']}" in answer["incidents"][0]["description"]
    assert explain(node, "bystander")["incidents"] == []


@pytest.mark.both_profiles
@pytest.mark.takes(60)
def test_the_commands_for_a_frozen_cgroup_a_failed_removal_and_a_missed_exit(node):
    node.docker_run("frozen", options="--cgroup-parent lab.slice")
    tasks.set_frozen(node, node.container_pid("frozen"), True)
    node.sh(wait_for(node, "frozen", "stuck", "frozen")["command"])
    node.sh("docker exec frozen true")
    node.sh("cd /sys/fs/cgroup; echo FROZEN >freezer/lab.slice/freezer.state || echo 1 >lab.slice/cgroup.freeze")
    node.sh(wait_for(node, "frozen", "stuck", "frozen")["command"])
    node.sh("docker exec frozen true")

    node.docker_run("dead", "true")
    node.sh("docker wait dead")
    ending.make_read_only(node, "/var/lib/docker/containers")
    assert not node.ok("docker rm dead")
    node.sh("umount /var/lib/docker/containers")
    node.sh(wait_for(node, "dead", "stuck", "could not remove")["command"])
    assert not node.ok("docker inspect dead")

    script = ghosts.until_told(3)
    ids = [node.docker_run(name, "sh", "-c", script, options=f"--restart {name}") for name in ("no", "always")]
    pids = [node.container_pid(id) for id in ids]
    with ghosts.docker_misses_events(node):
        ghosts.tell_to_exit(node, *pids)
        ghosts.wait_for_stopped_tasks(node, *ids)
    for name in ("no", "always"):
        node.sh(wait_for(node, name, "stuck", "missed its exit")["command"])
    wait_for(node, "no", "finished", "code 3")
    wait_for(node, "always", "running")
    assert node.alive(node.container_pid("always"))


@pytest.mark.takes(40)
def test_the_restart_of_containerd_leaves_a_docker_that_requires_it_alone(node):
    node.write("/etc/systemd/system/docker.service.d/tie.conf", "[Unit]\nRequires=containerd.service\n")
    node.sh("systemctl daemon-reload")
    node.docker_run("web")
    dockerd, containerd, process = node.main_pid("docker"), node.main_pid("containerd"), node.container_pid("web")
    node.sh("rm /run/containerd/containerd.sock")
    answer = wait_for(node, "web", "stuck", "containerd", "no connection")
    node.sh(answer["command"])
    wait_for(node, "web", "running")
    assert node.main_pid("containerd") != containerd and node.main_pid("docker") == dockerd and node.alive(process)


@pytest.mark.takes(60)
def test_a_kubelet_that_is_stopped_or_keeps_exiting_holds_the_pods_that_need_it(k8s_node):
    node = k8s_node
    node.pods("leaving", "web")
    node.sh("systemctl stop kubelet")
    node.delete_pod("leaving")
    tasks.create_pod(node, "coming")
    doctor = node.sh("runtime-watchdog doctor --json", check=False)
    assert doctor.code == 1 and doctor.json()["daemons"][-1]["would"] == "nothing"
    for pod in ("leaving", "coming"):
        assert wait_for(node, pod, "stuck", "kubelet")["command"] == "systemctl start kubelet.service"

    node.sh("echo 'maxPods: banana' >>/etc/kubernetes/kubelet.yaml; systemctl start --no-block kubelet")
    node.wait_until(lambda: node.watchdog.check().findings("KubeletCrashLooping"), what="the kubelet to keep exiting")
    for pod in ("leaving", "coming"):
        answer = explain(node, pod)
        assert (answer["state"], answer.get("reason")) == ("stuck", "KubeletCrashLooping"), json.dumps(answer, indent=1)
    assert explain(node, "web")["state"] == "running"
