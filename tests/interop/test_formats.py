"""Files that NumPy, SciPy, scikit-learn and pyarrow write read back exactly in Marlin, and the other way round."""

import datetime
import decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file

RANDOM = np.random.default_rng(0)
AWKWARD = np.vstack([[np.nan, np.inf, -np.inf], [5e-324, 1.7976931348623157e308, -0.0], RANDOM.normal(size=(9, 3))])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("kind", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "g"])
def test_npy_in_every_numeric_type(marlin, kind, byte_order, order):
    dtype = np.dtype(byte_order + kind)
    limits = np.iinfo(dtype) if dtype.kind in "iu" else None
    values = [[limits.min, limits.max, 1], [0, 2, 3]] if limits else [[0.1, -2.5, np.inf], [0, 1e-3, 7]]
    array = np.array(values, dtype, order=order)
    np.save("in.npy", array)
    result = np.load(marlin.convert("in.npy"))
    assert result.dtype == {"?": bool, "f2": np.float32, "f4": np.float32}.get(kind, np.float64)
    assert_array_equal(result, array.astype(result.dtype))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32, bool])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
def test_sparse_npz_both_ways(marlin, layout, dtype, compressed):
    matrix = (10 * sp.random_array((12, 8), density=0.3, rng=1)).astype(dtype)
    stored = matrix.tobsr(blocksize=(3, 2)) if layout == "bsr" else matrix.asformat(layout)
    sp.save_npz("in.npz", stored, compressed=compressed)
    result = sp.load_npz(marlin.convert("in.npz", "out.npz"))
    assert_array_equal(result.toarray(), matrix.toarray())


def test_npz_with_unsorted_repeated_entries_and_huge_sizes(marlin):
    sp.save_npz("in.npz", sp.csr_matrix(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3, 3]), shape=(2, 3)))
    assert np.load(marlin.convert("in.npz")).tolist() == [[2, 0, 4], [0, 0, 0]]
    sp.save_npz("in.npz", sp.coo_array(([7.0], ([2**33], [2**34])), shape=(2**35, 2**35)))
    result = sp.load_npz(marlin.convert("in.npz", "out.npz"))
    assert (result.shape, result.row[0], result.col[0], result.data[0]) == ((2**35, 2**35), 2**33, 2**34, 7)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
def test_matrix_market_both_ways(marlin, symmetry, sparse):
    half = RANDOM.normal(size=(6, 6)) * (RANDOM.random((6, 6)) < 0.4)
    matrix = half + {"general": 0, "symmetric": 1, "skew-symmetric": -1}[symmetry] * half.T
    scipy.io.mmwrite("in.mtx", sp.coo_array(matrix) if sparse else matrix, symmetry=symmetry)
    result = scipy.io.mmread(marlin.convert("in.mtx", "out.mtx"), spmatrix=False)
    assert sp.issparse(result) == sparse
    assert_array_equal(result.toarray() if sparse else result, matrix)


def test_text_both_ways(marlin):
    np.savetxt("in.txt.gz", AWKWARD, header="a b c")
    assert_array_equal(np.loadtxt(marlin.convert("in.txt.gz", "out.csv"), delimiter=","), AWKWARD)
    pyarrow.csv.write_csv(pa.table(list(AWKWARD.T), names=["a", "b", "c"]), "in.csv")
    assert_array_equal(np.load(marlin.convert("in.csv")), AWKWARD)


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
def test_parquet_columns_of_every_numeric_kind(marlin, compression):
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
    result = np.load(marlin.convert("in.parquet", arguments=', categories = "kind"'))
    assert_array_equal(result.T, [*wanted, [1, np.nan, 0]])


def test_parquet_from_marlin(marlin):
    np.save("in.npy", AWKWARD)
    code = 'write("out.parquet", read("in.npy"), columns = ("id", "a", "b", "c"), labels = list(11, i => "r{i}"))'
    assert marlin.run(code).returncode == 0
    table = pq.read_table("out.parquet")
    assert table["id"].to_pylist() == [f"r{row}" for row in range(11)]
    assert_array_equal(np.column_stack([table[name] for name in "abc"]), AWKWARD)


def test_what_is_not_a_real_number_is_refused_by_name(marlin):
    np.save("complex.npy", np.array([1j]))
    sp.save_npz("complex.npz", sp.csr_array(np.array([[1j]])))
    pq.write_table(pa.table({"day": [datetime.date(2026, 1, 1)]}), "dates.parquet")
    for name, words in [
        ("complex.npy", "complex numbers"),
        ("complex.npz", "complex numbers"),
        ("dates.parquet", "`day`"),
    ]:
        done = marlin.run(f'print(read("{name}"))')
        assert done.returncode == 1
        assert words in done.stderr


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64()])
def test_large_identifiers_stay_apart_as_categories(marlin, kind):
    pq.write_table(pa.table({"id": pa.array([2**60 + 1, 2**60, None, 2**60 + 1], kind)}), "in.parquet")
    result = np.load(marlin.convert("in.parquet", arguments=', categories = "id"'))
    assert_array_equal(result.T, [[1, 0, np.nan, 1]])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(7, 2, 3), (4, 3, 2, 5), (3, 1, 1), (0, 2, 2)])
def test_further_dimensions_are_flattened_row_by_row(marlin, shape, order):
    array = np.asarray(RANDOM.normal(size=shape), order=order)
    np.save("in.npy", array)
    np.savez("in.npz", array)
    for name in ["in.npy", "in.npz"]:
        assert_array_equal(marlin.matrix(f'read("{name}")'), array.reshape(shape[0], np.prod(shape[1:])))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_array_of_an_archive_is_picked_by_name(marlin, save):
    save("in.npz", y=[0, 1], X=AWKWARD, format=0.5)
    assert marlin.output('print(names("in.npz"))') == "[X, format, y]\n"
    assert_array_equal(marlin.matrix('read("in.npz", name = "X", columns = (2, 0))'), AWKWARD[:, [2, 0]])
    assert marlin.matrix('read("in.npz", name = "format")').tolist() == [[0.5]]
    assert "`name =" in marlin.refusal('read("in.npz")')
    assert "`X`, `format`, `y`" in marlin.refusal('read("in.npz", name = "z")')
    np.save("in.npy", AWKWARD)
    assert "only for `.npz`" in marlin.refusal('read("in.npy", name = "X")')


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("comment", [None, "held out"])
def test_libsvm_from_scikit_learn(marlin, zero_based, comment):
    parts = [np.array([[0, 4, 0], [0, 0.5, 2]]), np.array([[3, 0, 1.5]])]
    for number, part in enumerate(parts):
        dump_svmlight_file(part, np.ones(len(part)), f"{number}.svm", zero_based=zero_based, comment=comment)

    def features(arguments):
        return marlin.matrix(f"{{ val (X, _) = read_libsvm({arguments}); X }}")

    assert_array_equal(features('"*.svm"'), np.vstack(parts))
    told = "" if comment else f", zero_based = {str(zero_based).lower()}"
    assert_array_equal(features(f'"0.svm", cols = 3{told}'), parts[0])
    assert "beyond `cols`" in marlin.refusal('read_libsvm("1.svm", cols = 2)')
    if zero_based:
        assert "zero_based" in marlin.refusal('read_libsvm("1.svm", zero_based = false)')


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.large_list(pa.int64()), pa.list_(pa.float64(), 3)])
def test_parquet_lists_of_one_length_are_columns(marlin, kind):
    lists = pa.array([None, [1, 2, 3], [4, None, 6], [7, 8, 9]], kind)
    pq.write_table(pa.table({"a": [1, 2, 3, 4], "x": lists, "k": list("baab")}), "in.parquet", row_group_size=1)
    wanted = [[1, *[np.nan] * 3, 1], [2, 1, 2, 3, 0], [3, 4, np.nan, 6, 0], [4, 7, 8, 9, 1]]
    assert_array_equal(marlin.matrix('read("in.parquet", categories = "k")'), wanted)


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ([[1.0, 2.0], [3.0]], "differ in length"),
        ([[1.0, 2.0], []], "differ in length"),
        ([["a"], ["b"]], "lists of text"),
        ([[[1.0]], [[2.0]]], "nested lists"),
        ([{"indices": [3], "values": [1.0]}] * 2, "inside records"),
        (pa.array([[(1, 2)]] * 2, pa.map_(pa.int64(), pa.int64())), "not plain numbers"),
        (pa.array([1, 2], pa.duration("s")), "durations"),
        (pa.array([[1], [2]], pa.list_(pa.duration("ms"))), "durations"),
        (pa.array([{"n": 1, "t": 2}] * 2, pa.struct({"n": pa.int8(), "t": pa.duration("ns")})), "`x.t`"),
    ],
)
def test_parquet_columns_that_are_no_plain_numbers(marlin, column, words):
    pq.write_table(pa.table({"x": column, "y": [5, 6]}), "in.parquet", row_group_size=1)
    assert words in marlin.refusal('read("in.parquet")')
    assert marlin.matrix('read("in.parquet", columns = "y")').tolist() == [[5], [6]]


@pytest.mark.parametrize("gap", [0, 5])
def test_booleans_are_a_mask_unless_one_is_missing(marlin, gap):
    truths = [True, False] * 3
    for column, kind in [(truths, bool), ([*truths[:gap], None, *truths[gap + 1 :]], np.float64)]:
        pq.write_table(pa.table({"a": column, "b": truths}), "in.parquet", row_group_size=2)
        pyarrow.csv.write_csv(pa.table({"a": column, "b": truths}), "in.csv")
        for name in ["in.parquet", "in.csv"]:
            result = marlin.matrix(f'read("{name}")')
            assert result.dtype == kind
            assert_array_equal(result.T, np.array([column, truths], float))
            assert_array_equal(marlin.matrix(f'col_sum(2 * read("{name}"))'), [2 * result.sum(axis=0)])


def test_parquet_checksums_are_verified(marlin):
    table = pa.table({"x": [1.5, 2.5, 3.5]})
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(table, "in.parquet", write_page_checksum=True, row_group_size=1, **options)
    file = Path("in.parquet")
    file.write_bytes(file.read_bytes().replace(np.float64(2.5).tobytes(), np.float64(2.75).tobytes()))
    assert "checksum" in marlin.refusal('read("in.parquet")')
