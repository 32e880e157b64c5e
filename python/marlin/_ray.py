"""Has Ray start a Marlin node on each of its machines. The nodes then talk to the driver and each other directly."""

import os
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from marlin import _native
from marlin._errors import Failure

_SECONDS_TO_START = 120


@dataclass
class Nodes:
    """A node runs one task at a time on `cores` cores, so a large machine may be several."""

    addresses: list[tuple[str, int]]
    secret: bytes
    cores: int
    #: The bytes of blocks that each can hold.
    memory: float
    scratch: Path | str | None
    #: Past the last node if the driver's machine has none.
    driver_node: int


def _host() -> type:
    # A nested class is sent by value, so that it also runs on a machine without the package.
    class Host:
        def start(
            self, version: str, mark: str | None, spill: str | None, s3: dict[str, str], *settings: Any
        ) -> int | tuple[str, str]:
            """Gives the node's port, or what is wrong and what to do about it."""
            import importlib
            import os
            import tempfile

            if "AWS_ACCESS_KEY_ID" in s3:
                os.environ.pop("AWS_SESSION_TOKEN", None)
            os.environ.update(s3)
            install = "install the same version of `marlin-lang` on every node"
            try:
                native = importlib.import_module("marlin._native")
            except ImportError:
                return f"does not have Marlin, but the driver has version {version}", install
            if version != native.VERSION:
                return f"has version {native.VERSION} of Marlin, but the driver has version {version}", install
            if mark and not os.access(mark, os.W_OK):
                return f"cannot write to {os.path.dirname(mark)}", "`--scratch` must be shared by all nodes"
            try:
                return int(native.start_node(*settings, spill or tempfile.gettempdir()))
            except OSError as error:
                return f"cannot open a port: {error}", "`MARLIN_PORTS` needs a free port for each node of a machine"

    return Host


@contextmanager
def started(scratch: Path | None, spills_to_scratch: bool, on_s3: str | None = None) -> Iterator[Nodes]:
    """A scratch folder `on_s3` takes the place of the local one, except for spilling."""
    _refuse_to_bypass_tls()
    here = ray.get_runtime_context().get_node_id()
    machines, cores, memory = _divided(here)
    hosts = [socket.getaddrinfo(machine["NodeManagerAddress"], None)[0][4][0] for machine in machines]
    mark, secret, ports = scratch and scratch / secrets.token_hex(8), secrets.token_bytes(32), _ports()
    if mark:
        mark.touch()
    common = (_native.VERSION, mark and str(mark), str(scratch) if spills_to_scratch else None, _s3_settings())
    # It reserves no CPUs: a model or a REPL would hold them while idle, and its owner's own tasks would never run.
    host: Any = ray.remote(num_cpus=0)(_host())
    actors = [host.options(scheduling_strategy=_on(machine)).remote() for machine in machines]
    try:
        starts = [actor.start.remote(*common, ip, ports, secret, cores, memory) for actor, ip in zip(actors, hosts)]
        addresses = [(str(ip), _port_of(start, str(ip))) for start, ip in zip(starts, hosts)]
        driver_node = 0 if machines[0]["NodeID"] == here else len(machines)
        yield Nodes(addresses, secret, cores, memory, on_s3 or scratch, driver_node)
    finally:
        for actor in actors if ray.is_initialized() else []:
            ray.kill(actor)


def _divided(here: str) -> tuple[list[dict[str, Any]], int, float]:
    """The machine of each node, the driver's first; and the nodes' cores and memory for blocks."""
    listed = ray.nodes()  # type: ignore[no-untyped-call]
    machines = [node for node in listed if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    if not machines:
        raise Failure("the cluster has no node with a CPU to run tasks on")
    machines.sort(key=lambda node: (node["NodeID"] != here, node["NodeManagerAddress"], node["NodeID"]))
    counts = [int(node["Resources"]["CPU"]) for node in machines]
    cores = max(n for n in {1, *counts} if sum(count - count % n for count in counts) >= 0.8 * sum(counts))
    shares = [(node, count // cores) for node, count in zip(machines, counts) if count >= cores]
    # The other half is for the task at hand.
    memory = min(node["Resources"]["memory"] / 2 / share for node, share in shares)
    return [node for node, share in shares for _ in range(share)], cores, memory


def _on(machine: dict[str, Any]) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(machine["NodeID"], soft=False)


def _s3_settings() -> dict[str, str]:
    """The driver's, but for those that name a file or a service of its own machine."""
    own = ("AWS_CONTAINER_", "AWS_WEB_IDENTITY_", "AWS_ROLE_")
    return {name: value for name, value in os.environ.items() if name.startswith("AWS_") and not name.startswith(own)}


def _ports() -> list[int]:
    given = os.environ.get("MARLIN_PORTS", "0-0")
    bounds = re.fullmatch(r"(\d{1,5})-(\d{1,5})", given)
    if not bounds or not int(bounds[1]) <= int(bounds[2]) < 1 << 16:
        raise Failure(f"`MARLIN_PORTS` is `{given}`, which is not a range of ports", "write it as in `7000-7100`")
    return list(range(int(bounds[1]), int(bounds[2]) + 1))


def _port_of(start: Any, host: str) -> int:
    try:
        answer = ray.get(start, timeout=_SECONDS_TO_START)
    except GetTimeoutError:
        raise Failure(f"the node at {host} has not started in {_SECONDS_TO_START} seconds") from None
    except RayError as error:
        reason = str(error).strip().partition("\n")[0]
        raise Failure(f"the node at {host} failed to start with {type(error).__name__}: {reason}") from None
    if isinstance(answer, tuple):
        raise Failure(f"the node at {host} {answer[0]}", answer[1])
    return int(answer)


def _refuse_to_bypass_tls() -> None:
    if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true") and os.environ.get("MARLIN_UNENCRYPTED") != "1":
        advice = "set `MARLIN_UNENCRYPTED=1` if the network between the nodes can be trusted"
        raise Failure("this cluster encrypts its traffic, but Marlin's nodes send their blocks unencrypted", advice)
