"""How a notebook shows what a cell prints and draws, and how far it has come."""

import base64
import re
import sys
import time
from html import escape
from typing import Any, Self

from IPython.display import display

_GAP = "..."
_SECONDS_BETWEEN_BARS = 0.2


def _positions(cells: list[str], size: int) -> list[str]:
    """The numbers of the rows or columns that show. Those after a gap are the last ones."""
    gap = cells.index(_GAP) if _GAP in cells else len(cells)
    return [_GAP if at == gap else str(at if at < gap else size - len(cells) + at) for at in range(len(cells))]


def _row(heading: str, cells: list[str], tag: str) -> str:
    return f"<tr><th>{heading}</th>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"


def _as_html(printed: str) -> str:
    heading, *lines = printed.splitlines()
    rows, cols = map(int, re.findall(r"\d+", heading)[:2])
    table = [line.split() for line in lines]
    if not table:
        return f"<p>{escape(heading)}</p>"
    top = _row("", _positions(table[0], cols), "th")
    numbers = _positions([cells[0] for cells in table], rows)
    body = "".join(_row(number, cells, "td") for number, cells in zip(numbers, table, strict=True))
    return f"<table><thead>{top}</thead><tbody>{body}</tbody></table><p>{escape(heading)}</p>"


class Screen:
    """For one cell, whose progress bar it takes away at the end."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._drawn = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.update({"text/html": "", "text/plain": ""}, raw=True)

    def text(self, text: str) -> None:
        sys.stdout.write(text)

    def warning(self, text: str) -> None:
        sys.stderr.write(text)

    def table(self, printed: str) -> None:
        display({"text/plain": printed, "text/html": _as_html(printed)}, raw=True)

    def chart(self, is_svg: bool, data: bytes) -> None:
        picture = {"image/svg+xml": data.decode()} if is_svg else {"image/png": base64.b64encode(data).decode()}
        display({"text/plain": "<chart>", **picture}, raw=True)

    def progress(self, text: str, share: tuple[int, int] | None) -> None:
        if time.monotonic() - self._drawn < _SECONDS_BETWEEN_BARS:
            return
        self._drawn = time.monotonic()
        filled = f' value="{share[0]}" max="{share[1]}"' if share else ""
        bar = {"text/html": f"<progress{filled}></progress> {escape(text)}", "text/plain": text}
        if self._bar is None:
            self._bar = display(bar, raw=True, display_id=True)
        else:
            self._bar.update(bar, raw=True)
