"""The `main` suite: products, networks, regressions, sparse matrices and graphs."""

from collections.abc import Callable
from dataclasses import dataclass

import inputs
import numpy as np
import peers


@dataclass
class Workload:
    script: str
    make: inputs.Maker
    peers: dict[str, Callable[..., peers.Job]]
    target: float  # the fastest peer's time over marlinc's


def arrays(program: Callable[..., object]) -> dict[str, Callable[..., peers.Job]]:
    return {"numpy": peers.with_numpy(program), "jax": peers.with_jax(program)}


SPARSE = {"scipy": peers.with_numpy(peers.product), "graphblas": peers.graphblas_product}
WORKLOADS = {
    "square": Workload("product", inputs.product(4096, 4096, 4096), arrays(peers.product), 0.95),
    "square_f32": Workload("product", inputs.product(4096, 4096, 4096, np.float32), arrays(peers.product), 0.95),
    "deep": Workload("product", inputs.product(500, 200_000, 500), arrays(peers.product), 0.95),
    "wide": Workload("product", inputs.product(10_000, 500, 10_000), arrays(peers.product), 0.95),
    "tall": Workload("product", inputs.product(200_000, 500, 500), arrays(peers.product), 0.95),
    "dnn": Workload("dnn", inputs.dnn, arrays(peers.dnn), 1.3),
    "cells": Workload("cells", inputs.dense(20_000, 1000, "XYZ"), arrays(peers.cells), 1.2),
    "softmax": Workload("softmax", inputs.dense(20_000, 1000), arrays(peers.softmax), 1.1),
    "ridge": Workload("ridge", inputs.regression, arrays(peers.ridge), 1.8),
    "logistic": Workload("logistic", inputs.regression, arrays(peers.logistic), 1.8),
    "kmeans": Workload("kmeans", inputs.dense(1_000_000, 50), arrays(peers.kmeans) | {"sklearn": peers.sklearn_kmeans}, 1.2),
    "textbook": Workload("textbook", inputs.system(3000, None), arrays(peers.textbook), 8),
    "solve": Workload("solve", inputs.system(5000, 10), {"scipy": peers.scipy_solve}, 0.9),
    "nmf": Workload("nmf", inputs.nmf, {"scipy": peers.scipy_nmf}, 4),
    "sparse_sparse": Workload("sparse_sparse", inputs.sparse_sparse(30_000, 0.001), SPARSE, 1.2),
    "sparse_filling": Workload("sparse_sparse", inputs.sparse_sparse(4000, 0.1), SPARSE, 1),
    "sparse_dense": Workload("sparse_dense", inputs.sparse_dense, SPARSE, 3),
    "csv": Workload("csv", inputs.dense(500_000, 50), {"arrow": peers.arrow_csv}, 1),
    "pagerank": Workload("pagerank", inputs.power_law(22, False), {"scipy": peers.scipy_pagerank, "graphblas": peers.graphblas_pagerank}, 4),
    "bfs": Workload("bfs", inputs.power_law(20, True), {"graphblas": peers.graphblas_bfs}, 3),
    "components": Workload("components", inputs.power_law(20, True), {"scipy": peers.scipy_components, "networkit": peers.networkit_components}, 2),
    "triangles": Workload("triangles", inputs.power_law(18, True), {"graphblas": peers.graphblas_triangles}, 1.2),
    "roads": Workload("roads", inputs.roads, {"scipy": peers.scipy_roads}, 4.5),
}  # fmt: skip
