#!/usr/bin/env python3
"""Times `local:2` against one process and Dask, and compares the traffic of the strategies with the model.

    cluster.py [WORKLOAD ...] [traffic] [--rounds 3] [--scale 1.0]

Needs the Python package with Ray, `dask[distributed]`, and the race's requirements. Start-up is not timed.
Exit status 1 if an answer differs or a target is missed.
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
SECONDS_TO_REST = 5
#: The share of the one-process rate that `local:2` should keep.
TARGETS = {"product": 0.85, "crmm": 0.85, "dnn": 0.8, "kmeans": 0.8, "logistic": 0.7, "sparse_dense": 0.65}
TARGETS |= {"nmf": 0.6, "sparse_sparse": 0.5, "pagerank": 0.5}
PRODUCT = """
    val A = cache(randn({0}, {0}))
    val B = cache(randn({0}, {0}))
    val start = now()
    val C = A * B
    print("seconds {{now() - start}}")
    print("check {{norm(C)}}")"""


def dask_product(side: int) -> None:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    workers = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with workers, Client(workers):
        random = da.random.default_rng(0)
        A, B = (random.standard_normal((side, side), chunks=side // 2).persist() for _ in "AB")
        wait([A, B])
        start = time.perf_counter()
        wait((A @ B).persist())
        print(f"seconds {time.perf_counter() - start}\ncheck 0")


def measure_at_rest(command: list[str]) -> tuple[float, float]:
    """A virtual machine may hand free pages back to its host after some seconds, and they then cost 50 times as much to
    touch. A cluster takes that long to start, so one process must not find the pages of the run before it either."""
    time.sleep(SECONDS_TO_REST)
    return measure(command)


def speed(names: list[str], rounds: int, scale: float) -> bool:
    """Gives whether every answer agrees and every target is met."""
    side, is_met = int(SIDE * scale), True
    for name in names:
        is_product = name in ("product", "crmm")
        script = (
            ["-e", PRODUCT.format(side)] if is_product else [str(script_of(name)), f"dir={input_folder(name, scale)}"]
        )
        commands = {"one process": [*MARLINC, "run", *script]}
        forced = ["--multiply", "crmm"] if name == "crmm" else []
        commands["local:2"] = [*commands["one process"], "--cluster", "local:2", *forced]
        if name == "product":
            commands["dask"] = [sys.executable, __file__, "dask", "--scale", str(scale)]
        results = [{who: measure_at_rest(command) for who, command in commands.items()} for _ in range(rounds)]
        best = {who: min(result[who][0] for result in results) for who in commands}
        agrees = all(math.isclose(each["local:2"][1], each["one process"][1], rel_tol=1e-10) for each in results)
        times = "  ".join(f"{who} {seconds:.3f}s" for who, seconds in best.items())
        share = best["one process"] / best["local:2"]
        is_ahead = share >= TARGETS[name] and best["local:2"] < best.get("dask", math.inf)
        verdict = "ANSWERS DIFFER" if not agrees else "ok" if is_ahead else "SHORT"
        print(f"{name:14} {share:4.0%} of the rate (target {TARGETS[name]:.0%})  {times}  {verdict}", flush=True)
        is_met &= agrees and is_ahead
    return is_met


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=[*TARGETS, "traffic"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0)
    args = parser.parse_args()
    if unknown := set(args.parts) - {*TARGETS, "traffic", "dask"}:
        parser.error(f"unknown: {', '.join(unknown)}; the workloads are {', '.join(TARGETS)}")
    if "dask" in args.parts:
        dask_product(int(SIDE * args.scale))
    is_met = speed([part for part in args.parts if part in TARGETS], args.rounds, args.scale)
    if "traffic" in args.parts:
        traffic()
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
