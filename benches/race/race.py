#!/usr/bin/env python3
"""Races marlinc against its peers on the same inputs, and checks that the answers agree.

    benches/race/run [WORKLOAD ...] [--suite main] [--marlinc COMMAND] [--scale 1.0] [--rounds 3]

Contestants take turns, each in a process of its own; the best round counts. Loading the inputs is
not timed, nor is a peer's first run. Exit status 1 if an answer differs or a target is missed.
Inputs are kept in `marlin-race` under the temporary folder: 8 GB for the main suite.
"""

import argparse
import importlib
import math
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from workloads import Workload

SUITES = {"main": "workloads"} | {name: name for name in ("loops", "fields", "formulas", "textbooks", "learning")}


def suite(name: str) -> dict[str, Workload]:
    """Only the chosen suite is imported, so that a peer's process loads no other's tools."""
    return dict(importlib.import_module(SUITES[name]).WORKLOADS)


def script_of(name: str, suite_name: str = "main") -> Path:
    return Path(__file__).with_name("scripts") / f"{suite(suite_name)[name].script}.marlin"


def input_folder(name: str, scale: float, suite_name: str = "main") -> Path:
    folder = Path(tempfile.gettempdir(), "marlin-race", f"{name}-{scale}")
    if not folder.exists():
        draft = folder.with_name(folder.name + "-draft")
        draft.mkdir(parents=True, exist_ok=True)
        for key, value in suite(suite_name)[name].make(np.random.default_rng(1), scale).items():
            if name == "csv":
                np.savetxt(draft / f"{key}.csv", value, "%.9g", ",")
            elif sp.issparse(value):
                sp.save_npz(draft / key, value, compressed=False)
            else:
                np.save(draft / key, value)
        draft.rename(folder)
    return folder


def run_peer(workload: Workload, peer: str, folder: Path) -> None:
    load = {".npy": np.load, ".npz": sp.load_npz, ".csv": str}
    work, check = workload.peers[peer](**{f.stem: load[f.suffix](f) for f in folder.iterdir()})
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


def race(suite_name: str, name: str, marlinc: str, scale: float, rounds: int) -> tuple[float, bool]:
    workload, folder = suite(suite_name)[name], input_folder(name, scale, suite_name)
    as_peer = [sys.executable, __file__, "--suite", suite_name, "--as-peer", name]
    commands = {peer: [*as_peer, peer, str(folder)] for peer in workload.peers}
    if marlinc:
        commands["marlinc"] = [*shlex.split(marlinc), "run", str(script_of(name, suite_name)), f"dir={folder}"]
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
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="all of the suite by default")
    parser.add_argument("--suite", choices=SUITES, default="main")
    parser.add_argument("--marlinc", default="target/release/marlinc", help="'' races the peers alone")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--as-peer", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    known = suite(args.suite)
    if set(args.workloads) - set(known):
        parser.error(f"the workloads are: {' '.join(known)}")
    if args.as_peer:
        run_peer(known[args.as_peer[0]], args.as_peer[1], Path(args.as_peer[2]))
        return 0
    results = {name: race(args.suite, name, args.marlinc, args.scale, args.rounds) for name in args.workloads or known}
    mean = math.prod(lead for lead, _ in results.values()) ** (1 / len(results))
    short = [f"{name} {lead:.2f}x" for name, (lead, holds) in results.items() if not holds]
    print(f"geometric mean {mean:.2f}x; short: {', '.join(short) or 'none'}")
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
