"""The `fields` suite: loops from physics, biology, finance and signal processing, as a newcomer would type them.

Each peer has the loops of a C programmer, on every core where the rounds are plainly independent.
"""

from collections.abc import Callable

import numpy as np
from inputs import Array, Inputs, Maker, Random, normal, operands, positive, size
from loops import loose, mandelbrot_numba, mandelbrot_operands, parallel
from numba import njit, prange
from peers import timed
from workloads import Workload


def uniform(rng: Random, rows: int, cols: int = 1) -> Array:
    return rng.random((rows, cols))


def letters(rng: Random, rows: int) -> Array:
    return rng.integers(0, 4, (rows, 1)).astype(float)


def dominant(rng: Random, n: int) -> Array:
    return normal(rng, n, n) + 4 * np.eye(n)


def tall(name: str, rows: int, cols: int) -> Maker:
    return lambda rng, scale: {name: 3 * rng.standard_normal((size(rows, scale), cols))}


@njit
def rigid_body(moments: Array, kicks: Array) -> Array:
    a, b, c = moments[0, 0], moments[1, 0], moments[2, 0]

    def slope(x: float, y: float, z: float) -> tuple[float, float, float]:
        return (
            (b * y * z - c * z * y) / a - 0.1 * x,
            (c * z * x - a * x * z) / b - 0.1 * y,
            (a * x * y - b * y * x) / c - 0.1 * z,
        )

    x, y, z, h = 1.0, 0.5, 0.2, 0.001
    for kick in kicks[:, 0]:
        k1 = slope(x, y, z)
        k2 = slope(x + h / 2 * k1[0], y + h / 2 * k1[1], z + h / 2 * k1[2])
        k3 = slope(x + h / 2 * k2[0], y + h / 2 * k2[1], z + h / 2 * k2[2])
        k4 = slope(x + h * k3[0], y + h * k3[1], z + h * k3[2])
        x += h / 6 * (k1[0] + 2 * k2[0] + 2 * k3[0] + k4[0]) + h * kick
        y += h / 6 * (k1[1] + 2 * k2[1] + 2 * k3[1] + k4[1]) + h * kick
        z += h / 6 * (k1[2] + 2 * k2[2] + 2 * k3[2] + k4[2]) + h * kick
    return np.array([x, y, z])


@njit(inline="always")
def times(A: Array, B: Array, result: Array, rows: int, inner: int, cols: int) -> None:
    for i in range(rows):
        for j in range(cols):
            total = 0.0
            for k in range(inner):
                total += A[i, k] * B[k, j]
            result[i, j] = total


@njit
def tracking(Z: Array) -> Array:
    F, H = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)
    x, moved, P, track = np.zeros((4, 1)), np.zeros((4, 1)), np.eye(4), np.zeros((len(Z), 4))
    A, B, C, K, S, W = np.eye(4), np.eye(4), np.eye(4, 2), np.eye(4, 2), np.eye(2), np.eye(2)
    for k in range(len(Z)):
        times(F, x, moved, 4, 4, 1)
        times(F, P, A, 4, 4, 4)
        times(A, F.T, B, 4, 4, 4)
        for i in range(4):
            B[i, i] += 0.01
        times(B, H.T, C, 4, 4, 2)
        times(H, C, S, 2, 4, 2)
        a, b, c, d = S[0, 0] + 0.5, S[0, 1], S[1, 0], S[1, 1] + 0.5
        scale = 1 / (a * d - b * c)
        W[0, 0], W[0, 1], W[1, 0], W[1, 1] = d * scale, -b * scale, -c * scale, a * scale
        times(C, W, K, 4, 2, 2)
        times(H, moved, S, 2, 4, 1)
        times(K, H, A, 4, 2, 4)
        for i in range(4):
            track[k, i] = x[i, 0] = moved[i, 0] + K[i, 0] * (Z[k, 0] - S[0, 0]) + K[i, 1] * (Z[k, 1] - S[1, 0])
            for j in range(4):
                A[i, j] = (i == j) - A[i, j]
        times(A, B, P, 4, 4, 4)
    return track


@njit
def edit_distance(a: Array, b: Array) -> Array:
    D = np.zeros((len(a) + 1, len(b) + 1))
    D[:, 0], D[0] = np.arange(len(a) + 1), np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            D[i, j] = min(D[i - 1, j] + 1, D[i, j - 1] + 1, D[i - 1, j - 1] + (a[i - 1, 0] != b[j - 1, 0]))
    return D[-1, -1:].copy()


@njit
def ising(U: Array) -> tuple[Array, Array]:
    n, S = len(U), np.sign(U - 0.5)
    for _ in range(40):
        for i in range(n):
            for j in range(n):
                change = 2 * S[i, j] * (S[(i + 1) % n, j] + S[(i - 1) % n, j] + S[i, (j + 1) % n] + S[i, (j - 1) % n])
                if change <= 0 or U[i, j] < np.exp(-0.4 * change):
                    S[i, j] = -S[i, j]
    return np.array([S.sum()]), S[0] + 1


@parallel
def elimination(A: Array) -> Array:
    U, n = A.copy(), len(A)
    for k in range(n - 1):
        pivots = U[k, k:].copy()
        for i in prange(k + 1, n):
            row = U[i, k:]
            factor = row[0] / pivots[0]
            for j in range(n - k):
                row[j] -= factor * pivots[j]
    return U


@njit(parallel=True, fastmath=True)
def moving_window(x: Array) -> tuple[Array, Array]:
    signal, weights = x.ravel(), np.linspace(1, 2, 32)
    smooth, spread = np.empty(len(x) - 32), np.empty(len(x) - 32)
    for i in prange(len(smooth)):
        window, total = signal[i : i + 32], 0.0
        low = high = window[0]
        for k in range(32):
            total, low, high = total + weights[k] * window[k], min(low, window[k]), max(high, window[k])
        smooth[i], spread[i] = total, high - low
    return smooth, spread


@parallel
def life_step(new: Array, G: Array) -> None:
    for i in prange(1, len(G) - 1):
        above, here, below, out = G[i - 1], G[i], G[i + 1], new[i]
        for j in range(len(G) - 2):
            around = (
                above[j] + above[j + 1] + above[j + 2] + here[j] + here[j + 2] + below[j] + below[j + 1] + below[j + 2]
            )
            out[j + 1] = (around == 3) | ((here[j + 1] == 1) & (around == 2))


def life(U: Array) -> Array:
    G, other = (U > 0.7).astype(np.uint8), (U > 0.7).astype(np.uint8)
    for _ in range(200):
        life_step(other, G)
        G, other = other, G
    return np.array([G.sum()])


def markov_model(rng: Random, scale: float) -> Inputs:
    return {"T": np.log(rng.random((12, 12))), "E": np.log(rng.random((size(400_000, scale), 12)))}


@njit
def viterbi(T: Array, E: Array) -> tuple[Array, Array]:
    best, following, came_from = E[0].copy(), E[0].copy(), np.zeros(E.shape)
    for t in range(1, len(E)):
        for j in range(len(T)):
            top, source = T[0, j] + best[0], 0
            for i in range(1, len(T)):
                if T[i, j] + best[i] > top:
                    top, source = T[i, j] + best[i], i
            following[j], came_from[t, j] = top + E[t, j], source
        best, following = following, best
    return best, came_from


@njit
def option(levels: Array) -> Array:
    n = len(levels)
    up = np.exp(0.2 / np.sqrt(n))
    p, discount = (np.exp(0.05 / n) - 1 / up) / (up - 1 / up), np.exp(-0.05 / n)
    price = 100 * up ** (2.0 * np.arange(n + 1) - n)
    value = np.maximum(100 - price, 0)
    for level in range(n, 0, -1):
        for i in range(level):
            price[i] *= up
            value[i] = max(discount * (p * value[i + 1] + (1 - p) * value[i]), 100 - price[i])
    return value[:1]


@njit(error_model="numpy")
def molecules(P: Array) -> Array:
    F = np.zeros_like(P)
    for i in range(len(P)):
        for j in range(i + 1, len(P)):
            d = P[i, 0] - P[j, 0], P[i, 1] - P[j, 1], P[i, 2] - P[j, 2]
            s = 1 / (d[0] ** 2 + d[1] ** 2 + d[2] ** 2 + 0.5)
            size = 24 * (2 * s**7 - s**4)
            for k in range(3):
                F[i, k] += size * d[k]
                F[j, k] -= size * d[k]
    return F


def samples(rng: Random, scale: float) -> Inputs:
    X = rng.standard_normal((size(100_000, scale), 50))
    return {"X": X, "y": (X @ normal(rng, 50) + rng.standard_normal((len(X), 1)) > 0).astype(float)}


@loose
def perceptron(X: Array, y: Array) -> Array:
    w = np.zeros(X.shape[1])
    for _ in range(20):
        for i in range(len(X)):
            x, score = X[i], 0.0
            for k in range(len(w)):
                score += x[k] * w[k]
            step = 0.01 * (1 / (1 + np.exp(-score)) - y[i, 0])
            for k in range(len(w)):
                w[k] -= step * x[k]
    return w


@parallel
def wave_step(after: Array, U: Array, before: Array) -> None:
    for i in prange(1, len(U) - 1):
        for j in range(len(U) - 2):
            around = U[i - 1, j + 1] + U[i + 1, j + 1] + U[i, j] + U[i, j + 2] - 4 * U[i, j + 1]
            after[i, j + 1] = 2 * U[i, j + 1] - before[i, j + 1] + 0.2 * around


def wave(U: Array) -> Array:
    before, U, after = U.copy(), U.copy(), U.copy()
    for _ in range(500):
        wave_step(after, U, before)
        before, U, after = U, after, before
    return U


def against_numba(name: str, make: Maker, peer: Callable[..., object]) -> tuple[str, Workload]:
    return name, Workload(f"fields/{name}", make, timed(numba=peer), 0.5)


WORKLOADS = dict([
    against_numba("rigid_body", operands(moments=(positive, 3), kicks=(normal, 2_000_000)), rigid_body),
    against_numba("tracking", tall("Z", 500_000, 2), tracking),
    against_numba("edit_distance", operands(a=(letters, 5000), b=(letters, 5000)), edit_distance),
    against_numba("ising", operands(U=(uniform, 500, 500)), ising),
    against_numba("elimination", operands(A=(dominant, 1400)), elimination),
    against_numba("moving_window", operands(x=(normal, 3_000_000)), moving_window),
    against_numba("life", operands(U=(uniform, 1000, 1000)), life),
    against_numba("viterbi", markov_model, viterbi),
    against_numba("option", operands(levels=(uniform, 15_000)), option),
    against_numba("escape", mandelbrot_operands, mandelbrot_numba),
    against_numba("molecules", tall("P", 6000, 3), molecules),
    against_numba("perceptron", samples, perceptron),
    against_numba("wave", operands(U=(positive, 600, 600)), wave),
])  # fmt: skip
