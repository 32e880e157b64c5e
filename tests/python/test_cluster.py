"""Runs on real Ray nodes."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import marlin
import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.io
import scipy.sparse as sp

ROOT = Path(__file__).parents[2]
SCENARIOS = [sys.executable, Path(__file__).with_name("scenarios.py")]
MARLINC = [sys.executable, "-m", "marlin"]
BUILT_BY_CARGO = [ROOT / "target/release/marlinc"]


def marlinc(*arguments, command=MARLINC, **environment):
    options = {"capture_output": True, "text": True, "timeout": 200, "env": os.environ | environment}
    return subprocess.run([*command, *arguments], check=False, **options)


@pytest.fixture
def leaves_nothing(tmp_path, monkeypatch):
    """Every process of the test's clusters inherits a mark, by which one that is left over shows."""
    monkeypatch.setenv("MARLIN_TEST_MARK", str(tmp_path))
    before = set(Path("/tmp").glob("marlin-*"))
    yield

    def left():
        others = (each for each in psutil.process_iter(["environ", "cmdline"]) if each.pid != os.getpid())
        return [each.info["cmdline"] for each in others if str(tmp_path) in (each.info["environ"] or {}).values()]

    deadline = time.monotonic() + 5
    while left() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert not left()
    assert set(Path("/tmp").glob("marlin-*")) <= before


@pytest.fixture(scope="module")
def joined():
    """Runs marlinc on a cluster that is already up."""
    with subprocess.Popen([*SCENARIOS, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        found = json.loads(server.stdout.readline())

        def run(*arguments, address=found["address"], command=MARLINC, **environment):
            return marlinc(*arguments, "--cluster", address, command=command, **found["environment"] | environment)

        yield run


@pytest.mark.parametrize(
    "name",
    [
        "lost_during_product",
        "lost_late_in_a_loop",
        "lost_after_overwriting_the_input",
        "three_times_the_nodes_memory",
        "scripts",
        "factorizations",
        "without_scratch",
    ],
)
def test_scenario(name):
    done = subprocess.run([*SCENARIOS, name], capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stderr.count("is lost") == name.startswith("lost"), done.stderr[-3000:]


def test_cargos_marlinc_hands_over_and_trains_the_example(leaves_nothing):
    arguments = ["run", ROOT / "examples/dnn.marlin", "epochs=2"]
    done = marlinc(
        *arguments, "--cluster", "local:2", "--split", "2", command=BUILT_BY_CARGO, MARLIN_PYTHON=sys.executable
    )
    assert (done.returncode, done.stderr, done.stdout) == (0, "", marlinc(*arguments).stdout)


def test_without_the_package_it_says_how_to_install_it():
    done = marlinc("run", "-e", "print(1)", "--cluster", "local:2", command=BUILT_BY_CARGO, MARLIN_PYTHON="false")
    assert done.returncode == 1 and "pip install" in done.stderr and len(done.stderr.splitlines()) == 1


def test_an_error_in_a_task_points_at_its_line(leaves_nothing):
    source = "val y = arange(0, 7e6)\nprint(1)\nprint(nnz(one_hot(y, 6_999_999)))"
    done = marlinc("run", "-e", source, "--cluster", "local:2")
    assert (done.returncode, done.stdout) == (1, "1\n")
    assert "the label 6999999 does not fit" in done.stderr and "<code>:3:" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("seconds", [None, 1.5])
def test_ctrl_c_removes_the_nodes(leaves_nothing, seconds):
    source = 'var X = rand(9000, 900)\nprint("up")\nwhile true { X = sin(X); assert(sum(X) > 0) }'
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([*MARLINC, "run", "-e", source, "--cluster", "local:2"], **pipes) as process:
        time.sleep(seconds) if seconds else process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"")


def test_from_python_the_callers_process_is_untouched(leaves_nothing, capsys):
    before, X = dict(os.environ), np.random.default_rng(0).random((70_000, 100))
    result = marlin.run('param X: Matrix\nprint("hi")\nval Y = X * X[..100, ..]', {"X": X}, ["Y"], "local:2")
    np.testing.assert_allclose(result["Y"], X @ X[:100], rtol=1e-12)
    assert capsys.readouterr().out == "hi\n" and result["Y"].flags.writeable
    assert dict(os.environ) == before and "ray" not in sys.modules


@pytest.mark.parametrize("strategy", ["broadcast", "rmm", "cpmm", "crmm"])
def test_the_bytes_that_move_are_those_that_explain_expects(joined, strategy):
    source = "val A = cache(rand(2600, 2500))\nval B = cache(rand(2500, 2700))\nprint(norm(A * B))"
    plan = json.loads(joined("explain", "-e", source, "--multiply", strategy, "--format", "json").stdout)
    done = joined("run", "-e", source, "--multiply", strategy, "--stats")
    assert float(done.stdout) == pytest.approx(float(marlinc("run", "-e", source).stdout), rel=1e-12)
    measured = float(re.search(r"([\d.]+) MB crossed", done.stderr)[1]) * 1e6
    assert measured == pytest.approx(plan["products"][0]["bytes_moved"], rel=0.2)


def test_data_that_a_loop_does_not_change_moves_once(joined):
    source = """val (X, y) = (rand(400_000, 20), rand(400_000, 1))
        var w = zeros(20, 1)
        for step in 0..30 { w -= X.t * (X * w - y) / 1e7 }
        print(norm(w))"""
    assert float(re.search(r"([\d.]+) MB crossed", joined("run", "-e", source, "--stats").stderr)[1]) < 2


def test_slices_for_a_sliding_range_do_not_pile_up():
    source = """val (X, Y) = (rand(9000, 200, density = 0.3), rand(3000, 200, density = 0.3))
        for i in 0..600 { assert(sum(X[i..i + 3000, ..] .* Y) > 0) }"""
    assert marlinc("run", "-e", source, "--split", "3", "--memory", "70MB").stderr == ""


def test_nodes_read_and_write_their_own_parts(joined, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).integers(0, 9, (400_000, 20)).astype(float)
    frame = pd.DataFrame(X).add_prefix("x")
    np.save("X.npy", np.asfortranarray(X))
    frame.to_csv("X.csv", index=False)
    frame.to_parquet("X.parquet", row_group_size=50_000, compression=None, use_dictionary=False)
    scipy.io.mmwrite("X.mtx", sp.coo_array(X))
    source = """val X = read("X.npy")
        print(all(read("X.csv") == X), all(read("X.parquet") == X), all(read("X.mtx") == X))
        write("Y.npy", X + 1)
        write("Y.parquet/", X + 1)
        write("Y.csv", X + 1)"""
    done = joined("run", "-e", source, "--stats")
    assert done.stdout == "true true true\n", done.stderr
    for written in (np.load("Y.npy"), pd.read_parquet("Y.parquet"), pd.read_csv("Y.csv", header=None)):
        assert np.array_equal(written, X + 1)
    assert len(os.listdir("Y.parquet")) > 1 and not [name for name in os.listdir() if name.startswith(".")]


def test_a_gather_that_does_not_fit_is_refused_by_name(joined):
    done = joined("run", "-e", "print(eigh(rand(4500, 4500)))", "--memory", "100MB")
    assert done.returncode == 1 and "`eigh`" in done.stderr and "no block form" in done.stderr


def test_auto_finds_the_running_cluster(joined):
    assert joined("run", "-e", "print(sum(ones(7000, 1000)))", "--split", "2", address="auto").stdout == "7000000.0\n"


def test_a_wrong_token_is_named(joined):
    done = joined("run", "-e", "print(1)", RAY_AUTH_TOKEN="0" * 64)
    assert done.returncode == 1 and "token" in done.stderr and len(done.stderr.splitlines()) <= 3, done.stderr


def test_another_version_on_a_node_is_named(joined):
    older = "import marlin._native, marlin.__main__ as m; marlin._native.VERSION = '0.0.1'; exit(m.main())"
    done = joined("run", "-e", "print(1)", command=[sys.executable, "-c", older])
    assert done.returncode == 1 and f"has version {marlin.__version__} of Marlin" in done.stderr, done.stderr


def test_an_unreachable_cluster_is_named(joined):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = joined("run", "-e", "print(1)", address=address)
    assert done.returncode == 1 and f"cannot reach a Ray cluster at {address}" in done.stderr


@pytest.mark.parametrize(("ports", "cause"), [("7100", "not a range of ports"), ("7100-7100", "cannot open a port")])
def test_ports_that_cannot_serve_are_named(joined, ports, cause):
    done = joined("run", "-e", "print(1)", MARLIN_PORTS=ports)
    assert done.returncode == 1 and cause in done.stderr and "MARLIN_PORTS" in done.stderr, done.stderr


def test_nodes_listen_on_the_given_ports_and_answer_no_stranger():
    source = 'print("up")\nwhile true { }'
    options = {"stdout": subprocess.PIPE, "env": os.environ | {"MARLIN_PORTS": "7200-7201"}}
    with subprocess.Popen([*MARLINC, "run", "-e", source, "--cluster", "local:2"], **options) as process:
        try:
            assert process.stdout.readline() == b"up\n"
            for port in (7200, 7201):
                with socket.create_connection(("127.0.0.1", port), timeout=10) as stranger:
                    stranger.sendall(bytes(32))
                    assert stranger.recv(1) == b""
        finally:
            process.send_signal(signal.SIGINT)


def test_a_cluster_that_encrypts_is_not_bypassed_unasked():
    code = "from marlin._ray import started; started(None, False).__enter__()"
    done = marlinc("-c", code, command=[sys.executable], RAY_USE_TLS="1")
    assert done.returncode == 1 and "send their blocks unencrypted" in done.stderr, done.stderr
