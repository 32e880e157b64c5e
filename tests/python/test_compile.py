"""`marlin.compile`."""

import multiprocessing
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import marlin
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse as sp

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(80, 12)), RANDOM.normal(size=80)
SOURCE = """
param X: Matrix
param y: Matrix
print("top level")
def loss(w, alpha = 0.0) = sum((X * w - y) .^ 2) + alpha * dot(w, w)
def loss_and_slope(w) = grad(loss, w)
def same(x) = x
def changed(x) { var own = x; own[0, 0] = 7; own }
def heavy(n) = sum(sort(rand(n, 1, seed = 1)))
def say(text) = print(text)
def spin(k) { var i = k; while i >= 0 { i = (i + 1) % 9 }; i }
"""


@pytest.fixture
def model():
    return marlin.compile(SOURCE, {"X": X, "y": Y})


def test_scipy_minimizes_a_marlin_loss(model):
    found = scipy.optimize.minimize(model.loss_and_slope, np.zeros(12), jac=True)
    assert found.x == pytest.approx(np.linalg.lstsq(X, Y)[0], abs=1e-6)
    assert model.loss(alpha=2, w=found.x) == pytest.approx(found.fun + 2 * found.x @ found.x)


def test_scipy_sees_the_parameters():
    line = marlin.compile("def line(x, slope, offset) = slope * x + offset").line
    assert scipy.optimize.curve_fit(line, Y, 3 * Y - 2)[0] == pytest.approx([3, -2])


def test_the_top_level_runs_once_and_keeps_its_own_inputs(capsys):
    given = X.copy()
    model = marlin.compile(SOURCE, {"X": given, "y": Y})
    given[:] = 0
    assert model.say("later") is None
    assert (pickle.loads(pickle.dumps(model)).X == X).all()
    assert capsys.readouterr().out == "top level\nlater\n"


@pytest.mark.parametrize(
    "given",
    [X, X.T, X[::2, 1:], X.astype("f"), X.astype(">f8"), X > 0, Y, Y[::-1], Y > 0, Y[:0], X[:, :1], np.arange(5)],
    ids=lambda given: f"{given.dtype}{given.shape}{given.strides}",
)
def test_arrays_come_back_as_they_went_and_never_alias(model, given):
    result = model.same(given)
    assert result.shape == given.shape and (result == given).all()
    assert result.flags.writeable and not np.shares_memory(result, given)
    assert result.dtype == {"?": "?", "f": "f"}.get(given.dtype.char, "d")


def test_other_values_keep_their_form(model):
    for given in [1, 2.5, True, "é", (1, ("a", 2.0)), [1, 2], [], [[], ["a"]], [(1, True), (2, False)]]:
        assert repr(model.same(given)) == repr(given)
    assert repr(model.same([1, np.float32(2.5)])) == "[1.0, 2.5]"
    assert [item.shape for item in model.same([Y, X])] == [(80,), (80, 12)]
    assert (model.same(pd.Series(Y)) == Y).all()
    assert (model.same(sp.csc_array(X)).toarray() == X).all()


def test_a_call_changes_neither_its_argument_nor_the_model(model):
    given = X.copy()
    assert model.changed(given)[0, 0] == 7 and (given == X).all()
    model.X[:] = 0
    assert (model.X == X).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.zeros(5)], "cannot multiply 80×12 by 5×1"),
        (["w"], "String"),
        ([None], "argument 1 of `loss` must be"),
        ([np.zeros((2, 2, 2))], "two dimensions"),
        ([np.zeros(12, complex)], "complex"),
        ([2**70], "does not fit in an Int"),
        ([], "lacks `w`"),
    ],
)
def test_a_wrong_call_raises_and_the_model_goes_on(model, arguments, message):
    with pytest.raises(marlin.Error, match=message):
        model.loss(*arguments)
    assert model.loss(np.zeros(12)) == pytest.approx(Y @ Y)
    with pytest.raises(AttributeError, match="did you mean `loss`"):
        _ = model.los


def test_ctrl_c_stops_only_the_call(model):
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.spin(0)
    assert model.spin(-1) == -1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_that_forks_among_calling_threads_goes_on_calling(model):
    sizes, done = [10, 300_000], threading.Event()
    wanted = [model.heavy(size) for size in sizes]

    def check():
        assert [model.heavy(size) for size in sizes] == wanted

    def keep_checking():
        while not done.is_set():
            check()

    with ThreadPoolExecutor(3) as threads:
        callers = [threads.submit(keep_checking) for _ in range(3)]
        children = [multiprocessing.get_context("fork").Process(target=check, daemon=True) for _ in range(8)]
        for child in children:
            child.start()
        for child in children:
            child.join(30)
        done.set()
    assert [child.exitcode for child in children] + [caller.result() for caller in callers] == [0] * 8 + [None] * 3


def test_a_pickle_needs_none_of_the_files(tmp_path):
    (tmp_path / "library.marlin").write_text("def twice(x) = 2 * x")
    (tmp_path / "data.csv").write_text("1,2\n3,4\n")
    (tmp_path / "main.marlin").write_text('import "library.marlin"\nparam D: Matrix\ndef f(k) = twice(sum(D)) + k')
    stored = pickle.dumps(marlin.compile_file(tmp_path / "main.marlin", {"D": tmp_path / "data.csv"}, split=2).f)
    for file in tmp_path.iterdir():
        file.unlink()
    assert pickle.loads(stored)(1) == 21


def test_a_model_on_a_private_cluster():
    model = marlin.compile(SOURCE, {"X": X, "y": Y}, "local:2", split=2)
    with pytest.raises(marlin.Error, match="cannot multiply"):
        model.loss(np.zeros(5))
    value, slope = model.loss_and_slope(np.zeros(12))
    assert (value, slope) == (pytest.approx(Y @ Y), pytest.approx(-2 * X.T @ Y))


SQUARES = {
    **{
        f"{size} times {scale}": scale * RANDOM.normal(size=(size, size))
        for size in (1, 4, 70)
        for scale in (1e-3, 0.1, 9)
    },
    "zero": np.zeros((3, 3)),
    "far from normal": np.array([[1, 1e10], [0, -1]]),
    "stiff": np.array([[-1e12, 0, 0], [1e12, -1, 0], [0, 1, -1e-3]]),
    "defective": np.eye(4) + np.eye(4, k=1),
    "symmetric": X.T @ X / 80,
    "in mixed units": X[:5, :5] * np.outer(10.0 ** np.arange(0, 15, 3), 10.0 ** -np.arange(0, 15, 3)),
    "nearly singular and triangular": np.array([[1, 0], [1, 0.1 + 0.2 - 0.3]]),
    "a decay chain": np.array([[-1e-8, 0, 0], [1e-8, -4e5, 0], [0, 4e5, -1e-10]]),
    "nearly triangular": np.diag([1.0, 2, 3, 4]) + np.eye(4, k=1) + 1e-32 * np.eye(4, k=-3),
    "a cycle": np.roll(np.eye(6), 1, 0),
}


@pytest.mark.parametrize("name", SQUARES)
def test_expm_and_eig_agree_with_scipy(name):
    model, A = marlin.compile("def both(A) = (expm(A), eig(A))"), SQUARES[name]
    exponential, ((re, im), (Vre, Vim)) = model.both(A)
    wanted = scipy.linalg.expm(A)
    assert np.abs(exponential - wanted).max() <= 1e-11 * np.abs(wanted).max()
    values, vectors = (re + 1j * im)[:, 0], Vre + 1j * Vim
    assert values == pytest.approx(np.sort(scipy.linalg.eigvals(A)), rel=1e-9, abs=1e-12)
    assert np.linalg.norm(vectors, axis=0) == pytest.approx(1)
    assert np.abs(A @ vectors - vectors * values).max() <= 1e-12 * np.abs(A).max()


def test_an_argument_that_changes_between_calls_is_read_again_and_given_back():
    n, count = 20_000, 160_000
    ends = RANDOM.integers(0, n, count), (n * RANDOM.random(count) ** 4).astype(int)
    A, x = sp.csr_array((RANDOM.random(count), ends), shape=(n, n)), np.zeros(n)
    source = "param A: Matrix\ndef f(x) { var y = x; for i in 0..3 { y = A.t * y / 10 + x }; y }"
    model, references = marlin.compile(source, {"A": A}, threads=2), sys.getrefcount(x)
    for _ in range(4):
        x[:] = RANDOM.random(n)
        assert np.allclose(model.f(x), A.T @ (A.T @ (A.T @ x / 10 + x) / 10 + x) / 10 + x, rtol=1e-12, atol=0)
        assert sys.getrefcount(x) == references


def test_inputs_count_against_the_budget():
    with pytest.raises(marlin.Error, match="cannot keep the inputs"):
        marlin.compile("param X: Matrix", {"X": np.zeros(10_000_000)}, memory="64MB")


def test_a_failed_call_moves_the_random_stream_on():
    source = "def draw(low) { val r = rand(1, 1)[0]; assert(r > low); r }"
    model, other = marlin.compile(source), marlin.compile(source)
    with pytest.raises(marlin.Error):
        model.draw(2)
    assert model.draw(0) == [other.draw(0), other.draw(0)][1]


def test_records_pass_as_dicts():
    model = marlin.compile("val start = (W = [1, 2])\ndef slopes(p) = grad(p => sum(p.layers[0].W .^ 2) * p.gain, p)")
    value, slopes = model.slopes({"layers": [{"W": np.array([1.0, 2.0])}], "gain": 3})
    assert (value, list(slopes), slopes["gain"]) == (15, ["layers", "gain"], 5)
    assert slopes["layers"][0]["W"].tolist() == [6, 12]
    assert model.start["W"].tolist() == [[1, 2]]
    assert marlin.run("val p = (W = [1, 2], n = 3)", outputs=["p"])["p"]["W"].tolist() == [[1, 2]]
    for wrong, message in [({}, "needs a field"), ({1: 2}, "no `str`")]:
        with pytest.raises(marlin.Error, match=message):
            model.slopes(wrong)
