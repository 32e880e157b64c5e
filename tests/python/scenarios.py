"""Runs on a private cluster that need the driver's own process. `scenarios.py NAME` runs one, and fails if it does."""

import contextlib
import io
import json
import os
import sys
import tempfile
import threading
from pathlib import Path

import marlin
import numpy as np
import psutil
from marlin._private import private_cluster


class Listener(io.StringIO):
    def __init__(self, react):
        super().__init__()
        self.react = react

    def write(self, text):
        self.react(text.strip())
        return super().write(text)


def run(cluster, source, outputs=(), react=lambda line: None, scratch=True, **options):
    """Gives the outputs, and what was printed."""
    options |= {"scratch": cluster.scratch} if scratch else {}
    with contextlib.redirect_stdout(Listener(react)) as printed:
        return marlin.run(source, outputs=outputs, cluster=cluster.address, **options), printed.getvalue()


def kill_a_node(cluster):
    node = next(iter(cluster.nodes.worker_nodes))
    workers = psutil.Process(node.all_processes["raylet"][0].process.pid).children(recursive=True)
    for worker in workers:
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.kill()
    cluster.nodes.remove_node(node, allow_graceful=False)


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def spilled_bytes():
    """Of the unnamed files that the nodes hold open."""
    sizes = {}
    for process in psutil.Process().children(recursive=True):
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            if descriptor.readlink().is_relative_to(tempfile.gettempdir()) and not descriptor.stat().st_nlink:
                sizes[descriptor.stat().st_ino] = descriptor.stat().st_size
    return sum(sizes.values())


def lost_during_product():
    source = """
        val A = cache(randn(3000, 3000))
        print("ready")
        assert(now() >= 0)
        var C = A
        for power in 0..4 { C = multiply(C, A, strategy = "crmm") }"""
    with private_cluster(3, memory=4 << 30) as cluster:
        undisturbed = run(cluster, source, ["C"])[0]["C"]
        killer = threading.Timer(0.1, kill_a_node, [cluster])
        disturbed = run(cluster, source, ["C"], lambda line: killer.start())[0]["C"]
        assert disturbed.tobytes() == undisturbed.tobytes()


def lost_late_in_a_loop():
    """Each step sends 160 kB from the driver, which it keeps for as long as it keeps the history."""
    source = """
        var X = partition(rand(8, 20_000), 2, 1)
        var w = randn(1, 20_000)
        for step in 0..5000 {
          X = 0.999 * X + 0.001 * tanh(X .* w)
          w = 0.9999 * w
          if step % 500 == 250 { print(step) }
        }"""
    with private_cluster(2, memory=400 << 20) as cluster:
        held, stored = [], []

        def react(step):
            held.append(psutil.Process().memory_full_info().uss)
            stored.append(bytes_in(cluster.scratch))
            if step == "4750":
                kill_a_node(cluster)

        disturbed = run(cluster, source, ["X"], react)[0]["X"]
    assert disturbed.tobytes() == marlin.run(source, outputs=["X"])["X"].tobytes()
    assert max(held[5:]) - held[2] < 40e6, held
    assert 0 < max(stored) < 20e6, stored


def lost_after_overwriting_the_input():
    with private_cluster(2) as cluster, tempfile.TemporaryDirectory() as folder:
        path, data = Path(folder, "X.npy"), np.arange(7e6).reshape(-1, 100)
        np.save(path, data)
        source = f'val X = read("{path}")\nwrite("{path}", -X)\nprint("written")\nassert(now() >= 0)\nval s = sum(X)'
        assert run(cluster, source, ["s"], lambda line: kill_a_node(cluster))[0]["s"] == data.sum()
        assert (np.load(path) == -data).all() and os.listdir(folder) == ["X.npy"]


def three_times_the_nodes_memory():
    source = """
        val X = cache(rand(160_000, 500))
        val Y = cache(sqrt(X) * (eye(500) + 0.001))
        val G = X.t * Y + sum(X[sample(X.rows, 2000), ..])"""
    with private_cluster(2, memory=200 << 20) as cluster:
        spilled, done = [0], threading.Event()

        def watch():
            while not done.wait(0.05):
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    spilled.append(spilled_bytes())

        threading.Thread(target=watch, daemon=True).start()
        result = run(cluster, source, ["G"])[0]["G"]
        done.set()
    np.testing.assert_allclose(result, marlin.run(source, outputs=["G"])["G"], rtol=1e-12)
    assert max(spilled) > 400e6


def scripts():
    with private_cluster(2) as cluster:
        import ray

        ray.init(cluster.address)
        os.chdir(Path(__file__).parents[1] / "scripts")
        for path in ("functions", "selections", "sparse_kernels"):
            source = Path(f"{path}.marlin").read_text()
            wanted = " ".join(line.partition("//>")[2] for line in source.splitlines()).split()
            assert run(cluster, source, split=2)[1].split() == wanted, path
        assert ray.is_initialized()
        ray.shutdown()


def factorizations():
    """At a size that is cut into blocks by itself."""
    source = """
        val (A, T, b) = (randn(2500, 2500), randn(130_000, 50), ones(2500, 1))
        val S = A + A.t + 200 * eye(2500)
        val (L, (Q, R), (U, s, V)) = (cholesky(S), qr(T), svd(T))
        val gaps = [norm(A * solve(A, b) - b) / 1e4, norm(L * (L.t * b) - S * b) / 1e3, abs(logdet(S) - 2 * sum(log(diagonal(L)))) / 1e3,
          norm(Q * R - T), norm(U * diag(s) * V.t - T) / 10, norm(lstsq(T, T * b[..50]) - 1)]
        val (_, largest, _) = svd(A / 1000 + 1, 1)"""
    with private_cluster(2) as cluster:
        found = run(cluster, source, ["gaps", "largest"])[0]
        assert found["gaps"].max() < 1e-10 and abs(found["largest"][0, 0] - 2500) < 0.01, found


def without_scratch():
    loop = "var X = rand({}, 100)\nfor i in 0..450 {{ X = sin(X) + 0.1 }}\nval s = sum(X)"
    with private_cluster(2) as cluster:
        small = loop.format(30)
        result = run(cluster, small, ["s"], scratch=False, split=2)[0]["s"]
        np.testing.assert_allclose(result, marlin.run(small, outputs=["s"])["s"], rtol=1e-13)
        try:
            run(cluster, 'print("started")\n' + loop.format(10**9), ["s"], lambda line: sys.exit(1), scratch=False)
        except marlin.Error as error:
            assert "800 GB" in str(error) and "--scratch" in str(error), error
        else:
            raise AssertionError("it ran")


def serve():
    """Keeps a cluster up until standard input closes, and prints the environment in which to join it."""
    with private_cluster(2) as cluster:
        print(json.dumps({"address": cluster.address, "environment": dict(os.environ)}), flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
