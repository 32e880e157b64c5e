"""A run, in a form that can be sent to another process."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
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
    scratch: str | None

    @contextmanager
    def _started(self, cluster: str | None) -> Iterator[tuple[_native.Script, object]]:
        """The script and its engine, with this process as the driver."""
        try:
            with ExitStack() as cleanup:
                script, ray = _native.Script(self), None
                if cluster is not None:
                    script.prepare()
                    ray = cleanup.enter_context(connected(cluster, self.scratch, self.threads, self.memory))
                yield script, ray
        except Failure as failure:
            raise failure.as_error() from None

    def run(self, cluster: str | None, write: Callable[[str], object]) -> dict[str, Any]:
        from marlin._convert import from_output

        with self._started(cluster) as (script, ray):
            return {name: from_output(value) for name, value in script.run(ray, write)}

    @contextmanager
    def compiled(
        self, cluster: str | None, saved: bytes | None, write: Callable[[str], object]
    ) -> Iterator[_native.Model]:
        """A model that is new or was `saved`. Its cluster lasts as long as the context."""
        with self._started(cluster) as (script, ray):
            yield script.compile(ray, write) if saved is None else script.restore(saved, ray, write)
