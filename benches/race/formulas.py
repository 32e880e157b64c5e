"""The `formulas` suite: each script is a formula as a textbook prints it.

The problems are those of the Linear Algebra Mapping Problem and Linnea, and some that sum-product
optimizers are known for. `numpy` computes the formula as written, where that is affordable. `expert`
is the best sequence of library calls that we know, and is told which operands have what structure.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from experts import by_strips, cholesky, gram, lower, mirrored, mul, shifted, solve_definite
from inputs import Array, Inputs, Random, definite, normal, operands, positive, scattered, size
from numpy.linalg import inv
from peers import Job, norms, timed
from scipy.linalg import blas, lapack
from workloads import Workload


def normal_f32(rng: Random, rows: int, cols: int) -> Array:
    return rng.standard_normal((rows, cols), np.float32)


def regular(rng: Random, n: int) -> Array:
    return normal(rng, n, n) + 2 * np.eye(n)


def sparse(per_row: int) -> Callable[[Random, int, int], sp.csr_array]:
    return lambda rng, rows, cols: scattered(rng, rows, cols, min(0.5, per_row / cols))


def gls(M: Array, X: Array, y: Array) -> Array:
    return inv(X.T @ inv(M) @ X) @ X.T @ inv(M) @ y


def gls_expert(M: Array, X: Array, y: Array) -> Array:
    L = cholesky(M, overwrite=False)
    Z = lower(blas.dtrsm, L, X)
    return solve_definite(gram(Z), mul(Z.T, blas.dtrsv(L, y[:, 0], lower=True)[:, None]))


def tikhonov(A: Array, G: Array, b: Array) -> Array:
    return inv(A.T @ A + G.T @ G) @ A.T @ b


def tikhonov_expert(A: Array, G: Array, b: Array) -> Array:
    return solve_definite(blas.dsyrk(1, G.T, beta=1, c=gram(A), lower=True, overwrite_c=True), mul(A.T, b))


def kalman(P: Array, H: Array, R: Array, x: Array, z: Array) -> tuple[Array, Array]:
    K = P @ H.T @ inv(H @ P @ H.T + R)
    return x + K @ (z - H @ x), (np.eye(len(P)) - K @ H) @ P


def kalman_expert(P: Array, H: Array, R: Array, x: Array, z: Array) -> tuple[Array, Array]:
    HP = mul(H, P)
    L = cholesky(blas.dgemm(1, HP, H.T, beta=1, c=R.T))
    W = lower(blas.dtrsm, L, HP, overwrite=True)
    return x + mul(W.T, lower(blas.dtrsm, L, z - mul(H, x))), mirrored(gram(W, P, -1))


def signal(A: Array, B: Array, w: Array, y: Array) -> Array:
    R, L = np.diff(np.eye(len(A)), axis=0), np.diag(w[1:, 0])
    return inv(inv(A).T @ B.T @ B @ inv(A) + R.T @ L @ R) @ inv(A).T @ B.T @ B @ inv(A) @ y


def signal_expert(A: Array, B: Array, w: Array, y: Array) -> Array:
    """Solves for `inv(A) @ x`, which takes `inv(A)` out of the system."""
    RA = np.diff(A, axis=0)
    RA *= np.sqrt(w[1:])
    S = blas.dsyrk(1, RA.T, beta=1, c=gram(B), lower=True, overwrite_c=True)
    factors, pivots, _ = lapack.dgetrf(A.T)
    u = lapack.dgetrs(factors, pivots, y, trans=1)[0]
    return mul(A, solve_definite(S, mul(B.T, mul(B, u))))


def restoration(H: Array, x: Array, y: Array) -> Array:
    pseudo = H.T @ inv(H @ H.T)
    return pseudo @ y + (np.eye(len(x)) - pseudo @ H) @ x


def restoration_expert(H: Array, x: Array, y: Array) -> Array:
    return x + mul(H.T, solve_definite(gram(H.T), y - mul(H, x)))


def random_inverse(A: Array, X: Array, S: Array) -> Array:
    E, one = S @ inv(S.T @ A @ S) @ S.T, np.eye(len(A))
    return E + (one - E @ A) @ X @ (one - A @ E)


def random_inverse_expert(A: Array, X: Array, S: Array) -> Array:
    """One symmetric update of `X`, of twice the sketch's rank."""
    AS = mul(A, S)
    L = cholesky(mul(S.T, AS))
    Q, AQ = (np.asfortranarray(lower(blas.dtrsm, L, M.T).T) for M in (S, AS))
    XAQ = mul(X, AQ)
    half = mul(Q, shifted(mul(AQ.T, XAQ), 1), 0.5) - XAQ
    return mirrored(blas.dsyr2k(1, Q, half, beta=1, c=X.T, lower=True))


def triangular(L00: Array, L10: Array, L11: Array, L20: Array, L21: Array, L22: Array) -> tuple[Array, ...]:
    L00, L11, L22 = np.tril(L00), np.tril(L11), np.tril(L22)
    return L10 @ inv(L00), L20 + inv(L22) @ L21 @ inv(L11) @ L10, inv(L11), -inv(L22) @ L21


def triangular_expert(L00: Array, L10: Array, L11: Array, L20: Array, L21: Array, L22: Array) -> tuple[Array, ...]:
    X11 = lapack.dtrtri(np.tril(L11).T, overwrite_c=True)[0].T
    X21 = blas.dtrsm(-1, L22.T, L21.T, side=1).T
    X20 = blas.dgemm(-1, lower(blas.dtrmm, X11, L10).T, X21.T, beta=1, c=L20.T).T
    return lower(blas.dtrsm, L00, L10.T, turn=True).T, X20, X11, X21


def woodbury_expert(d: Array, U: Array, b: Array) -> Array:
    root = 1 / np.sqrt(d)
    V, c = U * root, b * root
    return root * (c - mul(V, solve_definite(shifted(gram(V), 1), mul(V.T, c))))


def admm(step: Callable[[Array], Array], n: int) -> Array:
    z = u = np.zeros((n, 1))
    for _ in range(40):
        x = step(z - u)
        z = np.sign(x + u) * np.maximum(np.abs(x + u) - 0.5, 0)
        u = u + x - z
    return z


def lasso_expert(A: Array, b: Array) -> Array:
    inverse, Ab = lapack.dpotri(cholesky(shifted(gram(A), 2)), lower=True, overwrite_c=True)[0], mul(A.T, b)
    return admm(lambda v: blas.dsymv(1, inverse, (Ab + 2 * v)[:, 0], lower=True)[:, None], A.shape[1])


def leverage_expert(X: Array) -> Array:
    Q = lower(blas.dtrmm, lapack.dtrtri(cholesky(gram(X)), lower=True, overwrite_c=True)[0], X.T).T
    return np.einsum("ij,ij->i", Q, Q)


def kronecker_operands(rng: Random, scale: float) -> Inputs:
    n = size(112, scale)
    return {"A": normal(rng, n, n), "B": normal(rng, n, n), "X": normal(rng, n * n, size(960, scale))}


def kronecker_expert(A: Array, B: Array, X: Array) -> Array:
    """NumPy's BLAS alone, for its stacked products."""
    return (A @ (B @ X.reshape(len(A), len(B), -1)).reshape(len(A), -1)).reshape(X.shape)


def masked(A: sp.csr_array) -> sp.csr_array:
    return (A @ A) * A


def masked_expert(A: sp.csr_array) -> Job:
    """GraphBLAS, since SciPy has no masked product."""
    import graphblas as gb

    a = gb.io.from_scipy_sparse(A)
    return lambda: (a.mxm(a).new(mask=a.S) * a).new().wait(), lambda C: norms(C.to_coo(rows=False, columns=False)[2])


def sparse_loss_expert(X: sp.csr_array, U: Array, V: Array) -> float:
    squares = np.einsum("i,i", X.data, X.data) - 2 * np.einsum("ij,ij", U, X @ V)
    return float(squares + np.sum(mirrored(gram(U)) * mirrored(gram(V))))


def power_steps(apply: Callable[[Array], Array], w: Array) -> Array:
    for _ in range(20):
        w = apply(w / np.sqrt(np.sum(w * w)))
    return w


def centred(X: sp.csr_array, w: Array) -> Array:
    C = X.toarray()
    C -= X.mean(axis=0)
    return power_steps(lambda w: C.T @ (C @ w), w)


def centred_expert(X: sp.csr_array, w: Array) -> Array:
    mean = X.mean(axis=0)

    def apply(w: Array) -> Array:
        scores = X @ w - np.sum(mean * w)
        return X.T @ scores - mean * scores.sum()

    return power_steps(apply, w[:, 0])


def attention(Q: Array, K: Array, V: Array) -> Array:
    S = Q @ K.T / Q.shape[1] ** 0.5
    E = np.exp(S - S.max(axis=1, keepdims=True))
    return E / E.sum(axis=1, keepdims=True) @ V


def attention_expert(Q: Array, K: Array, V: Array) -> Array:
    def strip(q: Array) -> Array:
        S = q @ K.T
        S -= S.max(axis=1, keepdims=True)
        np.exp(S, out=S)
        return S @ V / S.sum(axis=1, keepdims=True)

    return by_strips(strip, Q / Q.shape[1] ** 0.5, 256)


WORKLOADS = {
    "gls": Workload(
        "formulas/gls", operands(M=(definite, 3000), X=(normal, 3000, 600), y=(normal, 3000)),
        timed(numpy=gls, expert=gls_expert), 1),
    "tikhonov": Workload(
        "formulas/tikhonov", operands(A=(normal, 6000, 1500), G=(normal, 1500, 1500), b=(normal, 6000)),
        timed(numpy=tikhonov, expert=tikhonov_expert), 1.1),
    "kalman": Workload(
        "formulas/kalman",
        operands(P=(definite, 1800), H=(normal, 1200, 1800), R=(definite, 1200), x=(normal, 1800), z=(normal, 1200)),
        timed(numpy=kalman, expert=kalman_expert), 1),
    "signal": Workload(
        "formulas/signal", operands(A=(regular, 2000), B=(regular, 2000), w=(positive, 2000), y=(normal, 2000)),
        timed(numpy=signal, expert=signal_expert), 0.8),
    "restoration": Workload(
        "formulas/restoration", operands(H=(normal, 1600, 6000), x=(normal, 6000), y=(normal, 1600)),
        timed(numpy=restoration, expert=restoration_expert), 1),
    "random_inverse": Workload(
        "formulas/random_inverse", operands(A=(definite, 2300), X=(definite, 2300), S=(normal, 2300, 300)),
        timed(numpy=random_inverse, expert=random_inverse_expert), 0.8),
    "triangular": Workload(
        "formulas/triangular",
        operands(L00=(regular, 1600), L10=(normal, 800, 1600), L11=(regular, 800),
                 L20=(normal, 1600, 1600), L21=(normal, 1600, 800), L22=(regular, 1600)),
        timed(numpy=triangular, expert=triangular_expert), 1),
    "woodbury": Workload(
        "formulas/woodbury", operands(d=(positive, 8000), U=(normal, 8000, 1200), b=(normal, 8000)),
        timed(expert=woodbury_expert), 0.8),
    "lasso": Workload(
        "formulas/lasso", operands(A=(normal, 4000, 2000), b=(normal, 4000)),
        timed(expert=lasso_expert), 1.2),
    "leverage": Workload(
        "formulas/leverage", operands(X=(normal, 16_000, 700)),
        timed(expert=leverage_expert), 1),
    "kronecker": Workload(
        "formulas/kronecker", kronecker_operands,
        timed(expert=kronecker_expert), 1),
    "masked": Workload(
        "formulas/masked", operands(A=(sparse(80), 16_000, 16_000)),
        timed(scipy=masked) | {"expert": masked_expert}, 1.5),
    "sparse_loss": Workload(
        "formulas/sparse_loss", operands(X=(sparse(200), 16_000, 10_000), U=(normal, 16_000, 100), V=(normal, 10_000, 100)),
        timed(expert=sparse_loss_expert), 1.5),
    "centred": Workload(
        "formulas/centred", operands(X=(sparse(80), 50_000, 4000), w=(normal, 4000)),
        timed(numpy=centred, expert=centred_expert), 1.5),
    "attention_f32": Workload(
        "formulas/attention", operands(Q=(normal_f32, 8192, 128), K=(normal_f32, 8192, 128), V=(normal_f32, 8192, 128)),
        timed(numpy=attention, expert=attention_expert), 1.4),
}  # fmt: skip
