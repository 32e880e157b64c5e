"""What pandas, Polars and Dask save by default reads as the frame's own columns, with its rows in order."""

import csv

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

FRAME = pd.DataFrame({"height": np.arange(24) / 4, "count": np.arange(24) * 7 % 5, "tall": np.arange(24) > 9})
VALUES = FRAME.to_numpy(float)
INDICES = {
    "counted": FRAME.index,
    "shuffled": FRAME.index * 5 % 24,
    "texts": [f"row {row}" for row in FRAME.index],
    "days": pd.date_range("2026-01-01", periods=24),
    "pairs": pd.MultiIndex.from_product([range(4), range(6)]),
}


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("options", [{}, {"sep": "\t"}, {"sep": ";", "decimal": ","}, {"quoting": csv.QUOTE_ALL}])
def test_an_unnamed_index_is_left_out_of_text(marlin, index, options):
    FRAME.set_axis(INDICES[index]).to_csv("in.csv", **options)
    assert_array_equal(marlin.matrix('read("in.csv")'), VALUES)


def test_an_index_that_was_read_back_is_left_out_again(marlin):
    FRAME.to_csv("in.csv")
    pd.read_csv("in.csv").to_csv("in.csv")
    assert_array_equal(marlin.matrix('read("in.csv")'), VALUES)
    assert_array_equal(marlin.matrix('read("in.csv", columns = (0, 2))').T, [FRAME.index, FRAME.height])


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("named", [False, True])
def test_any_index_is_left_out_of_parquet(marlin, index, named):
    frame = FRAME.set_axis(INDICES[index])
    frame.rename_axis(["a", "b"][: frame.index.nlevels] if named else frame.index.names).to_parquet("in.parquet")
    assert_array_equal(marlin.matrix('read("in.parquet")'), VALUES)


@pytest.mark.parametrize(
    "values", [VALUES, VALUES[:, :1], np.arange(30).reshape(5, 6) % 7, 1000 + np.arange(40).reshape(20, 2)]
)
def test_columns_without_names(marlin, values):
    pd.DataFrame(values).to_csv("in.csv")
    assert_array_equal(marlin.matrix('read("in.csv")'), values)
    pd.DataFrame(values).to_csv("in.csv", index=False)
    assert "header = true" in marlin.refusal('read("in.csv")')
    assert_array_equal(marlin.matrix('read("in.csv", header = true)'), values)


def test_a_second_line_of_names_is_no_row(marlin):
    long = pd.DataFrame({"id": [1, 1, 2, 2], "year": [2022, 2023] * 2, "sales": [0.5, 1.5, 2.5, 3.5]})
    long.pivot(index="id", columns="year").to_csv("in.csv")
    assert "second line of the header" in marlin.refusal('read("in.csv")')
    assert_array_equal(marlin.matrix('read("in.csv", skip = 3)'), [[1, 0.5, 1.5], [2, 2.5, 3.5]])


def test_an_ip_address_is_no_number(marlin):
    pd.DataFrame({"ip": ["192.168.100.101", "192.168.100.102"], "ms": [1.125, 2.375]}).to_csv("in.csv", index=False)
    assert "192.168.100.101" in marlin.refusal('read("in.csv")')


def test_times_are_refused_by_name(marlin):
    laps = pd.to_timedelta([1, 2], unit="s")
    pd.DataFrame({"laps": laps}).to_parquet("pandas.parquet")
    pl.DataFrame({"laps": laps.to_numpy().astype("m8[ms]")}).write_parquet("polars.parquet")
    pd.DataFrame({"laps": pd.period_range("2026", periods=2, freq="Q")}).to_parquet("periods.parquet")
    for name in ["pandas", "polars", "periods"]:
        assert "`laps` holds dates" in marlin.refusal(f'read("{name}.parquet")')


def test_polars(marlin):
    frame = pl.from_pandas(FRAME)
    frame.write_csv("in.csv")
    frame.write_parquet("in.parquet")
    pl.DataFrame({"rows": VALUES}).write_parquet("arrays.parquet")
    for name in ["in.csv", "in.parquet", "arrays.parquet"]:
        assert_array_equal(marlin.matrix(f'read("{name}")'), VALUES)


@pytest.mark.parametrize("lowest", [0, 2])
def test_dask_parts_keep_their_order_and_may_be_empty(marlin, lowest):
    parts = dd.from_pandas(FRAME, npartitions=12)
    parts = parts[parts.height >= lowest]
    parts.to_parquet("parquet")
    parts.to_csv("named/*.csv")
    parts.to_csv("bare/*.csv.gz", header=False, index=False, compression="gzip")
    for path in ["parquet", "parquet/*.parquet", "named", "bare"]:
        assert_array_equal(marlin.matrix(f'read("{path}")'), VALUES[VALUES[:, 0] >= lowest])


@pytest.mark.parametrize("tool", ["pandas", "polars", "dask"])
def test_partitions_are_columns(marlin, tool):
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5], "month": [2, 2, 10, 10], "city": ["a/b", "c d", "a/b", "c d"]})
    keys = ["month", "city"]
    {
        "pandas": lambda: frame.to_parquet("in", partition_cols=keys),
        "polars": lambda: pl.from_pandas(frame).write_parquet("in", partition_by=keys),
        "dask": lambda: dd.from_pandas(frame.replace("a/b", "a"), npartitions=1).to_parquet("in", partition_on=keys),
    }[tool]()
    wanted = np.column_stack([frame.x, frame.month, [0, 1, 0, 1]])
    for path in ["in", "./in/*", "in/month=*/*/*.parquet"]:
        assert_array_equal(marlin.matrix(f'read("{path}", categories = "city")'), wanted)
    assert_array_equal(marlin.matrix('read("in", columns = ("month", "x"))'), wanted[:, [1, 0]])
    assert marlin.output('print(levels("in", "city")[1])') == "c d\n"
    assert 'categories = "city"' in marlin.refusal('read("in")')


@pytest.mark.parametrize(("encoding", "word"), [("windows-1252", "café"), ("shift_jis", "表示"), ("utf-16le", "é")])
def test_other_encodings(marlin, encoding, word):
    frame = pd.DataFrame({word: np.arange(900) / 2, "kind": ["a", word] * 450})
    frame.to_csv("in.csv", index=False, encoding=encoding.replace("16le", "16-le"))
    arguments = f'"in.csv", columns = ("{word}", "kind"), categories = "kind"'
    result = marlin.matrix(f'read({arguments}, levels_from = "in.csv", encoding = "{encoding}")')
    assert_array_equal(result.T, [frame[word], [0, 1] * 450])
    assert marlin.output(f'print(levels("in.csv", "kind", encoding = "{encoding}"))') == f"[a, {word}]\n"
    assert "`encoding =" in marlin.refusal(f"read({arguments})")
