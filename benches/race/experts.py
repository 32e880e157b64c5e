"""The library calls of an expert. None copies an operand for its layout, and a symmetric result fills only its lower half.

They keep to SciPy's BLAS: NumPy has a copy of its own, and two pools of threads get in each other's way.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from inputs import Array
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController

POOLS = ThreadpoolController()


def fortran(A: Array) -> tuple[Array, bool]:
    """`A` or its transpose, whichever lies column by column, and whether it is the transpose."""
    return (A, False) if A.flags.f_contiguous else (A.T, True)


def mul(A: Array, B: Array, alpha: float = 1) -> Array:
    (a, turn_a), (b, turn_b) = fortran(A), fortran(B)
    if B.shape[1] == 1:
        return blas.dgemv(alpha, a, B[:, 0], trans=turn_a)[:, None]
    return blas.dgemm(alpha, a, b, trans_a=turn_a, trans_b=turn_b)


def gram(A: Array, plus: Array | None = None, alpha: float = 1) -> Array:
    """`plus + alpha * A.T @ A`."""
    a, turned = fortran(A)
    more = {} if plus is None else {"beta": 1, "c": fortran(plus)[0]}
    return blas.dsyrk(alpha, a, trans=not turned, lower=True, **more)


def shifted(S: Array, by: float | Array) -> Array:
    S[np.diag_indices_from(S)] += by
    return S


def cholesky(S: Array, overwrite: bool = True) -> Array:
    return lapack.dpotrf(fortran(S)[0], lower=True, clean=False, overwrite_a=overwrite)[0]


def lower(routine: Callable[..., Array], L: Array, B: Array, turn: bool = False, overwrite: bool = False) -> Array:
    """`dtrmm` or `dtrsm` of `B` with the lower half of `L`, or with the transpose of that."""
    (a, turned_l), (b, turned_b) = fortran(L), fortran(B)
    trans = turn ^ turned_l ^ turned_b
    X = routine(1, a, b, side=turned_b, lower=not turned_l, trans_a=trans, overwrite_b=overwrite)
    return X.T if turned_b else X


def solve_definite(S: Array, B: Array) -> Array:
    """Overwrites `S`."""
    return lapack.dpotrs(cholesky(S), B, lower=True)[0]


def mirrored(S: Array) -> Array:
    for i in range(0, len(S), 128):
        band, below = slice(i, i + 128), slice(i + 128, None)
        S[band, band] = np.tril(S[band, band]) + np.tril(S[band, band], -1).T
        S[band, below] = S[below, band].T
    return S


def by_strips(f: Callable[[Array], Array], A: Array, rows: int) -> Array:
    """`f` of each strip of rows, a strip to a core, so that element-wise work is parallel too."""
    with POOLS.limit(limits=1), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return np.vstack(list(pool.map(f, (A[i : i + rows] for i in range(0, len(A), rows)))))
