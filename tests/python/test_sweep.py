"""The sweep times every public function."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
# They take no time that follows from a size, or have no peer that does the same work.
UNTIMED = {"now", "warn", "script_folder", "plot"}


def test_every_public_function_has_a_row(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benches" / "race")
    from sweep_rows import DERIVED, ROWS

    codes = [row.marlin for rows in ROWS.values() for row in rows] + [code for code, _ in DERIVED.values()]
    called = {name for code in codes for pair in re.findall(r"(\w+)\(|\.(\w+)", code) for name in pair}
    modules = [(ROOT / "stdlib" / f"{name}.marlin").read_text() for name in ("prelude", "nn", "ml", "graph")]
    public = set(re.findall(r"^def ([a-z]\w*)\(", "".join(modules), re.MULTILINE))
    assert len(public) > 150
    assert public - called == UNTIMED
