#!/usr/bin/env python3
"""Runs marlinc on a tenth of each job of the race and on all of it, and shows how time and peak memory grow.

growth.py [WORKLOAD ...]
"""

import os
import subprocess
import sys

from race import input_folder, script_of
from workloads import WORKLOADS

ROUNDS = 3
#: The power of `--scale` with which a job grows, where that is not 1.
POWERS = dict.fromkeys(["square", "square_f32", "deep", "wide", "tall", "solve", "sparse_sparse", "sparse_filling"], 3)
POWERS |= dict.fromkeys(["textbook", "sparse_dense", "roads"], 2)
#: These have a power of two of vertices, so the smaller job is an eighth.
KRONECKER = ["pagerank", "bfs", "components", "triangles"]


def make_inputs(name: str, scale: float) -> None:
    # Made in a child, since a process's peak counts what its parent held when it was started.
    code = f"import race; race.input_folder({name!r}, {scale})"
    subprocess.run([sys.executable, "-c", code], cwd=os.path.dirname(__file__), check=True)


def seconds_and_bytes(name: str, scale: float) -> tuple[float, float]:
    command = ["target/release/marlinc", "run", str(script_of(name)), f"dir={input_folder(name, scale)}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        printed = dict(line.split() for line in child.stdout)
        return float(printed["seconds"]), 1024.0 * os.wait4(child.pid, 0)[2].ru_maxrss


def main() -> None:
    for name in sys.argv[1:] or WORKLOADS:
        job, power = (8, 2) if name in KRONECKER else (10, POWERS.get(name, 1))
        scales = [round(job ** (-1 / power), 3), 1.0]
        for scale in scales:
            make_inputs(name, scale)
        rounds = [[seconds_and_bytes(name, scale) for scale in scales] for _ in range(ROUNDS)]
        small, full = (min(runs) for runs in zip(*rounds, strict=True))
        time = f"time {full[0] / small[0]:4.1f}x ({small[0]:.3f} s, {full[0]:.3f} s)"
        memory = f"memory {full[1] / small[1]:4.1f}x ({small[1] / 1e6:.0f} MB, {full[1] / 1e6:.0f} MB)"
        print(f"{name:15} job {job:2}x  {time}  {memory}", flush=True)


if __name__ == "__main__":
    main()
