"""The engine on Ray. It carries bytes and handles; Ray schedules, transports, spills and retries."""

import functools
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from marlin import _native
from marlin._errors import Failure

_SECONDS_TO_GREET = 120


def run_task(task: bytes, *inputs: object) -> object:
    """Gives the report, and then each output as an object of its own."""
    report, outputs = _native.run_task(task, inputs)
    signed = (ray.get_runtime_context().get_node_id(), report)
    return (signed, *outputs) if outputs else signed


def _greeter() -> Callable[[str | None], tuple[str | None, bool]]:
    # A nested function is sent by value, so that it also runs on a node without the package.
    def greet(mark: str | None) -> tuple[str | None, bool]:
        import importlib
        import os

        try:
            version = importlib.import_module("marlin._ray")._native.VERSION
        except ImportError:
            return None, False
        return version, mark is None or os.access(mark, os.W_OK)

    return greet


class RayEngine:
    """What the driver calls a node runs one task at a time on `cores` cores, so a large machine may be several."""

    def __init__(self, scratch: Path | None) -> None:
        listed = ray.nodes()  # type: ignore[no-untyped-call]
        machines = [node for node in listed if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        if not machines:
            raise Failure("the cluster has no node with a CPU to run tasks on")
        here = ray.get_runtime_context().get_node_id()
        machines.sort(key=lambda node: (node["NodeID"] != here, node["NodeID"]))
        counts = [int(node["Resources"]["CPU"]) for node in machines]
        self.cores = max(n for n in {1, *counts} if sum(count - count % n for count in counts) >= 0.8 * sum(counts))
        shares = [(node, count // self.cores) for node, count in zip(machines, counts) if count >= self.cores]
        self.nodes: list[str] = [node["NodeID"] for node, share in shares for _ in range(share)]
        self.memory: float = min(node["Resources"]["object_store_memory"] / share for node, share in shares)
        self.scratch = scratch
        self.driver_node = self._number(here)
        self._task = ray.remote(run_task)
        self._placed = functools.cache(self._placed_task)
        self._greet([node for node, _ in shares])

    def _number(self, node_id: str) -> int:
        return self.nodes.index(node_id) if node_id in self.nodes else len(self.nodes)

    def _greet(self, machines: list[dict[str, Any]]) -> None:
        """Also starts a worker on each, so that the first task finds one."""
        mark = self.scratch and self.scratch / secrets.token_hex(8)
        if mark:
            mark.touch()
        greet = ray.remote(_greeter())
        places = [_near(node["NodeID"]) for node in machines]
        greetings = [greet.options(scheduling_strategy=place).remote(str(mark) if mark else None) for place in places]
        answers = self.get(greetings, _SECONDS_TO_GREET)
        if answers is None:
            raise Failure(f"a node has not taken a task in {_SECONDS_TO_GREET} seconds", "other jobs may hold its CPUs")
        for node, (version, sees_scratch) in zip(machines, answers):
            name = f"the node at {node['NodeManagerAddress']}"
            if version != _native.VERSION:
                has = f"has version {version} of Marlin" if version else "does not have Marlin"
                advice = "install the same version of `marlin-lang` on every node"
                raise Failure(f"{name} {has}, but the driver has version {_native.VERSION}", advice)
            if not sees_scratch:
                raise Failure(f"{name} cannot write to {self.scratch}", "`--scratch` must be shared by all nodes")

    def _placed_task(self, node: int, outputs: int) -> Any:
        near = _near(self.nodes[node])
        return self._task.options(num_cpus=self.cores, num_returns=1 + outputs, scheduling_strategy=near)

    def put(self, parcel: object) -> object:
        return ray.put(parcel)

    def submit(self, task: bytes, inputs: list[object], outputs: int, node: int) -> tuple[object, list[object]]:
        results = self._placed(node, outputs).remote(task, *inputs)
        return (results[0], results[1:]) if outputs else (results, [])

    def wait(self, report: object, seconds: float) -> tuple[int, bytes] | None:
        found = self.get([report], seconds)
        return (self._number(found[0][0]), found[0][1]) if found else None

    def get(self, references: list[Any], seconds: float) -> list[Any] | None:
        try:
            return ray.get(references, timeout=seconds)
        except GetTimeoutError:
            return None
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, Failure):
                raise cause from None
            reason = str(cause).strip().partition("\n")[0]
            raise Failure(f"the cluster failed with {type(cause).__name__}: {reason}") from None


def _near(node_id: str) -> NodeAffinitySchedulingStrategy:
    # With hard affinity, the blocks of a lost node could never be made again.
    return NodeAffinitySchedulingStrategy(node_id, soft=True)
