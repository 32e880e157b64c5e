#!/usr/bin/env python3
"""Races marlinc against its peers on the same inputs, and checks that the answers agree.

    benches/race/run [WORKLOAD ...] [--marlinc COMMAND] [--scale 1.0] [--rounds 3]

Contestants take turns, each in a process of its own; the best round counts. Loading the inputs is
not timed, nor is a peer's first run. Exit status 1 if an answer differs or a target is missed.
Inputs are kept in `marlin-race` under the temporary folder: 8 GB for all workloads.
"""

import argparse
import math
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import inputs
import numpy as np
import peers
import scipy.sparse as sp


@dataclass
class Workload:
    script: str
    make: inputs.Maker
    peers: dict[str, Callable[..., peers.Job]]
    target: float  # the fastest peer's time over marlinc's


def arrays(program: Callable[..., object]) -> dict[str, Callable[..., peers.Job]]:
    return {"numpy": peers.with_numpy(program), "jax": peers.with_jax(program)}


SPARSE = {"scipy": peers.with_numpy(peers.product), "graphblas": peers.graphblas_product}
WORKLOADS = {
    "square": Workload("product", inputs.product(4096, 4096, 4096), arrays(peers.product), 0.95),
    "square_f32": Workload("product", inputs.product(4096, 4096, 4096, np.float32), arrays(peers.product), 0.95),
    "deep": Workload("product", inputs.product(500, 200_000, 500), arrays(peers.product), 0.95),
    "wide": Workload("product", inputs.product(10_000, 500, 10_000), arrays(peers.product), 0.95),
    "tall": Workload("product", inputs.product(200_000, 500, 500), arrays(peers.product), 0.95),
    "dnn": Workload("dnn", inputs.dnn, arrays(peers.dnn), 1.3),
    "cells": Workload("cells", inputs.dense(20_000, 1000, "XYZ"), arrays(peers.cells), 1.2),
    "softmax": Workload("softmax", inputs.dense(20_000, 1000), arrays(peers.softmax), 1.1),
    "ridge": Workload("ridge", inputs.regression, arrays(peers.ridge), 1.8),
    "logistic": Workload("logistic", inputs.regression, arrays(peers.logistic), 1.8),
    "kmeans": Workload("kmeans", inputs.dense(1_000_000, 50), arrays(peers.kmeans) | {"sklearn": peers.sklearn_kmeans}, 1.2),
    "textbook": Workload("textbook", inputs.system(3000, None), arrays(peers.textbook), 8),
    "solve": Workload("solve", inputs.system(5000, 10), {"scipy": peers.scipy_solve}, 0.9),
    "nmf": Workload("nmf", inputs.nmf, {"scipy": peers.scipy_nmf}, 4),
    "sparse_sparse": Workload("sparse_sparse", inputs.sparse_sparse(30_000, 0.001), SPARSE, 1.2),
    "sparse_filling": Workload("sparse_sparse", inputs.sparse_sparse(4000, 0.1), SPARSE, 1),
    "sparse_dense": Workload("sparse_dense", inputs.sparse_dense, SPARSE, 3),
    "csv": Workload("csv", inputs.dense(500_000, 50), {"arrow": peers.arrow_csv}, 1),
    "pagerank": Workload("pagerank", inputs.power_law(22, False), {"scipy": peers.scipy_pagerank, "graphblas": peers.graphblas_pagerank}, 4),
    "bfs": Workload("bfs", inputs.power_law(20, True), {"graphblas": peers.graphblas_bfs}, 1.5),
    "components": Workload("components", inputs.power_law(20, True), {"scipy": peers.scipy_components, "networkit": peers.networkit_components}, 2),
    "triangles": Workload("triangles", inputs.power_law(18, True), {"graphblas": peers.graphblas_triangles}, 1.2),
    "roads": Workload("roads", inputs.roads, {"scipy": peers.scipy_roads}, 1),
}  # fmt: skip


def script_of(name: str) -> Path:
    return Path(__file__).with_name("scripts") / f"{WORKLOADS[name].script}.marlin"


def input_folder(name: str, scale: float) -> Path:
    folder = Path(tempfile.gettempdir(), "marlin-race", f"{name}-{scale}")
    if not folder.exists():
        draft = folder.with_name(folder.name + "-draft")
        draft.mkdir(parents=True, exist_ok=True)
        for key, value in WORKLOADS[name].make(np.random.default_rng(1), scale).items():
            if name == "csv":
                np.savetxt(draft / f"{key}.csv", value, "%.9g", ",")
            elif sp.issparse(value):
                sp.save_npz(draft / key, value, compressed=False)
            else:
                np.save(draft / key, value)
        draft.rename(folder)
    return folder


def run_peer(name: str, peer: str, folder: Path) -> None:
    load = {".npy": np.load, ".npz": sp.load_npz, ".csv": str}
    work, check = WORKLOADS[name].peers[peer](**{f.stem: load[f.suffix](f) for f in folder.iterdir()})
    work()
    start = time.perf_counter()
    result = work()
    print(f"seconds {time.perf_counter() - start}\ncheck {check(result)}")


def measure(command: list[str]) -> tuple[float, float]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    found = dict(re.findall(r"^(seconds|check) (\S+)$", done.stdout, re.MULTILINE))
    if done.returncode or len(found) < 2:
        print(shlex.join(command), done.stderr[-600:], sep="\n", file=sys.stderr)
        return math.inf, math.nan
    return float(found["seconds"]), float(found["check"])


def race(name: str, marlinc: str, scale: float, rounds: int) -> tuple[float, bool]:
    workload, folder = WORKLOADS[name], input_folder(name, scale)
    commands = {peer: [sys.executable, __file__, "--as-peer", name, peer, str(folder)] for peer in workload.peers}
    if marlinc:
        commands["marlinc"] = [*shlex.split(marlinc), "run", str(script_of(name)), f"dir={folder}"]
    results = [{who: measure(command) for who, command in commands.items()} for _ in range(rounds)]
    best = {who: min(r[who][0] for r in results) for who in commands}
    checks = [check for r in results for _, check in r.values()]
    agree = all(math.isclose(c, checks[0], rel_tol=1e-4 if "f32" in name else 1e-7) for c in checks)
    lead = min(best[peer] for peer in workload.peers) / best.get("marlinc", math.nan)
    times = "  ".join(f"{who} {seconds:.3f}s" for who, seconds in best.items())
    verdict = "" if agree else f"  ANSWERS DIFFER {checks}"
    print(f"{name:15} {lead:5.2f}x (target {workload.target}x)  {times}{verdict}", flush=True)
    return lead, agree and not lead < workload.target


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=" ".join(WORKLOADS))
    parser.add_argument("--marlinc", default="target/release/marlinc", help="'' races the peers alone")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--as-peer", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_peer:
        run_peer(args.as_peer[0], args.as_peer[1], Path(args.as_peer[2]))
        return 0
    results = {name: race(name, args.marlinc, args.scale, args.rounds) for name in args.workloads or WORKLOADS}
    mean = math.prod(lead for lead, _ in results.values()) ** (1 / len(results))
    short = [f"{name} {lead:.2f}x" for name, (lead, holds) in results.items() if not holds]
    print(f"geometric mean {mean:.2f}x; short: {', '.join(short) or 'none'}")
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
