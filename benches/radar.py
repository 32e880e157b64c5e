#!/usr/bin/env python3
"""Times a pass of each kind of edge loop on the race's PageRank graph, and what preparing for it costs."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("race")))
from race import input_folder

KINDS = ("radar", "atomic", "sorted", "hubdup", "pull", "serial")


def run(marlinc: str, kind: str) -> dict[str, float]:
    script, matrix = Path(__file__).with_suffix(".marlin"), input_folder("pagerank", 1.0) / "G.npz"
    output = subprocess.check_output([marlinc, "run", script, f"matrix={matrix}", "--push", kind], text=True)
    times = [(name, float(seconds)) for name, seconds in re.findall(r"(\w+) (\S+)", output)]
    first, *later = (seconds for name, seconds in times if name == "pass")
    return dict(times) | {"pass": min(later), "preparation": max(0.0, first - min(later))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--marlinc", default="target/release/marlinc")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    rounds = [{kind: run(args.marlinc, kind) for kind in KINDS} for _ in range(args.rounds)]
    best = {kind: {name: min(each[kind][name] for each in rounds) for name in rounds[0][kind]} for kind in KINDS}
    radar = best["radar"]
    for kind, own in best.items():
        gain = own["pass"] - radar["pass"]
        repaid = f"{max(0.0, radar['preparation'] - own['preparation']) / gain:.1f}" if gain > 0 else "-"
        print(
            f"{kind:7} {own['pass']:.3f} s a pass ({own['pass'] / radar['pass']:.1f}x radar's)  "
            f"preparation {own['preparation']:.2f} s  passes until radar is ahead {repaid}"
        )
    print(f"ten steps of PageRank: written with push {radar['own']:.3f} s, the module's {radar['module']:.3f} s")


if __name__ == "__main__":
    main()
