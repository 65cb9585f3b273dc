"""Ways to keep a pod or a Docker container from ending, for which the daemons have an error or a stack."""

from __future__ import annotations

from harness import Node


def fail_cni_del(node: Node, error: str) -> None:
    """From now on, DEL fails for a pod while /run/lab/cni/POD exists."""
    node.sh("mkdir -p /usr/lib/cni/real /run/lab/cni; cp /usr/lib/cni/bridge /usr/lib/cni/real/")
    script = f"""
        #!/bin/sh
        pod=${{CNI_ARGS##*K8S_POD_NAME=}}
        if [ "$CNI_COMMAND" = DEL ] && [ -f "/run/lab/cni/${{pod%%;*}}" ]; then
            echo '{{"code": 999, "msg": "{error}"}}'
            exit 1
        fi
        exec /usr/lib/cni/real/bridge
    """
    node.write("/usr/lib/cni/bridge", script, mode=0o755)


def fail_runc(node: Node, container: str, verb: str, error: str) -> None:
    """It fails until /run/lab/runc/ID is removed. Needs wrap_runc."""
    log = f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{container}/log.json"
    script = f"""
        case "$*" in *" {verb} "*)
            echo '{{"level": "error", "msg": "{error}"}}' >>{log}
            echo "{error}" >&2
            exit 1
        esac
    """
    node.write(f"/run/lab/runc/{container}", script)


def make_read_only(node: Node, folder: str) -> None:
    """Until it is unmounted."""
    node.sh(f"mount --bind {folder} {folder}; mount -o remount,bind,ro {folder}")


VOLUME_PLUGIN = """
import http.server, json, os, socketserver, time
class Plugin(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.path.endswith("Unmount") and not os.path.exists("/run/unmount.go"):
            time.sleep(1)
        reply = json.dumps({"Implements": ["VolumeDriver"], "Mountpoint": "/mnt", "Volume": {"Name": "data"}})
        self.send_response(200)
        self.send_header("Content-Length", len(reply))
        self.end_headers()
        self.wfile.write(reply.encode())
    def log_message(self, *arguments):
        pass
socketserver.ThreadingUnixStreamServer("/run/docker/plugins/slow.sock", Plugin).serve_forever()
"""


def start_volume_plugin(node: Node) -> None:
    """The Docker volume driver `slow`, which answers no Unmount until /run/unmount.go exists."""
    node.write("/run/plugin.py", VOLUME_PLUGIN)
    node.spawn("plugin", "mkdir -p /run/docker/plugins; exec python3 /run/plugin.py")
    node.wait_until(lambda: node.ok("test -S /run/docker/plugins/slow.sock"), what="the plugin")
