"""Files that NumPy, SciPy and pyarrow write read back exactly in Marlin, and the other way round."""

import datetime
import decimal
import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp

MARLINC = os.path.abspath(os.environ.get("MARLINC", Path(__file__).parents[2] / "target/release/marlinc"))
RANDOM = np.random.default_rng(0)
AWKWARD = np.vstack([[np.nan, np.inf, -np.inf], [5e-324, 1.7976931348623157e308, -0.0], RANDOM.normal(size=(9, 3))])
FLAGS = []


@pytest.fixture(autouse=True, params=["whole", "in blocks"])
def in_empty_folder(request, tmp_path, monkeypatch):
    FLAGS[:] = ["--split", "3"] if request.param == "in blocks" else []
    monkeypatch.chdir(tmp_path)


def marlin(code):
    return subprocess.run([MARLINC, "run", "-e", code, *FLAGS], capture_output=True, text=True, check=False)


def through_marlin(source, target="out.npy", arguments=""):
    done = marlin(f'write("{target}", read("{source}"{arguments}))')
    assert done.returncode == 0, done.stderr
    return target


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("kind", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "g"])
def test_npy_in_every_numeric_type(kind, byte_order, order):
    dtype = np.dtype(byte_order + kind)
    limits = np.iinfo(dtype) if dtype.kind in "iu" else None
    values = [[limits.min, limits.max, 1], [0, 2, 3]] if limits else [[0.1, -2.5, np.inf], [0, 1e-3, 7]]
    array = np.array(values, dtype, order=order)
    np.save("in.npy", array)
    result = np.load(through_marlin("in.npy"))
    assert result.dtype == {"?": bool, "f2": np.float32, "f4": np.float32}.get(kind, np.float64)
    np.testing.assert_array_equal(result, array.astype(result.dtype))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32, bool])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
def test_sparse_npz_both_ways(layout, dtype, compressed):
    matrix = (10 * sp.random_array((12, 8), density=0.3, rng=1)).astype(dtype)
    stored = matrix.tobsr(blocksize=(3, 2)) if layout == "bsr" else matrix.asformat(layout)
    sp.save_npz("in.npz", stored, compressed=compressed)
    result = sp.load_npz(through_marlin("in.npz", "out.npz"))
    np.testing.assert_array_equal(result.toarray(), matrix.toarray())


def test_npz_with_unsorted_repeated_entries_and_huge_sizes():
    sp.save_npz("in.npz", sp.csr_matrix(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3, 3]), shape=(2, 3)))
    assert np.load(through_marlin("in.npz")).tolist() == [[2, 0, 4], [0, 0, 0]]
    sp.save_npz("in.npz", sp.coo_array(([7.0], ([2**33], [2**34])), shape=(2**35, 2**35)))
    result = sp.load_npz(through_marlin("in.npz", "out.npz"))
    assert (result.shape, result.row[0], result.col[0], result.data[0]) == ((2**35, 2**35), 2**33, 2**34, 7)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
def test_matrix_market_both_ways(symmetry, sparse):
    half = RANDOM.normal(size=(6, 6)) * (RANDOM.random((6, 6)) < 0.4)
    matrix = half + {"general": 0, "symmetric": 1, "skew-symmetric": -1}[symmetry] * half.T
    scipy.io.mmwrite("in.mtx", sp.coo_array(matrix) if sparse else matrix, symmetry=symmetry)
    result = scipy.io.mmread(through_marlin("in.mtx", "out.mtx"), spmatrix=False)
    assert sp.issparse(result) == sparse
    np.testing.assert_array_equal(result.toarray() if sparse else result, matrix)


def test_text_both_ways():
    np.savetxt("in.txt.gz", AWKWARD, header="a b c")
    np.testing.assert_array_equal(np.loadtxt(through_marlin("in.txt.gz", "out.csv"), delimiter=","), AWKWARD)
    pyarrow.csv.write_csv(pa.table(list(AWKWARD.T), names=["a", "b", "c"]), "in.csv")
    np.testing.assert_array_equal(np.load(through_marlin("in.csv")), AWKWARD)


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
def test_parquet_columns_of_every_numeric_kind(compression):
    table = pa.table(
        {
            "double": [0.1, None, -np.inf],
            "single": pa.array([0.5, 1.5, None], pa.float32()),
            "half": np.array([0.5, 2, -1], np.float16),
            "tiny": pa.array([-128, None, 5], pa.int8()),
            "huge": pa.array([2**64 - 1, 0, 1], pa.uint64()),
            "truth": [True, None, False],
            "price": [decimal.Decimal("-19.99"), decimal.Decimal("0.10"), None],
            "none": pa.array([None] * 3, pa.float64()),
            "kind": pa.array(["pear", None, "fig"]).dictionary_encode(),
        }
    )
    pq.write_table(table, "in.parquet", compression=compression, row_group_size=2)
    wanted = [[np.nan if cell is None else float(cell) for cell in column.to_pylist()] for column in table.columns[:-1]]
    result = np.load(through_marlin("in.parquet", arguments=', categories = "kind"'))
    np.testing.assert_array_equal(result.T, [*wanted, [1, np.nan, 0]])


def test_parquet_from_marlin():
    np.save("in.npy", AWKWARD)
    code = 'write("out.parquet", read("in.npy"), columns = ("id", "a", "b", "c"), labels = list(11, i => "r{i}"))'
    assert marlin(code).returncode == 0
    table = pq.read_table("out.parquet")
    assert table["id"].to_pylist() == [f"r{row}" for row in range(11)]
    np.testing.assert_array_equal(np.column_stack([table[name] for name in "abc"]), AWKWARD)


def test_what_is_not_a_real_number_is_refused_by_name():
    np.save("complex.npy", np.array([1j]))
    sp.save_npz("complex.npz", sp.csr_array(np.array([[1j]])))
    pq.write_table(pa.table({"day": [datetime.date(2026, 1, 1)]}), "dates.parquet")
    for name, words in [
        ("complex.npy", "complex numbers"),
        ("complex.npz", "complex numbers"),
        ("dates.parquet", "`day`"),
    ]:
        done = marlin(f'print(read("{name}"))')
        assert done.returncode == 1
        assert words in done.stderr


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64()])
def test_large_identifiers_stay_apart_as_categories(kind):
    pq.write_table(pa.table({"id": pa.array([2**60 + 1, 2**60, None, 2**60 + 1], kind)}), "in.parquet")
    result = np.load(through_marlin("in.parquet", arguments=', categories = "id"'))
    np.testing.assert_array_equal(result.T, [[1, 0, np.nan, 1]])
