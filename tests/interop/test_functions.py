"""Functions agree with NumPy and SciPy at the sizes where their kernels change."""

import warnings

import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from scipy.sparse import csgraph


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def awkward(rng, count):
    """Several kinds of numbers, which each defeat some way of sorting."""
    normal = rng.standard_normal(count)
    edges = np.where(rng.random(count) < 0.3, rng.choice([np.nan, np.inf, -np.inf, 0, -0.0], count), normal)
    return [
        normal,
        edges,
        np.round(3 * normal),
        1 + rng.integers(0, 99, count) * 2.0**-52,
        np.exp(200 * np.tanh(normal)),
    ]


@pytest.mark.parametrize("count", [70, 3000, 150_000])
@pytest.mark.parametrize("precision", ["f4", "f8"])
@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
def test_order(marlin, rng, count, precision):
    for x in (numbers.astype(precision) for numbers in awkward(rng, count)):
        calls = ["sort(x)", "argsort(x)", "sort(x, true)", "argsort(x, true)", "argsort(x, true)[..5]", "unique(x)"]
        found = marlin.results("", *calls, "search_sorted(sort(x), x)", "quantile(x, 0.45, skip_nan = true)", x=x)
        up, down = np.argsort(x, stable=True), np.argsort(-x, stable=True)
        for own, wanted in zip(found, [x[up], up, x[down], down, down[:5], np.unique(x), np.searchsorted(x[up], x)]):
            assert_array_equal(own.ravel(), wanted)
        assert_allclose(found[-1], np.nanquantile(x.astype(float), 0.45), rtol=1e-14)


@pytest.mark.parametrize("shape", [(500, 7), (30, 200), (3, 40_000)])
def test_order_along_rows_and_columns(marlin, rng, shape):
    A = np.where(rng.random(shape) < 0.1, np.nan, np.round(rng.standard_normal(shape), 2))
    calls = [
        "row_sort(A)",
        "row_argsort(A, true)",
        "row_cumsum(A)",
        "col_quantile(A.t, 0.3, true)",
        "histogram(A, 50, -2, 3)",
    ]
    wanted = [
        np.sort(A),
        np.argsort(-A, stable=True),
        A.cumsum(1),
        np.nanquantile(A, 0.3, 1),
        np.histogram(A, 50, (-2, 3))[0],
    ]
    for own, right in zip(marlin.results("", *calls, A=A), wanted):
        assert_allclose(own.reshape(right.shape), right, atol=1e-12)


@pytest.mark.parametrize("shape", [(300, 17), (7, 20_001), (41, 17_000)])
@pytest.mark.parametrize("scale", [1, 1e-170, 1e170])
def test_reductions_of_many_columns(marlin, rng, shape, scale):
    A = 1e6 + rng.standard_normal(shape)
    A[:, 1], A[2, 2], A[:, 3], A[4, 4], A[:, 5] = 0.1, np.nan, np.nan, np.inf, 0
    peers = {"sum": np.sum, "mean": np.mean, "min": np.min, "max": np.max, "std": lambda A, axis: A.std(axis, ddof=1)}
    peers |= {"norm": lambda A, axis: np.sqrt((A * A).sum(axis))}
    skipping = {"sum": np.nansum, "mean": np.nanmean, "min": np.nanmin, "max": np.nanmax}
    calls = [f"col_{name}(A)" for name in peers] + [f"col_{name}(A, skip_nan = true)" for name in skipping]
    *found, first, last = marlin.results("", *calls, "col_argmin(A)", "col_argmax(A - A[0, ..])", A=A * scale)
    with warnings.catch_warnings(action="ignore"):
        for call, own, peer in zip(calls, found, [*peers.values(), *skipping.values()]):
            assert_allclose(own[0] / scale, peer(A, 0), rtol=1e-8, atol=1e-15, err_msg=call)
        assert_array_equal([first[0], last[0]], [A.argmin(0), (A - A[0]).argmax(0)])


@pytest.mark.parametrize("size", [(40, 30, 0.2), (3000, 2500, 0.01), (2500, 3000, 0.00002)])
def test_rearranging_sparse_matrices(marlin, rng, size):
    S, T = (sp.random_array(size[:2], density=size[2], format="csr", rng=rng) for _ in range(2))
    A, B, i, j = S.toarray(), T.toarray(), rng.integers(0, size[0], size[0] // 2), rng.integers(0, size[1], size[1])
    replaced, added = A.copy(), A.copy()
    replaced[np.ix_(i, j)] = B[: len(i)]
    np.add.at(added, np.ix_(i, j), B[: len(i)])
    code = "var (R, P) = (S, S)\nR[i, j] = T[..i.rows, ..]\nP[i, j] += T[..i.rows, ..]"
    cases = {"R": replaced, "P": added, "S - T": A - B, "S[i, j]": A[np.ix_(i, j)], "S[3.., 2..20]": A[3:, 2:20]}
    cases |= {
        "[S, T; T, S]": np.block([[A, B], [B, A]]),
        "[S.t; T.t]": np.vstack([A.T, B.T]),
        "triu(S, -2)": np.triu(A, -2),
    }
    cases |= {"S * T.t": (S @ T.T).toarray(), "S * diag(j)": A * j, "diag(j + 1) * S.t": (A * (j + 1)).T}
    cases |= {"S.t * dense(T[.., ..5])": A.T @ B[:, :5], "S * j": A @ j[:, None], "col_sum(S)": A.sum(0)[None]}
    for (call, wanted), own in zip(cases.items(), marlin.results(code, *cases, S=S, T=T, i=i, j=j)):
        assert_allclose(own, wanted, rtol=1e-12, atol=1e-14, err_msg=call)


@pytest.mark.parametrize("condition", [1, 200, 1e4, 1e9])
def test_factors_of_tall_matrices_keep_their_digits(marlin, rng, condition):
    U, V = la.qr(rng.standard_normal((3000, 30)), mode="economic")[0], la.qr(rng.standard_normal((30, 30)))[0]
    s, x = np.geomspace(1, 1 / condition, 30), rng.standard_normal((30, 2))
    A = U * s @ V.T
    code = "val (Q, R) = qr(A)\nval (U, s, V) = svd(A.t)"
    Q, R, left, values, right, fit, shortest = marlin.results(
        code, *"QRUsV", "lstsq(A, A * x)", "lstsq(A.t, x)", A=A, x=x
    )
    for found, wanted in [
        (Q @ R, A),
        (Q.T @ Q, np.eye(30)),
        (left * values.T @ right.T, A.T),
        (right.T @ right, np.eye(30)),
    ]:
        assert_allclose(found, wanted, atol=1e-14)
    assert_array_equal(R, np.triu(R))
    assert_allclose(values.ravel(), s, atol=1e-14)
    assert_allclose(fit, x, atol=1e-13 * condition)
    assert_allclose(shortest / condition, U / s @ V.T @ x / condition, atol=1e-13 * condition)


@pytest.mark.parametrize("largest", [True, False])
def test_outermost_eigenpairs(marlin, rng, largest):
    half = sp.random_array((700, 700), density=0.01, rng=rng, data_sampler=rng.standard_normal)
    S = sp.csr_array(sp.kron(sp.eye(2), half + half.T))
    values, vectors = marlin.results(f"val (w, V) = eigh(S, 4, {str(largest).lower()})", "w", "V", S=S)
    assert_allclose(
        values.ravel(), la.eigvalsh(S.toarray())[-4:] if largest else la.eigvalsh(S.toarray())[:4], rtol=1e-12
    )
    assert_allclose(S @ vectors, vectors * values.T, atol=1e-8)
    assert "not symmetric" in marlin.refusal('eigh(triu(read("S.npz"), -600), 4)')


@pytest.mark.parametrize("shape", [(1, 3), (1009, 5), (4096, 1), (12, 3000)])
def test_fourier_transforms(marlin, rng, shape):
    z = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    a, b, c, d = marlin.results("val (a, b) = fft(re)\nval (c, d) = ifft(re, im)", *"abcd", re=z.real, im=z.imag)
    assert_allclose(a + 1j * b, np.fft.fft(z.real, axis=0), atol=1e-11)
    assert_allclose(c + 1j * d, np.fft.ifft(z, axis=0), atol=1e-13)


def test_digamma_and_its_slope(marlin, rng):
    x = np.concatenate([rng.uniform(-30, 30, 2000), np.geomspace(1e-100, 1e100, 99)])
    values, slopes = marlin.results("val (_, d) = grad(x => sum(digamma(x)), x)", "digamma(x)", "d", x=x)
    assert_allclose(values.ravel(), special.digamma(x), rtol=1e-12, atol=1e-11)
    assert_allclose(slopes.ravel(), special.polygamma(1, x), rtol=1e-10)


@pytest.mark.parametrize("spread", [0.1, 3, 40])
def test_distances_however_the_weights_vary(marlin, rng, spread):
    G = sp.random_array((5000, 5000), density=0.001, format="csr", rng=rng)
    G.data = np.exp(spread * rng.standard_normal(G.nnz))
    (found,) = marlin.results("import graph", "shortest_paths(graph(G), 0)", G=G)
    assert_allclose(found.ravel(), csgraph.dijkstra(G, indices=0), rtol=1e-14)
