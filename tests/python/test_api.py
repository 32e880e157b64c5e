"""`marlin.run` on one machine."""

import _thread
import json
import multiprocessing
import signal
import threading
import time

import marlin
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

X = np.arange(600.0).reshape(30, 20)


def through(value):
    return marlin.run("param X: Matrix\nval Y = X", {"X": value}, ["Y"])["Y"]


@pytest.mark.parametrize(
    "array", [X, X.T, X[::2, 3:9], X[::-1], X.astype(np.float32), X > 7, X.astype(">f8"), X.astype(np.int8), X[:0]]
)
def test_arrays_of_any_layout_come_back_equal(array):
    result = through(array)
    np.testing.assert_array_equal(result, array)
    assert result.dtype == (array.dtype if array.dtype in (np.float32, bool) else np.float64)
    assert result.flags.writeable and not np.shares_memory(result, array)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array, sp.coo_matrix, sp.dia_array])
def test_sparse_arrays_stay_sparse(kind):
    matrix = kind(np.triu(X) % 3)
    result = through(matrix)
    assert sp.issparse(result) and (result != sp.csr_array(matrix)).nnz == 0


def test_repeats_and_stored_zeros_of_a_sparse_input_are_dealt_with_on_a_copy():
    untidy = sp.csr_array(([1.0, 0.0, 2.0, 5.0], [2, 1, 2, 0], [0, 4]), shape=(1, 3))
    result = marlin.run("param S: Matrix\nval (n, D) = (nnz(S), dense(S))", {"S": untidy}, ["n", "D"])
    assert (result["n"], result["D"].tolist(), untidy.nnz) == (2, [[5, 0, 3]], 4)


def test_frames_vectors_and_masked_arrays():
    frame = pd.DataFrame({"a": pd.array([1, None], dtype="Int64"), "b": [0.5, 2], "c": [True, False]})
    np.testing.assert_array_equal(through(frame), [[1, 0.5, 1], [np.nan, 2, 0]])
    np.testing.assert_array_equal(through(frame["b"]), [[0.5], [2]])
    np.testing.assert_array_equal(through(np.ma.array([1, 2], mask=[0, 1])), [[1], [np.nan]])


@pytest.mark.parametrize(
    "value, cause",
    [(pd.DataFrame({"name": ["1"]}), "`name`"), (X + 1j, "complex"), (np.zeros((2, 2, 2)), "shape"), (None, "object")],
)
def test_an_input_that_is_no_matrix_is_named(value, cause):
    with pytest.raises(marlin.Error, match=f"the input `X`.*{cause}"):
        through(value)


def test_an_input_is_neither_copied_nor_changed():
    large, sparse = np.ones((20_000, 1000)), sp.csr_array(X + 1)
    assert marlin.run("param X: Matrix\nval s = sum(X)", {"X": large}, ["s"], memory="70MB") == {"s": 2e7}
    source = "param X: Matrix\nparam S: Matrix\nvar (A, B) = (X + 1, S)\nB[0, 0] = 9"
    result = marlin.run(source, {"X": large, "S": sparse}, ["A", "B"])
    assert (result["A"].min(), result["B"][0, 0], large.max(), sparse[0, 0]) == (2, 9, 1, 1)


def test_scalars_lists_prints_and_files(tmp_path, capsys):
    path = tmp_path / "script.marlin"
    path.write_text(
        'param n = 1\nparam who = ""\nval L = list(n, i => fill(1, 1, i))\nval ok = n > 1\nprint("hi {who}")'
    )
    result = marlin.run_file(path, {"n": np.int32(2), "who": "you"}, ["L", "ok"])
    assert ([item.item() for item in result["L"]], result["ok"], capsys.readouterr().out) == ([0, 1], True, "hi you\n")


def test_an_error_carries_the_diagnostic():
    with pytest.raises(marlin.Error, match=r"(?s)cannot multiply 30×20 by 30×20.*<script>:2:"):
        marlin.run("param X: Matrix\nval Y = X * X", {"X": X})


def test_explain_takes_sizes_from_the_inputs():
    plan = marlin.explain("param X: Matrix\nval G = X.t * X", {"X": X}, ["G"], format="json")
    assert [(each["m"], each["k"]) for each in json.loads(plan)["products"]] == [(20, 30)]


def test_other_threads_run_meanwhile_and_ctrl_c_stops_it():
    # A shell's background job starts with Ctrl-C ignored, and this would then never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=lambda: (time.sleep(0.3), _thread.interrupt_main())).start()
    with pytest.raises(KeyboardInterrupt):
        marlin.run("var n = 0.0\nwhile n >= 0 { n += 1 }")


def first_rows():
    assert marlin.run("param X: Matrix\nval Y = X[..300, ..300]", {"X": np.ones((900, 900))}, ["Y"])["Y"].sum() == 9e4


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_run_too():
    first_rows()
    child = multiprocessing.get_context("fork").Process(target=first_rows, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
