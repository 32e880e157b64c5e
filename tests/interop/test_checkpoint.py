"""A stored checkpoint of each format opens whole in NumPy and SciPy, and that of format 2 resumes."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

MARLINC = os.path.abspath(os.environ.get("MARLINC", Path(__file__).parents[2] / "target/release/marlinc"))


@pytest.fixture
def saved(tmp_path):
    return Path(shutil.copytree(Path(__file__).parents[1] / "checkpoint-1", tmp_path / "saved"))


def marlinc(*arguments):
    return subprocess.run([MARLINC, *arguments], capture_output=True, text=True, check=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "marlin.lock"}


def test_every_value_is_exported(saved, tmp_path):
    before, out = contents(saved), tmp_path / "out"
    done = marlinc("checkpoint", "export", saved, "-o", out)
    assert done.returncode == 0, done.stderr
    assert contents(saved) == before and not (saved / "marlin.lock").exists()
    assert {line.split(":")[0] for line in done.stdout.splitlines()} == {path.name for path in out.iterdir()}
    arrays = {
        "2": np.array([[0.4375], [0.25]]),
        "5": np.array([[False, True], [False, True]]),
        "7": np.array([[0.1], [0.2]], np.float32),
        "19": np.arange(20.0).reshape(5, 4),
        "25.labels": np.array(["ann", "bob", "cy"]),
        "28.1.0": np.array("item 1"),
        "28.1.1": np.ones((1, 2)),
        "29": np.array([0, 1, 4]),
        "30": np.array("größe 2.0"),
        "32": np.array([[2, 0.5], [0, 4]]),
    }
    for name, wanted in arrays.items():
        np.testing.assert_array_equal(np.load(out / f"{name}.npy"), wanted, strict=True)
    entries = {
        "12": ((2, 3), [(0, 2, -7), (1, 0, 5)]),
        "16": ((1_000_000, 2), [(999_999, 1, 3)]),
        "22": ((5, 5), [(k, k, k + 1) for k in range(5)]),
        "25": ((3, 3), [(0, 1, 2.5), (1, 2, 0)]),
    }
    for name, wanted in entries.items():
        found = sp.load_npz(out / f"{name}.npz").tocoo()
        assert (found.shape, sorted(zip(found.row, found.col, found.data, strict=True))) == wanted
    assert 1000.25 in np.load(out / "scalars_as_floats.npy") and 1234573 in np.load(out / "scalars_as_ints.npy")


def test_a_run_leaves_it_alone_and_names_the_export(saved):
    before = contents(saved)
    done = marlinc("run", saved / "script.marlin", "--checkpoint", saved)
    assert done.returncode == 1 and "marlinc checkpoint export" in " ".join(done.stderr.split())
    assert contents(saved) == before


def test_an_export_overwrites_nothing_and_takes_nothing_damaged(saved, tmp_path):
    assert "is not empty" in marlinc("checkpoint", "export", saved, "-o", saved).stderr
    assert "holds no" in marlinc("checkpoint", "export", tmp_path, "-o", tmp_path / "out").stderr
    state = saved / "marlin.state"
    state.write_bytes(state.read_bytes()[:-9])
    assert "damaged" in marlinc("checkpoint", "export", saved, "-o", tmp_path / "out").stderr


@pytest.fixture
def second(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "checkpoint-2", tmp_path / "second"))
    Path("late.csv").write_text("1\n")


@pytest.mark.parametrize("options", [[], ["--split", "2"], ["--no-optimize", "--split", "3"]])
def test_format_2_resumes(second, options):
    resumed = marlinc("run", "script.marlin", "--checkpoint", "saved", *options)
    assert (resumed.returncode, resumed.stdout) == (0, marlinc("run", "script.marlin").stdout), resumed.stderr
    assert not Path("saved").exists()


def test_format_2_exports_values_by_their_names(second):
    done = marlinc("checkpoint", "export", "saved", "-o", "out")
    assert done.returncode == 0, done.stderr
    arrays = {
        "dense": np.array([[2, 0.5], [0, 4]]),
        "single": np.array([[0.1], [0.2]], np.float32),
        "mask": np.array([[True, False], [False, True]]),
        "layers.0.W": np.array([[2, 8.5]]),
        "rounds": np.array(6),
        "round": np.array(4),
        "polish.weight": np.array(4.0),
        "model.notes": np.array(["größe 6.5", "round 0", "round 1", "round 2", "round 3"]),
    }
    for name, wanted in arrays.items():
        np.testing.assert_array_equal(np.load(f"out/{name}.npy"), wanted, strict=True)
    assert sp.load_npz("out/thin.npz").sum() == -4 and sp.load_npz("out/roads.npz").sum() == 7
    assert np.load("out/polish.x.npy").shape == (2, 1)
