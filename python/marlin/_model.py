"""What `compile` gives."""

import dataclasses
import sys
import weakref
from collections.abc import Callable
from contextlib import ExitStack, closing
from difflib import get_close_matches
from inspect import Parameter, Signature
from typing import Any

from marlin import _native
from marlin._child import Child
from marlin._request import Request


def _print(text: str) -> None:
    """Looks for `sys.stdout` at each call, since that may have been redirected."""
    sys.stdout.write(text)


class _Compiled:
    """A model in this process or in a child. Its cluster, if it has one, ends with it."""

    def __init__(self, request: Request, cluster: str | None, saved: bytes | None = None) -> None:
        self.model: _native.Model | Child
        with ExitStack() as cleanup:
            if cluster is not None and _native.check_address(cluster):
                _native.Script(request).prepare()
                self.model = cleanup.enter_context(closing(Child()))
                self.model.ask("compile", request, cluster, saved)
            else:
                self.model = cleanup.enter_context(request.compiled(cluster, saved, _print))
            weakref.finalize(self, cleanup.pop_all().close)
        self._options = dataclasses.asdict(dataclasses.replace(request, source="", path=None, inputs=[]))
        self._cluster = cluster

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.model.save(), self._options, self._cluster)


def _restore(saved: bytes, options: dict[str, Any], cluster: str | None) -> _Compiled:
    """Pickles name this function, so it must stay here and go on taking these arguments."""
    return _Compiled(Request(**options), cluster, saved)


class Function:
    """A top-level function of a model. It takes positional and named arguments, as it does in the script."""

    __module__ = "marlin"

    def __init__(self, compiled: _Compiled, name: str) -> None:
        self._compiled, self._call, self.__name__ = compiled, compiled.model.call, name

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        return self._call(self.__name__, positional, named)

    @property
    def __signature__(self) -> Signature:
        """`scipy.optimize.curve_fit` counts a function's parameters."""
        return Signature(
            [
                Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=... if has_default else Parameter.empty)
                for name, has_default in self._compiled.model.parameters(self.__name__)
            ]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self._compiled, self.__name__)

    def __repr__(self) -> str:
        return f"<marlin function {self.__name__}>"


class Model:
    """A script whose top level has run. Its attributes are the script's top-level functions and values.

    Threads may call it at the same time, a forked process may go on using it, and it can be pickled.
    """

    __module__ = "marlin"

    def __init__(self, compiled: _Compiled) -> None:
        functions, values = compiled.model.names()
        # No script can give a name with a space.
        vars(self).update({name: Function(compiled, name) for name in functions})
        vars(self)["own parts"] = compiled, functions, values

    def __getattr__(self, name: str) -> Any:
        compiled, functions, values = vars(self)["own parts"]
        if name in values:
            return compiled.model.value(name)
        guess = "".join(f"; did you mean `{own}`?" for own in get_close_matches(name, functions + values, 1))
        raise AttributeError(f"the script has no top-level `{name}`{guess}")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a model does not change: pass `{name}` as an argument, or compile again with new inputs")

    def __dir__(self) -> list[str]:
        _, functions, values = vars(self)["own parts"]
        return [*functions, *values]

    def __reduce__(self) -> tuple[Callable[[_Compiled], "Model"], tuple[_Compiled]]:
        return Model, (vars(self)["own parts"][0],)

    def __repr__(self) -> str:
        return f"<marlin model with {', '.join(dir(self)) or 'nothing'}>"


def compiled(request: Request, cluster: str | None) -> Model:
    return Model(_Compiled(request, cluster))
