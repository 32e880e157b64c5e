"""The `textbooks` suite: formulas from statistics, control and signal processing, typed as they are printed."""

from collections.abc import Callable

import numpy as np
from experts import cholesky, gram, lower, mirrored, mul, shifted, solve_definite
from inputs import Array, Maker, definite, normal, operands, positive
from peers import timed
from scipy.linalg import blas, lapack
from workloads import Workload


def log_determinant(L: Array) -> float:
    return float(2 * np.log(L.diagonal()).sum())


def gaussian_process(X: Array, T: Array, y: Array) -> tuple[Array, Array, float]:
    def kernel(A: Array, B: Array) -> Array:
        K = mul(A, B.T)
        K -= (A * A).sum(axis=1)[:, None] / 2
        K -= (B * B).sum(axis=1) / 2
        return np.exp(K, out=K)

    L = cholesky(shifted(kernel(X, X), 0.1))
    W, a = lower(blas.dtrsm, L, kernel(X, T), overwrite=True), lower(blas.dtrsm, L, y)
    return mul(W.T, a), 1 - np.einsum("ij,ij->j", W, W), -(float((a * a).sum()) + log_determinant(L)) / 2


def riccati(A: Array, B: Array, Q: Array, R: Array) -> Array:
    P = Q
    for _ in range(5):
        root = cholesky(P, overwrite=False)
        U, V = (lower(blas.dtrmm, root, M, turn=True) for M in (A, B))
        W = lower(blas.dtrsm, cholesky(gram(V, R)), mul(V.T, U), overwrite=True)
        P = mirrored(gram(W, gram(U, Q), -1))
    return P


def sandwich(X: Array, y: Array) -> Array:
    L = cholesky(gram(X))
    meat = mirrored(gram(X * (y - mul(X, lapack.dpotrs(L, mul(X.T, y), lower=True)[0]))))
    return np.asarray(lapack.dpotrs(L, lapack.dpotrs(L, meat, lower=True)[0].T, lower=True)[0])


def reweighted(X: Array, u: Array) -> Array:
    b, scaled = np.zeros((X.shape[1], 1)), np.empty_like(X)
    for _ in range(4):
        p = 1 / (1 + np.exp(-mul(X, b)))
        np.multiply(X, np.sqrt(p * (1 - p)), out=scaled)
        b = b + solve_definite(gram(scaled), mul(X.T, (u > 0) - p))
    return b


def instruments(X: Array, Z: Array, y: Array) -> Array:
    L = cholesky(gram(Z))
    W = lower(blas.dtrsm, L, mul(Z.T, X), overwrite=True)
    return solve_definite(gram(W), mul(W.T, lower(blas.dtrsm, L, mul(Z.T, y))))


def mixed_model(X: Array, Z: Array, G: Array, y: Array) -> tuple[Array, Array]:
    """Henderson's equations."""
    penalty = lapack.dpotri(cholesky(G, overwrite=False), lower=True, overwrite_c=True)[0]
    system, count = gram(np.hstack([X, Z])), X.shape[1]
    system[count:, count:] += 0.5 * penalty
    effects = solve_definite(system, np.vstack([mul(X.T, y), mul(Z.T, y)]))
    return effects[:count], effects[count:]


def beamformer(X: Array, A: Array) -> Array:
    W = lower(blas.dtrsm, cholesky(gram(X.T, alpha=1 / X.shape[1])), A)
    return np.asarray(1 / np.einsum("ij,ij->j", W, W))


def ensemble(X: Array, H: Array, D: Array, r: Array) -> Array:
    HX, root = mul(H, X), np.sqrt(r)
    Y = (HX - HX.mean(axis=1, keepdims=True)) / root
    weights = solve_definite(shifted(gram(Y), X.shape[1] - 1), mul(Y.T, (D - HX) / root))
    return np.asarray(X + mul(X - X.mean(axis=1, keepdims=True), weights))


def bfgs(H: Array, S: Array, d: Array) -> Array:
    H = np.array(H.T, order="F")
    for s in np.ascontiguousarray(S.T):
        y = d[:, 0] * s
        rho, Hy = 1 / (y * s).sum(), blas.dsymv(1, H, y, lower=True)
        H = blas.dsyr2(rho, s, (1 + rho * (y * Hy).sum()) / 2 * s - Hy, a=H, lower=True, overwrite_a=True)
    return mirrored(H)


def independence(K: Array, L: Array) -> float:
    n, ones = len(K), np.ones((len(K), 1))
    k, m = mul(K, ones), mul(L, ones)
    return float(blas.ddot(K.ravel(), L.ravel()) - 2 * (k * m).sum() / n + k.sum() * m.sum() / n**2) / (n - 1) ** 2


def divergence(S: Array, T: Array, d: Array) -> float:
    L = cholesky(T, overwrite=False)
    a, of_t = lower(blas.dtrsm, L, d), log_determinant(L)
    inverse = mirrored(lapack.dpotri(L, lower=True, overwrite_c=True)[0])
    trace = blas.ddot(inverse.ravel(order="F"), S.ravel())
    return float(trace + (a * a).sum() - len(S) + of_t - log_determinant(cholesky(S, overwrite=False))) / 2


def wiener(C: Array, H: Array, Y: Array) -> tuple[Array, Array]:
    HC = mul(H, C)
    L = cholesky(shifted(mul(HC, H.T), 0.1))
    W = lower(blas.dtrsm, L, HC, overwrite=True)
    return mul(W.T, lower(blas.dtrsm, L, Y)), mirrored(gram(W, C, -1))


def against(expert: Callable[..., object], make: Maker) -> tuple[str, Workload]:
    return expert.__name__, Workload(f"textbooks/{expert.__name__}", make, timed(expert=expert), 0.7)


WORKLOADS = dict([
    against(gaussian_process, operands(X=(normal, 2500, 12), T=(normal, 1500, 12), y=(normal, 2500))),
    against(riccati, operands(A=(normal, 900, 900), B=(normal, 900, 250), Q=(definite, 900), R=(definite, 250))),
    against(sandwich, operands(X=(normal, 60_000, 350), y=(normal, 60_000))),
    against(reweighted, operands(X=(normal, 100_000, 150), u=(normal, 100_000))),
    against(instruments, operands(X=(normal, 40_000, 200), Z=(normal, 40_000, 450), y=(normal, 40_000))),
    against(mixed_model, operands(X=(normal, 20_000, 40), Z=(normal, 20_000, 700), G=(definite, 700), y=(normal, 20_000))),
    against(beamformer, operands(X=(normal, 512, 30_000), A=(normal, 512, 20_000))),
    against(ensemble, operands(X=(normal, 12_000, 120), H=(normal, 2500, 12_000), D=(normal, 2500, 120), r=(positive, 2500))),
    against(bfgs, operands(H=(definite, 2500), S=(normal, 2500, 30), d=(positive, 2500))),
    against(independence, operands(K=(definite, 4000), L=(definite, 4000))),
    against(divergence, operands(S=(definite, 2200), T=(definite, 2200), d=(normal, 2200))),
    against(wiener, operands(C=(definite, 1700), H=(normal, 1000, 1700), Y=(normal, 1000, 500))),
])  # fmt: skip
