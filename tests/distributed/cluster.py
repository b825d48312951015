"""A real Ray cluster on this machine, inside namespaces from which nothing else can be reached.

With its defaults Ray probes cloud metadata addresses, looks up a route to a public one, and
listens on every interface. To run any command beside such a cluster, at $RAY_ADDRESS:

    python -m tests.distributed.cluster python samples/distributed/01_apex.py --ray auto
"""

import contextlib
import fcntl
import os
import secrets
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
ADDRESS = "127.0.0.1:6379"
# The process namespace ends all that was started in it, however its first process ends.
UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
UNSHARE += ["--map-root-user"] * (os.geteuid() != 0)
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Use loopback, and look up no route.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_worker_niceness": "0",  # Or other tests would starve the actors.
    "RAY_health_check_period_ms": "1000",
}


def obstacle():
    """Why the namespaces cannot be made here, or None."""
    if not shutil.which("unshare"):
        return "there is no unshare program"
    tried = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True)
    return tried.stderr.strip() or "unshare failed" if tried.returncode else None


def require_isolation():
    if any(name != "lo" for name, link in psutil.net_if_stats().items() if link.isup):
        raise RuntimeError("Ray may only run where loopback is the only network.")


def lose_node(name):
    """Kill its raylet and all that the raylet started, as a power cut would."""
    (raylet,) = (
        process
        for process in psutil.process_iter(["name", "cmdline"])
        if process.info["name"] == "raylet"
        and f"{name},1" in " ".join(process.info["cmdline"] or ())
    )
    doomed = [raylet, *raylet.children(recursive=True)]
    for process in doomed:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    return {process.pid for process in doomed}


def _inside(command):
    with socket.socket() as handle:  # `ip link set lo up`, which not every machine has.
        fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 0x1))
    require_isolation()
    if Path("/etc/resolv.conf").exists():  # In this namespace alone, name no DNS server.
        subprocess.run(["mount", "--bind", "/dev/null", "/etc/resolv.conf"], check=True)
    from ray.cluster_utils import Cluster  # `ray start` adds no node while it keeps to loopback.

    nodes, size = Cluster(shutdown_at_exit=False), dict(num_cpus=4, num_gpus=0)
    # Finding a TPU would ask a metadata address too.
    head = dict(gcs_server_port=6379, include_dashboard=False)
    nodes.add_node(resources={"TPU": 0, "first": 1}, **size, **head)
    nodes.add_node(resources={"TPU": 0, "second": 1}, **size)
    return subprocess.run(command, env=os.environ | {"RAY_ADDRESS": ADDRESS}).returncode


def beside_a_cluster(*command):
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # Or it asks which cloud this is.
        env = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        env |= QUIET | {"HOME": home, "RAY_TMPDIR": home, "PYTHONPATH": str(ROOT)}
        env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        inside = [sys.executable, "-m", "tests.distributed.cluster", *command]
        return subprocess.run([*UNSHARE, *inside], env=env, cwd=ROOT).returncode


if __name__ == "__main__":
    first_in_namespace = os.getpid() == 1 and os.environ.items() >= QUIET.items()
    sys.exit(_inside(sys.argv[1:]) if first_in_namespace else beside_a_cluster(*sys.argv[1:]))
