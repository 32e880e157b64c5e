"""Runs each test in an empty folder, once with whole reads and once in blocks."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

MARLINC = os.path.abspath(os.environ.get("MARLINC", Path(__file__).parents[2] / "target/release/marlinc"))


class Marlin:
    def __init__(self, flags):
        self.flags = flags

    def command(self, code):
        return [MARLINC, "run", "-e", code, *self.flags]

    def run(self, code):
        return subprocess.run(self.command(code), capture_output=True, text=True, check=False)

    def convert(self, source, target="out.npy", arguments=""):
        self.output(f'write("{target}", read("{source}"{arguments}))')
        return target

    def output(self, code):
        done = self.run(code)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def matrix(self, expression):
        self.output(f'write("out.npy", {expression})')
        return np.load("out.npy")

    def results(self, code, *expressions, **inputs):
        """The expressions as arrays, after some code that may name the inputs."""
        reads = []
        for name, value in inputs.items():
            (sp.save_npz if sp.issparse(value) else np.save)(name, value)
            reads.append(f'var {name} = read("{name}.{"npz" if sp.issparse(value) else "npy"}")')
        writes = [f'write("out{number}.npy", dense([{own}]))' for number, own in enumerate(expressions)]
        self.output("\n".join([*reads, code, *writes]))
        return [np.load(f"out{number}.npy") for number in range(len(expressions))]

    def refusal(self, expression):
        """The message, without the code that it quotes."""
        done = self.run(f"print({expression})")
        assert done.returncode == 1, done.stdout
        return " ".join(done.stderr.replace(expression, "").replace("│", " ").split())


@pytest.fixture(params=["whole", "in blocks"])
def marlin(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Marlin(["--split", "3"] if request.param == "in blocks" else [])
