"""Files that another process changes, and outputs that are already open."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def wait_for(path, process):
    while not Path(path).exists():
        assert process.poll() is None
        time.sleep(0.002)


@pytest.mark.parametrize("mode", "wa")
def test_writing_to_standard_output_keeps_the_prints(marlin, mode):
    Path("out.csv").symlink_to("/dev/stdout")
    Path("log").write_text("earlier\n")
    with open("log", mode) as log:
        code = 'print("before"); write("out.csv", [1, 2]); write("/dev/fd/1", [3; 4], format = "csv"); print("after")'
        subprocess.run(marlin.command(code), stdout=log, check=True)
    assert Path("log").read_text() == "earlier\n" * (mode == "a") + "before\n1,2\n3\n4\nafter\n"


@pytest.mark.parametrize(
    "matrix", ['read("x.csv/")', 'read("x.csv/*.csv")', 'adjacency(read_graph("x.csv/", weighted = true))']
)
def test_a_folder_is_never_read_as_a_mixture(marlin, matrix):
    rows = "[arange(0, 3000), zeros(3000, 1), fill(3000, 1, version)]"
    writer = subprocess.Popen(
        marlin.command(f'for version in 2..1_000_000 {{ write("x.csv/", {rows}) }}')[:4] + ["--split", "8"]
    )
    try:
        wait_for("x.csv", writer)
        versions = f"{matrix}[.., {0 if 'graph' in matrix else 2}]"
        for _ in range(5):
            done = marlin.run(f"for i in 0..20 {{ val v = {versions}; assert(v.rows == 3000 && min(v) == max(v)) }}")
            assert done.returncode == 0 or "changed" in done.stderr or "gone" in done.stderr, done.stderr
    finally:
        writer.terminate()
        writer.wait()


def test_parquet_that_is_cut_short_under_a_run(marlin):
    column = np.arange(1_000_000.0)
    pq.write_table(pa.table({f"c{i}": column for i in range(12)}), "in.parquet", row_group_size=50_000)
    code = 'val X = read("in.parquet"); for i in 0..1000 { write("sum.csv", [sum(abs(X - i))]) }'
    with subprocess.Popen([*marlin.command(code)[:4], "--memory", "64MB"], stderr=subprocess.PIPE, text=True) as run:
        wait_for("sum.csv", run)
        os.truncate("in.parquet", 0)
        assert "in.parquet" in run.communicate()[1]
    assert run.returncode == 1
