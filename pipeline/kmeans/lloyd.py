"""Lloyd's iterations: assign each row to its nearest centroid, move each centroid to its rows' mean."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats
from pipeline.errors import InputError
from pipeline.kmeans.block import Block, Blocks, Totals

log = logging.getLogger(__name__)


class Solution(NamedTuple):
    """Centroids, with the totals of the rows nearest to each."""

    centroids: Floats
    totals: Totals
    inertia: float

    @property
    def k(self) -> int:
        return len(self.centroids)


class Step(NamedTuple):
    inertia: float
    shift: float  # the farthest that a centroid moved to get here


@dataclass(frozen=True)
class Descent:
    solution: Solution
    history: list[Step]  # the start, then one step per iteration
    converged: bool
    path: list[Floats]  # the centroids at each step, if they were asked for


def unit_length(points: Floats) -> Floats:
    lengths = np.sqrt(np.square(points).sum(axis=1, keepdims=True))
    any_direction = np.full_like(points, points.shape[1] ** -0.5)  # for the mean of rows that cancel out
    unit: Floats = np.divide(points, lengths, out=any_direction, where=lengths > 0)
    return unit


def solution_at(blocks: Blocks, centroids: Floats) -> Solution:
    centroids = unit_length(centroids) if blocks.spherical else centroids
    totals = blocks.totals(centroids)
    return Solution(centroids, totals, totals.inertia)


def iterate(blocks: Blocks, solution: Solution, stride: float = 1.0) -> Iterator[Solution]:
    """The solution after each iteration, until one changes nothing.

    A `stride` between 1 and 2 overshoots each mean. The inertia still falls, and slow drifts take fewer iterations.
    """
    while True:
        means = solution.totals.means(solution.centroids)
        if stride != 1:
            means = unit_length(means) if blocks.spherical else means
            means += (stride - 1) * (means - solution.centroids)
        if not solution.totals.weights.all():
            means = reseed(blocks, solution, means)
        if stays_put(blocks, solution, means):
            return
        solution = solution_at(blocks, means)
        yield solution


def stays_put(blocks: Blocks, solution: Solution, means: Floats) -> bool:
    return bool(((unit_length(means) if blocks.spherical else means) == solution.centroids).all())


def lloyd(blocks: Blocks, start: Floats, max_iter: int, tol: float, *, keep_path: bool = False) -> Descent:
    """Iterate until the inertia falls by less than the share `tol`. No cluster of the result is empty."""
    solution = solution_at(blocks, start)
    history, converged, path = [Step(solution.inertia, 0.0)], True, [solution.centroids] * keep_path
    for following in iterate(blocks, solution):
        shift = np.sqrt(np.square(following.centroids - solution.centroids).sum(axis=1).max())
        gain, solution = solution.inertia - following.inertia, following
        history.append(Step(solution.inertia, float(shift)))
        path += [solution.centroids] * keep_path
        log.debug("iteration %d, inertia %.6g", len(history) - 1, solution.inertia)
        if tol and gain <= tol * solution.inertia and solution.totals.weights.all():
            break
        if len(history) > max_iter:
            converged = stays_put(blocks, solution, solution.totals.means(solution.centroids))
            break
    return Descent(fill_empty(blocks, solution), history, converged, path)


def fill_empty(blocks: Blocks, solution: Solution) -> Solution:
    while not solution.totals.weights.all():
        following = solution_at(blocks, reseed(blocks, solution, solution.centroids))
        if following.inertia >= solution.inertia and np.array_equal(following.totals.weights, solution.totals.weights):
            raise InputError(f"the training rows differ too little to form {solution.k} clusters. Lower kmeans.k.")
        solution = following
    return solution


def reseed(blocks: Blocks, solution: Solution, centroids: Floats) -> Floats:
    """`centroids`, with those of the solution's empty clusters moved to the rows that it serves worst."""
    empty = np.flatnonzero(solution.totals.weights == 0)
    found = list(blocks.map(partial(_farthest_rows, centroids=solution.centroids, count=len(empty))))
    squared, points = (np.concatenate(parts) for parts in zip(*found, strict=True))
    points = points[np.argsort(-squared, kind="stable")[: len(empty)]]
    reseeded = centroids.copy()
    reseeded[empty[: len(points)]] = points
    return reseeded


def _farthest_rows(block: Block, centroids: Floats, count: int) -> tuple[Floats, Floats]:
    squared = np.where(block.weights > 0, block.assign(centroids).squared, 0)
    # One row per distance: copies of a row would only empty each other's clusters again.
    distances, rows = np.unique(squared, return_index=True)
    rows = rows[distances > 0][-count:]
    return squared[rows], block.points(rows)
