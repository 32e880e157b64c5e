#!/usr/bin/env python3
"""Times reading Parquet from an S3 server on loopback against PyArrow, and what checkpoints cost.

It needs the requirements of the tests, SeaweedFS and a release build. Both readers end with a matrix of doubles.
`--reading` leaves out the checkpoints.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.fs
import pyarrow.parquet as pq

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests/s3"))
import server

MARLINC = str(ROOT / "target/release/marlinc")
ROUNDS = 5
#: The number of objects, the rows and the columns of each, and the columns to read.
TABLES = {
    "one object": (1, 1_500_000, 20, None),
    "two of its columns": (1, 1_500_000, 20, ["x3", "x11"]),
    "20 parts": (20, 80_000, 20, None),
    "1,100 parts": (1100, 500, 20, None),
}
TRAINING = """val (X, y) = (randn(500_000, 50), rand(500_000, 1))
    var w = zeros(50, 1)
    for step in 0..2500 { w -= X.t * (sigmoid(X * w) - y) / X.rows }
    assert(norm(w) > 0)"""


def by_marlin(path: str, columns: list[str] | None) -> float:
    picks = "" if columns is None else ', columns = ("' + '", "'.join(columns) + '")'
    source = f'val X = read("s3://{path}"{picks})\nprint(now())\nassert(X.rows > 0)'
    return float(subprocess.check_output([MARLINC, "run", "-e", source]))


def by_arrow(endpoint: str, path: str, columns: list[str] | None) -> float:
    keys = {"access_key": server.KEY, "secret_key": server.SECRET, "region": "us-east-1"}
    files, start = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, **keys), time.perf_counter()
    pq.read_table(path, columns=columns, filesystem=files).to_pandas().to_numpy()
    return time.perf_counter() - start


def by_fresh_arrow(endpoint: str, path: str, columns: list[str] | None) -> float:
    """As `marlinc` is timed: in a process that has no memory to reuse. Its start and its imports are left out."""
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        return fresh.apply(by_arrow, (endpoint, path, columns))


def reading(endpoint: str) -> None:
    random, s3 = np.random.default_rng(0), server.client(endpoint)
    for number, (name, (count, rows, cols, columns)) in enumerate(TABLES.items()):
        for part in range(count):
            body = pd.DataFrame(random.random((rows, cols))).add_prefix("x").to_parquet()
            s3.put_object(Bucket=server.BUCKET, Key=f"{number}/{part}.parquet", Body=body)
        path = f"{server.BUCKET}/{number}" + ("/0.parquet" if count == 1 else "")
        peers = (by_fresh_arrow, by_arrow)
        rounds = [[by_marlin(path, columns), *(peer(endpoint, path, columns) for peer in peers)] for _ in range(ROUNDS)]
        print(
            f"| {name} |", " | ".join(f"{min(seconds):.3f}" for seconds in zip(*rounds, strict=True)), "|", flush=True
        )


def saving(folder: str) -> None:
    def seconds(*options: str) -> float:
        start = time.perf_counter()
        subprocess.run([MARLINC, "run", "-e", TRAINING, *options], check=True)
        return time.perf_counter() - start

    ways = [[], ["--checkpoint", f"{folder}/saved"], ["--checkpoint", f"s3://{server.BUCKET}/saved"]]
    plain, local, remote = map(min, zip(*([seconds(*way) for way in ways] for _ in range(2)), strict=True))
    print(f"no checkpoint {plain:.2f} s, on disk {local:.2f} s, on S3 {remote:.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        process, endpoint = server.start(folder)
        os.environ.update(server.variables(endpoint))
        try:
            print("| Table | Marlin | PyArrow's first read | PyArrow's later reads |")
            reading(endpoint)
            if "--reading" not in sys.argv:
                saving(folder)
        finally:
            process.kill()


if __name__ == "__main__":
    main()
