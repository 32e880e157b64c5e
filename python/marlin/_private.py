"""`local:N`: real Ray nodes on this machine, which bind and contact loopback only."""

import logging
import os
import secrets
import site
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marlin._errors import Failure

# Without these Ray reports usage, probes cloud metadata addresses and looks up a route to a public address.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GRPC_DNS_RESOLVER": "native",
    "PIP_NO_INDEX": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "RAY_IGNORE_UNHANDLED_ERRORS": "1",
}
_MOST_NODES = 32
_SECONDS_TO_END = 5
_LEAST_MEMORY = 160 << 20
# Blocks are not kept there.
_SMALLEST_STORE = 80 << 20
# Ray's sockets lie deep in its folder, and a socket's path has at most 107 bytes.
_LONGEST_TEMPORARY_PATH = 18


@dataclass
class PrivateCluster:
    address: str
    scratch: Path
    #: Ray's own `Cluster`.
    nodes: Any


@contextmanager
def private_cluster(
    nodes: int, scratch: Path | None = None, threads: int | None = None, memory: int | None = None
) -> Iterator[PrivateCluster]:
    """The nodes share `threads` cores. Half of each one's `memory` is for blocks, and half for the task at hand."""
    if nodes > _MOST_NODES:
        raise Failure(f"one machine can run up to {_MOST_NODES} nodes", "`explain --nodes` plans for more")
    usual = tempfile.gettempdir()
    with (
        tempfile.TemporaryDirectory(
            prefix="marlin-", dir=usual if len(usual) <= _LONGEST_TEMPORARY_PATH else "/tmp", ignore_cleanup_errors=True
        ) as home,
        tempfile.TemporaryDirectory(prefix="marlin-", dir=scratch, ignore_cleanup_errors=True) as folder,
    ):
        _confine(Path(home))
        from ray._common.utils import get_system_memory
        from ray.cluster_utils import Cluster

        earlier = _descendants()
        logging.getLogger("ray").setLevel(logging.CRITICAL)
        node = {
            "node_ip_address": "127.0.0.1",
            "include_dashboard": False,
            "num_gpus": 0,
            "num_cpus": max(1, (threads or _cores()) // nodes),
            "memory": max(memory or get_system_memory() // nodes, _LEAST_MEMORY),
            "object_store_memory": _SMALLEST_STORE,
        }
        cluster = Cluster()
        try:
            try:
                for _ in range(nodes):
                    cluster.add_node(wait=False, **node)
                cluster.wait_for_nodes()
            except Exception as error:
                raise Failure(f"cannot start Ray on this machine: {' '.join(str(error).split())}") from None
            yield PrivateCluster(cluster.address, Path(folder), cluster)
        finally:
            _end_all_but(earlier)
            for started in filter(None, [*cluster.worker_nodes, cluster.head_node]):
                started.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)


def _descendants() -> set[Any]:
    import psutil  # Ray brings its own copy.

    return set(psutil.Process().children(recursive=True))


def _end_all_but(earlier: set[Any]) -> None:
    """Ray knows neither its processes' own agents nor a node that was still starting, and those would make its folder anew."""
    import psutil

    stopped: set[Any] = set()
    # A stopped process starts no other, so the list comes to an end.
    while found := _descendants() - earlier - stopped:
        for process in found:
            with suppress(psutil.Error):
                process.suspend()
        stopped |= found
    for process in stopped:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + _SECONDS_TO_END
    for process in stopped:
        with suppress(psutil.Error):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.002)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _confine(home: Path) -> None:
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    for name in ("RAY_ADDRESS", "RAY_AUTH_TOKEN_PATH"):
        os.environ.pop(name, None)
    # Otherwise gRPC may remark on standard error that a node has gone, when Ctrl-C removes it.
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    own = {"PYTHONUSERBASE": site.getuserbase(), "HOME": str(home), "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    # Otherwise `auto` would from now on find this cluster, and not the user's own.
    os.environ.update(_QUIET | own | {"RAY_TMPDIR": str(home)})
