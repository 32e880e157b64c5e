"""`%%marlin` cells, in a real kernel."""

import shutil
from pathlib import Path

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    manager, client = start_new_kernel(cwd=tmp_path_factory.mktemp("kernel"))
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def cell(kernel):
    """Runs a cell, and gives what it has shown: text, an error's lines, or the forms of a display."""
    manager, client = kernel

    def run(code, interrupt_at=None):
        shown = []

        def note(message):
            nonlocal interrupt_at
            content = message["content"]
            shown.extend(content[key] for key in ["text", "traceback", "data"] if key in content)
            if interrupt_at and interrupt_at in str(content):
                interrupt_at = manager.interrupt_kernel()

        client.execute_interactive(code, output_hook=note, timeout=100, stop_on_error=False)
        return shown

    assert run("import numpy as np, scipy.sparse as sp\n%reload_ext marlin") == []
    return run


def test_values_last_and_pass_in_and_out_without_a_copy(cell):
    cell("X = np.arange(600.).reshape(200, 3); k = 2; word = '{k}'; S = sp.eye_array(3, dtype='f4')")
    assert cell("%%marlin -i X k -i word,S\nvar Y = k * X * S\ndef top(A) = max(A)\nprint(word)") == ["{k}\n"]
    assert cell("%%marlin -o X Y p\nval p = (best = top(Y), S = S)") == []
    cell("first = Y; same = X")
    cell("%%marlin -o X Y\nval unchanged = 1")
    assert cell("print(np.shares_memory(first, Y), np.shares_memory(same, X), p['best'], p['S'].dtype)") == [
        "True True 1198.0 float32\n"
    ]
    cell("%%marlin -i same -o same Y\nY[0, 0] = 7")
    assert cell("print(first[0, 0], Y[0, 0], np.shares_memory(same, X), Y.flags.writeable)") == ["0.0 7.0 True False\n"]
    cell("%marlin_reset --seed 3")
    assert "`Y`" in cell("%%marlin\nY")[0][0]


def test_a_cell_that_fails_or_is_interrupted_changes_nothing(cell):
    cell("%%marlin -o A\nvar A = zeros(2, 2)")
    before, [report] = cell('%%marlin -o A\nA[0, 0] = 1\nprint("so far")\nval fresh = inverse(A)\nprint(fresh)')
    assert before == "so far\n" and "singular" in report and ":4:" in report
    shown = cell(
        "%%marlin -o A\nA[0, 0] = 2\nfor i in 0..10^12 { A[1, 1] = sin(A[1, 1] + i) }", interrupt_at="<progress"
    )
    assert "line 3: " in shown[0]["text/plain"] and 'max="1000000000000"' in shown[0]["text/html"]
    assert shown[-1] == ["Interrupted. Every value is as it was before this cell."]
    assert cell("%%marlin\nsum(abs(A))") == cell("print(abs(A).sum())") == ["0.0\n"]
    assert "`fresh`" in cell("%%marlin\nfresh")[0][0]
    assert "no variable `absent`" in cell("%%marlin -i absent\n1")[0]


def test_matrices_are_tables_charts_are_inline_and_text_stays_text(cell):
    text, table, chart, drawing = cell(
        '%%marlin\n"<b>bold</b>"\nreshape(arange(0, 300), 100, 3)\nplot("", [1; 2])\nplot("a.svg", [1], title = "<script>")'
    )
    assert text == "<b>bold</b>\n"
    assert "<tr><th>99</th><td>297</td><td>298</td><td>299</td></tr>" in table["text/html"]
    assert table["text/plain"].startswith("100×3 matrix")
    assert chart["image/png"].startswith("iVBOR")
    assert "&lt;script&gt;" in drawing["image/svg+xml"]
    assert cell("%%marlin\nzeros(0, 3)")[0]["text/html"] == "<p>0×3 matrix</p>"
    assert cell('%%marlin\nwarn("careful")')[0].endswith("careful\n")


def test_the_example_runs(tmp_path):
    shutil.copytree(ROOT / "examples/data", tmp_path / "data")
    notebook = nbformat.read(ROOT / "examples/digits.ipynb", as_version=4)
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for own in notebook.cells for output in own.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 4
    assert float(outputs[-1]["data"]["text/plain"]) > 0.93
