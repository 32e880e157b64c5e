"""A run, in a form that can be sent to another process."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marlin import _native
from marlin._cluster import connected
from marlin._errors import Failure


@dataclass(frozen=True)
class Request:
    source: str | None
    path: Path | None
    inputs: list[tuple[str, object]]
    outputs: list[str]
    seed: int
    threads: int | None
    memory: int | None
    optimize: bool
    split: int | None
    multiply: str | None
    scratch: Path | None

    def run(self, cluster: str | None, write: Callable[[str], object]) -> dict[str, Any]:
        """Runs it with this process as the driver."""
        from marlin._convert import from_output

        try:
            with ExitStack() as cleanup:
                script, ray = _native.Script(self), None
                if cluster is not None:
                    script.prepare()
                    ray = cleanup.enter_context(connected(cluster, self.scratch, self.threads, self.memory))
                return {name: from_output(value) for name, value in script.run(ray, write)}
        except Failure as failure:
            raise failure.as_error() from None
