#!/usr/bin/env python3
"""Times calls of compiled functions from Python, in turns with `jax.jit` and NumPy, and checks that they agree.

calls.py

It fails unless the logistic loss with its gradient, on 80 × 12, takes at most 20 µs and no longer than JAX.
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import marlin
import numpy as np

ROUNDS, SECONDS_PER_TURN, MOST_SECONDS = 7, 0.05, 20e-6
SHAPES = [(80, 12), (2_000, 30), (200_000, 50)]
SOURCE = """
param X: Matrix
param y: Matrix
def loss(w) = mean(softplus(X * w) - y .* (X * w)) + 0.01 * dot(w, w)
def loss_and_slope(w) = grad(loss, w)
"""

Call = Callable[[], tuple[Any, Any]]


def contenders(rows: int, cols: int) -> dict[str, Call]:
    """Each takes and gives NumPy's types, as `scipy.optimize` needs."""
    random = np.random.default_rng(0)
    X, y, w = random.normal(size=(rows, cols)), 1.0 * (random.random(rows) < 0.5), random.normal(size=cols)
    on_device = jnp.asarray(X), jnp.asarray(y)
    traced = jax.jit(jax.value_and_grad(lambda w, X, y: jnp.mean(jax.nn.softplus(X @ w) - y * (X @ w)) + 0.01 * w @ w))

    def with_jax() -> tuple[Any, Any]:
        value, slope = traced(w, *on_device)
        return float(value), np.asarray(slope)

    def with_numpy() -> tuple[Any, Any]:
        z = X @ w
        value = np.mean(np.logaddexp(0, z) - y * z) + 0.01 * w @ w
        return value, X.T @ (1 / (1 + np.exp(-z)) - y) / rows + 0.02 * w

    model = marlin.compile(SOURCE, {"X": X, "y": y})
    return {"marlin": partial(model.loss_and_slope, w), "jax": with_jax, "numpy": with_numpy}


def best_seconds(calls: dict[str, Call]) -> dict[str, float]:
    for call in calls.values():
        for own, wanted in zip(call(), calls["numpy"](), strict=True):
            np.testing.assert_allclose(own, wanted, rtol=1e-9, atol=1e-12)
    count = max(3, int(SECONDS_PER_TURN * 5 / timeit.timeit(calls["numpy"], number=5)))
    turns = [[timeit.timeit(call, number=count) / count for call in calls.values()] for _ in range(ROUNDS)]
    return dict(zip(calls, map(min, zip(*turns, strict=True)), strict=True))


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    results = [best_seconds(contenders(*shape)) for shape in SHAPES]
    for (rows, cols), seconds in zip(SHAPES, results, strict=True):
        print(f"{rows:7} × {cols}", *(f"{name} {1e6 * own:9.1f} µs" for name, own in seconds.items()), sep="   ")
    sys.exit(results[0]["marlin"] > min(MOST_SECONDS, results[0]["jax"]))


if __name__ == "__main__":
    main()
