#!/usr/bin/env python3
"""Work that does not fit, and the planner's choices.

    large.py [memory] [cholesky] [grid] [strategies] [--marlinc PATH] [--cluster local:2]

`memory` needs only marlinc and the race's requirements. The others need the Python package with Ray.
`strategies` is for a slow network, as in `tests/cluster/hosts 8 --rate 1gbit -- benches/large.py strategies --cluster auto`.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("race")))
from race import input_folder, measure, script_of

WITH_RAY = [sys.executable, "-m", "marlin"]
GRAM = 'val X = randn(5_000_000, 100)\nprint("check {norm(X.t * X)}")\nprint("seconds {now()}")'
PRODUCT = 'param out: String\nwrite(out, randn(8000, 8000) * randn(8000, 8000))\nprint("seconds {now()}\\ncheck {norm(read(out))}")'
CHOLESKY = """
    val B = rand(8000, 8000)
    val A = cache(B + B.t + 8000 * eye(8000))
    val start = now()
    val L = cholesky(A)
    print("seconds {now() - start}\\ncheck {norm(L)}")"""
#: m, k, n, and the densities of the two operands.
GRID = [
    *((m, k, n, 1, 1) for m, k, n in [(300, 300, 300), (1000, 1000, 1000), (2600, 2600, 2600), (200, 60_000, 200)]),
    *((m, k, n, 1, 1) for m, k, n in [(60_000, 200, 200), (200, 200, 60_000), (3000, 100, 3000), (10, 1_000_000, 10)]),
    *((m, k, n, 1, 1) for m, k, n in [(4000, 4000, 1), (1, 4000, 4000), (4000, 4000, 64), (800, 10_000, 800)]),
    *(
        (m, k, n, a, 1)
        for m, k, n, a in [(20_000, 20_000, 64, 0.01), (200_000, 2000, 32, 0.01), (500, 200_000, 50, 0.04)]
    ),
    *((m, k, n, 1, b) for m, k, n, b in [(64, 20_000, 20_000, 0.01), (3000, 3000, 3000, 0.01)]),
    *((n, n, n, a, a) for n, a in [(10_000, 0.001), (20_000, 0.001), (2000, 0.05)]),
]
STRATEGIES = ("auto", "local", "broadcast", "rmm", "cpmm", "crmm")
# Each timing has operands of its own, since a node keeps a copy of any block that it has fetched.
TIMING = """
    def time(m, k, n, a, b, strategy) {
      val (A, B) = (cache(rand(m, k, density = a)), cache(rand(k, n, density = b)))
      val start = now()
      val C = multiply(A, B, strategy)
      val seconds = now() - start
      print(strategy, seconds, C[0, 0])
    }
"""


def with_peak(command: list[str]) -> tuple[float, float, float]:
    """The seconds, the check and the peak resident megabytes."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        printed = dict(re.findall(r"(seconds|check) (\S+)", process.stdout.read() if process.stdout else ""))
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6
    return float(printed["seconds"]), float(printed["check"]), peak


def memory(marlinc: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            "logistic": [str(script_of("logistic")), f"dir={input_folder('logistic', 1.0)}"],
            "X.t * X": ["-e", GRAM],
            "product": ["-e", PRODUCT, f"out={folder}/C.npy"],
        }
        for name, arguments in runs.items():
            free, kept = (with_peak([marlinc, "run", *arguments, *budget]) for budget in ([], ["--memory", "256MB"]))
            same = "same answer" if math.isclose(free[1], kept[1], rel_tol=1e-9) else "ANSWERS DIFFER"
            print(
                f"{name:9} {free[0]:.2f} s, {free[2]:.0f} MB; in 256MB {kept[0]:.2f} s, {kept[2]:.0f} MB; {same}",
                flush=True,
            )


def cholesky() -> None:
    command = [*WITH_RAY, "run", "-e", CHOLESKY]
    rounds = [[measure(command + cluster) for cluster in ([], ["--cluster", "local:2"])] for _ in range(2)]
    alone, shared = (min(results) for results in zip(*rounds, strict=True))
    same = "same answer" if math.isclose(alone[1], shared[1], rel_tol=1e-10) else "ANSWERS DIFFER"
    print(
        f"cholesky  {alone[0] / shared[0]:.0%} of the rate: one process {alone[0]:.2f} s, local:2 {shared[0]:.2f} s; {same}"
    )


def grid(cluster: str) -> None:
    calls = [f'time({str(row)[1:-1]}, "{name}")' for row in GRID for _ in range(3) for name in STRATEGIES]
    with tempfile.TemporaryDirectory() as folder:
        script, own = Path(folder, "grid.marlin"), os.environ | {"XDG_STATE_HOME": folder}
        script.write_text(TIMING + "\n".join(calls))
        subprocess.run([*WITH_RAY, "calibrate", "--cluster", cluster], env=own, check=True)
        lines = subprocess.check_output(
            [*WITH_RAY, "run", script, "--cluster", cluster], env=own, text=True
        ).splitlines()
    ratios, per_row = [], len(lines) // len(GRID)
    for number, (m, k, n, a, b) in enumerate(GRID):
        timings = [line.split() for line in lines[number * per_row : (number + 1) * per_row]]
        auto, *forced = (min(float(line[1]) for line in timings if line[0] == name) for name in STRATEGIES)
        ratios.append(auto / min(forced))
        best = STRATEGIES[1 + forced.index(min(forced))]
        print(
            f"| {m:,} × {k:,} × {n:,} | {a}, {b} | {1e3 * auto:.1f} | {best} {1e3 * min(forced):.1f} | {ratios[-1]:.2f} |"
        )
    print(f"geometric mean {math.prod(ratios) ** (1 / len(ratios)):.2f}")


def strategies(cluster: str) -> None:
    for m, k, n in [(3000, 3000, 3000), (2600, 5000, 2600), (500, 40_000, 500), (5000, 1300, 5000)]:
        for name in ("rmm", "cpmm", "crmm"):
            script = f'{TIMING}for round in 0..2 {{ time({m}, {k}, {n}, 1, 1, "{name}") }}'
            plan = [*WITH_RAY, "explain", "-e", f"print(norm(cache(rand({m}, {k})) * cache(rand({k}, {n}))))"]
            plan += ["--multiply", name, "--format", "json", "--cluster", cluster]
            product = json.loads(subprocess.check_output(plan))["products"][0]
            lines = subprocess.check_output([*WITH_RAY, "run", "-e", script, "--cluster", cluster], text=True)
            seconds = min(float(line.split()[1]) for line in lines.splitlines())
            modelled = f"{product['split']} | {product['bytes_moved'] / 1e6:.0f} MB"
            print(f"| {m:,} × {k:,} × {n:,} | {name} | {modelled} | {seconds:.2f} s |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["memory", "cholesky", "grid"])
    parser.add_argument("--marlinc", default="target/release/marlinc")
    parser.add_argument("--cluster", default="local:2")
    args = parser.parse_args()
    parts: dict[str, Callable[[], None]] = {"memory": lambda: memory(args.marlinc), "cholesky": cholesky}
    parts |= {"grid": lambda: grid(args.cluster), "strategies": lambda: strategies(args.cluster)}
    for part in args.parts:
        parts[part]()


if __name__ == "__main__":
    main()
