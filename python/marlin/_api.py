"""`run`, `compile` and `explain`."""

import os
import sys
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from marlin import _child, _native
from marlin._model import Model, compiled
from marlin._request import Request


class Options(TypedDict, total=False):
    """The options of `marlinc` that have the same names."""

    seed: int
    threads: int
    memory: str
    optimize: bool
    split: int
    multiply: Literal["local", "broadcast", "rmm", "cpmm", "crmm"]
    scratch: str | os.PathLike[str]


def run(
    source: str,
    inputs: Mapping[str, Any] | None = None,
    outputs: Iterable[str] = (),
    cluster: str | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Runs a script, and gives the top-level bindings that `outputs` names.

    `inputs` sets its params: scalars, NumPy arrays, SciPy sparse arrays, pandas frames, or the paths of files.
    An array is used where it lies if its layout allows, so it must not change during the run.
    `cluster` is `"local:N"`, `"auto"` or `"host:port"`. What the script prints goes to `sys.stdout`.
    """
    return _execute(_request(source, inputs, outputs, options), cluster)


def run_file(
    path: str | os.PathLike[str],
    inputs: Mapping[str, Any] | None = None,
    outputs: Iterable[str] = (),
    cluster: str | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """`run` for a script in a file, whose imports are relative to that file."""
    return _execute(_request(Path(path), inputs, outputs, options), cluster)


def compile(
    source: str, inputs: Mapping[str, Any] | None = None, cluster: str | None = None, **options: Unpack[Options]
) -> Model:
    """Runs a script's top level once, and gives a model on which its functions can be called.

    `inputs`, `cluster` and the options are as for `run`. The model keeps its own copy of the inputs.
    """
    return compiled(_request(source, inputs, (), options), cluster)


def compile_file(
    path: str | os.PathLike[str],
    inputs: Mapping[str, Any] | None = None,
    cluster: str | None = None,
    **options: Unpack[Options],
) -> Model:
    """`compile` for a script in a file, whose imports are relative to that file."""
    return compiled(_request(Path(path), inputs, (), options), cluster)


def explain(
    source: str | os.PathLike[str],
    inputs: Mapping[str, Any] | None = None,
    outputs: Iterable[str] = (),
    *,
    format: Literal["text", "dot", "json"] = "text",
    nodes: int | None = None,
    cores: int | None = None,
    network: str | None = None,
    **options: Unpack[Options],
) -> str:
    """The plan of a script, or of the one in a `Path`. With `nodes`, it is made for a cluster that need not exist."""
    _check_counts(1, nodes=nodes, cores=cores)
    request = _request(source if isinstance(source, str) else Path(source), inputs, outputs, options)
    return _native.Script(request).explain(format, nodes, cores, network)


def _check_counts(least: int, **options: int | None) -> None:
    for name, value in options.items():
        if value is not None and not (isinstance(value, Integral) and least <= value < 2**64):
            raise ValueError(f"`{name}` must be a whole number from {least} on, but is {value!r}")


def _request(script: str | Path, inputs: Mapping[str, Any] | None, outputs: Iterable[str], options: Options) -> Request:
    # Importing NumPy and SciPy would slow down the start of `marlinc`, which needs neither.
    from marlin._convert import to_input

    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option `{min(unknown)}`; the options are {', '.join(Options.__annotations__)}")
    _check_counts(0, seed=options.get("seed"))
    _check_counts(1, threads=options.get("threads"), split=options.get("split"))
    return Request(
        source=script if isinstance(script, str) else None,
        path=None if isinstance(script, str) else script,
        inputs=[(name, to_input(f"the input `{name}`", value)) for name, value in (inputs or {}).items()],
        outputs=[outputs] if isinstance(outputs, str) else list(outputs),
        seed=options.get("seed", 0),
        threads=options.get("threads"),
        memory=_native.parse_size(str(options["memory"])) if "memory" in options else None,
        optimize=options.get("optimize", True),
        split=options.get("split"),
        multiply=options.get("multiply"),
        scratch=os.fspath(options["scratch"]) if "scratch" in options else None,
    )


def _execute(request: Request, cluster: str | None) -> dict[str, Any]:
    if cluster is not None and _native.check_address(cluster):
        _native.Script(request).prepare()
        return _child.run(request, cluster)
    return request.run(cluster, sys.stdout.write)
