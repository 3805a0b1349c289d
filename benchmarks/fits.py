"""Fits timed in this process, and judged by arithmetic that belongs to no contestant."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import pairwise_distances_argmin

from benchmarks.workloads import as_matrix

BLOCK_ROWS = 50_000
TRUE_K = {"s1": 15, "s2": 15, "s4": 15, "a1": 20, "a3": 50, "d31": 31, "unbalance": 8, "dim032": 16, "birch1": 100}


class Fit(NamedTuple):
    seconds: float
    model: Any

    @property
    def centroids(self) -> np.ndarray:
        return np.asarray(self.model.cluster_centers_, np.float64)


def timed(fit: Callable[..., Any], *arguments: object) -> Fit:
    started = time.perf_counter()
    model = fit(*arguments)
    return Fit(time.perf_counter() - started, model)


def fastest(repeats: int, fit: Callable[..., Any], *arguments: object) -> Fit:
    """The best of several fits, after one that pays for imports, compilation and thread pools."""
    fit(*arguments)
    return min((timed(fit, *arguments) for _ in range(repeats)), key=lambda result: result.seconds)


def inertia(rows: np.ndarray, centroids: np.ndarray) -> float:
    total = 0.0
    for first in range(0, len(rows), BLOCK_ROWS):
        block = rows[first : first + BLOCK_ROWS].astype(np.float64)
        total += float(np.square(block - centroids[pairwise_distances_argmin(block, centroids)]).sum())
    return total


def read_set(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows of a public set, and their classes where it has them."""
    table = pq.read_table(path)
    if "label" not in table.column_names:
        return as_matrix(table), None
    return as_matrix(table.drop_columns("label")), table["label"].to_numpy()
