"""Two Ray nodes of one core each, in a private network namespace, and blind to the folder that a sweep writes."""

import os
import secrets
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount"]


class Nodes(NamedTuple):
    address: str
    pid: int
    prefix: list[str]  # runs a command in their network
    environment: dict[str, str]


def _isolated(hidden: Path, command: list[str]) -> list[str]:
    script = f"ip link set lo up && mount -t tmpfs none {shlex.quote(str(hidden))} && exec {shlex.join(command)}"
    return [*UNSHARE, "sh", "-c", script]


def can_isolate(hidden: Path) -> bool:
    try:
        return subprocess.run(_isolated(hidden, ["true"]), capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


@contextmanager
def two_nodes(hidden: Path) -> Iterator[Nodes]:
    with TemporaryDirectory(prefix="ray") as scratch:  # a short path, as its sockets need
        environment = os.environ | {
            "RAY_TMPDIR": scratch,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps Ray to 127.0.0.1
            "RAY_worker_niceness": "0",  # or any other work on the machine starves them
            "TMPDIR": scratch,
        }
        command = _isolated(hidden, [sys.executable, __file__])
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            if not (server.stdout and (address := server.stdout.readline().decode().strip())):
                raise RuntimeError("the Ray nodes did not start")
            prefix = ["nsenter", f"--target={server.pid}", "--user", "--net", "--preserve-credentials"]
            yield Nodes(address, server.pid, prefix, environment)


def _serve() -> None:
    """Until standard input closes."""
    import ray.cluster_utils

    # Even with usage statistics off, the head's API server probes clouds' metadata addresses and reports to Ray.
    with patch("ray._private.node.Node.start_api_server"):
        cluster = ray.cluster_utils.Cluster()
        for _ in range(2):
            cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", no_monitor=True)
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()


if __name__ == "__main__":
    _serve()
