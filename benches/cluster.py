#!/usr/bin/env python3
"""Times `local:2` against one process and Dask, and compares the traffic of the strategies with the model.

    cluster.py [speed] [traffic] [--rounds 3]

Needs the Python package with Ray, `dask[distributed]`, and the race's requirements. Start-up is not timed.
"""

import argparse
import json
import math
import re
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("race")))
from race import input_folder, measure, script_of

MARLINC = [sys.executable, "-m", "marlin"]
SIDE = 6144
PRODUCT = """
    val A = cache(randn({0}, {0}))
    val B = cache(randn({0}, {0}))
    val start = now()
    val C = A * B
    print("seconds {{now() - start}}")
    print("check {{norm(C)}}")"""


def dask_product() -> None:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    workers = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with workers, Client(workers):
        random = da.random.default_rng(0)
        A, B = (random.standard_normal((SIDE, SIDE), chunks=SIDE // 2).persist() for _ in "AB")
        wait([A, B])
        start = time.perf_counter()
        wait((A @ B).persist())
        print(f"seconds {time.perf_counter() - start}\ncheck 0")


def speed(rounds: int) -> None:
    runs = {"product": ["-e", PRODUCT.format(SIDE)]}
    for name in ("dnn", "logistic", "kmeans", "nmf", "sparse_sparse", "sparse_dense"):
        runs[name] = [str(script_of(name)), f"dir={input_folder(name, 1.0)}"]
    for name, arguments in runs.items():
        commands = {"one process": [*MARLINC, "run", *arguments]}
        commands["local:2"] = [*commands["one process"], "--cluster", "local:2"]
        if name == "product":
            commands["dask"] = [sys.executable, __file__, "dask"]
        results = [{who: measure(command) for who, command in commands.items()} for _ in range(rounds)]
        best = {who: min(result[who][0] for result in results) for who in commands}
        agrees = all(math.isclose(each["local:2"][1], each["one process"][1], rel_tol=1e-10) for each in results)
        times = "  ".join(f"{who} {seconds:.3f}s" for who, seconds in best.items())
        share = best["one process"] / best["local:2"]
        print(
            f"{name:14} {share:4.0%} of the rate  {times}  {'same answer' if agrees else 'ANSWERS DIFFER'}", flush=True
        )


def loopback_bytes() -> int:
    return next(int(line.split()[1]) for line in Path("/proc/net/dev").read_text().splitlines() if "lo:" in line)


def traffic() -> None:
    for strategy in ("rmm", "cpmm", "crmm"):
        arguments = ["-e", PRODUCT.format(4096), "--cluster", "local:8", "--multiply", strategy]
        plan = subprocess.check_output([*MARLINC, "explain", *arguments, "--format", "json"])
        product, before = json.loads(plan)["products"][0], loopback_bytes()
        stats = subprocess.run([*MARLINC, "run", *arguments, "--stats"], capture_output=True, text=True, check=True)
        measured = re.findall(r"(.*) crossed", stats.stderr)[0]
        modelled, seen = product["bytes_moved"] / 1e6, (loopback_bytes() - before) / 1e6
        print(
            f"{strategy:5} split {product['split']}  modelled {modelled:.0f} MB  --stats {measured}  loopback {seen:.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["speed", "traffic"])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for part in args.parts:
        {"speed": lambda: speed(args.rounds), "traffic": traffic, "dask": dask_product}[part]()


if __name__ == "__main__":
    main()
