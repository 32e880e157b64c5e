"""`%%marlin` cells for IPython and Jupyter."""

import argparse
import shlex
from typing import Any, NoReturn

import scipy.sparse as sp
from IPython.core.error import UsageError

from marlin import _native
from marlin._api import Options, _request
from marlin._convert import from_output, to_input
from marlin._errors import Error
from marlin._screen import Screen


class _Arguments(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage().strip()}")

    def of(self, line: str) -> argparse.Namespace:
        try:
            words = shlex.split(line, comments=True)
        except ValueError as error:
            self.error(str(error))
        return self.parse_args(words)


class CellError(Error):
    """Shows as its diagnostic alone, since the frames of Python say nothing about it."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


def _names(words: list[str]) -> list[str]:
    return list(dict.fromkeys(name for word in words for name in word.split(",") if name))


class Cells:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._count = 0
        self.reset("")

    def reset(self, line: str) -> None:
        """%marlin_reset [--seed N] [--threads N] [--memory SIZE]

        Forgets all that the `%%marlin` cells have defined, and takes these options for the next ones.
        """
        parser = _Arguments("%marlin_reset", add_help=False, argument_default=argparse.SUPPRESS)
        for option, kind in [("--seed", int), ("--threads", int), ("--memory", str)]:
            parser.add_argument(option, type=kind)
        options: Options = vars(parser.of(line))  # type: ignore[assignment]
        try:
            self._session = _native.Script(_request("", None, (), options)).notebook()
        except ValueError as error:
            raise UsageError(str(error)) from None

    def run(self, line: str, cell: str) -> None:
        """%%marlin [-i NAME ...] [-o NAME ...]

        Runs the cell as Marlin, on top of the earlier ones. `-i` takes values from Python, and `-o` gives values to it.
        """
        parser = _Arguments("%%marlin", add_help=False)
        for option in ["-i", "-o"]:
            parser.add_argument(option, nargs="+", action="extend", default=[], metavar="NAME")
        arguments = parser.of(line)
        self._count += 1
        try:
            inputs = [(name, self._input(name)) for name in _names(arguments.i)]
            with Screen() as screen:
                outputs = self._session.run(f"<cell {self._count}>", cell, inputs, _names(arguments.o), screen)
        except Error as error:
            raise CellError(str(error)) from None
        except KeyboardInterrupt:
            raise CellError("Interrupted. Every value is as it was before this cell.") from None
        self._shell.push({name: from_output(value) for name, value in outputs})

    def _input(self, name: str) -> object:
        if not name.isidentifier() or name not in self._shell.user_ns:
            raise UsageError(f"Python has no variable `{name}` to pass in")
        value = self._shell.user_ns[name]
        if isinstance(value, dict):
            raise UsageError(f"`{name}` is a dict, which cannot be passed in; pass its items one by one")
        # Marlin keeps what it has worked out from a sparse matrix, so that must not change later.
        return to_input(f"`{name}`", value.copy() if sp.issparse(value) else value)


def register(shell: Any) -> None:
    cells = Cells(shell)
    shell.register_magic_function(cells.run, "cell", "marlin")
    shell.register_magic_function(cells.reset, "line", "marlin_reset")
