"""Where new centroids go."""

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.kmeans.block import Totals
from pipeline.kmeans.sample import Sample


def draw_rows(odds: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Up to `count` different rows, each drawn with a chance in proportion to its odds."""
    cumulative = np.cumsum(odds)
    if not cumulative[-1] > 0:
        return np.empty(0, np.intp)
    rows = np.searchsorted(cumulative, rng.random(count) * cumulative[-1], side="right")
    return np.array(sorted(set(np.minimum(rows, len(odds) - 1).tolist())))


def random_rows(sample: Sample, k: int, rng: np.random.Generator) -> Floats:
    weights = sample.block.weights
    return sample.block.points(rng.choice(len(sample), k, replace=False, p=weights / weights.sum()))


def plus_plus(sample: Sample, k: int, rng: np.random.Generator, rounds: int) -> Floats:
    """Greedy k-means++. After the first `rounds` seeds, that many rounds double the seeds, so a large k stays cheap.

    There are fewer than k seeds only when the sample has no more distinct rows.
    """
    seeds = sample.block.points(draw_rows(sample.block.weights, 1, rng))
    squared = sample.nearest(seeds, once=True)[1]
    while len(seeds) < k and squared.any():
        count = min(max(len(seeds) // rounds, 1), k - len(seeds))
        added = best_rows(sample, squared, draw_rows(sample.block.weigh(squared), 2 * count + 2, rng), count)
        if not len(added):
            break
        seeds = np.concatenate([seeds, added])
        np.minimum(squared, sample.nearest(added, once=True)[1], out=squared)
    return seeds


def best_rows(sample: Sample, squared: Floats, candidates: Ints, count: int) -> Floats:
    """The `count` candidate rows that would save the most inertia as centroids, given each row's `squared` error."""
    points = sample.block.points(candidates)
    if len(points) <= 1:
        return points
    labels, to_candidate = sample.nearest(points, once=True)
    savings = np.bincount(labels, sample.block.weigh(np.maximum(squared - to_candidate, 0)), len(points))
    best = np.argsort(-savings, kind="stable")[:count]
    return points[best[savings[best] > 0]]


def plant(sample: Sample, centroids: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Up to `count` new centroids on badly served rows. Half the candidates favour the very farthest."""
    squared = sample.nearest(centroids)[1]
    error = sample.block.weigh(squared)
    far = error * (squared / (squared.max() or 1))
    candidates = np.concatenate([draw_rows(odds, count + 3, rng) for odds in (error, far)])
    return best_rows(sample, squared, candidates, count)


def split(centroids: Floats, totals: Totals, count: int, rng: np.random.Generator) -> Floats:
    """New centroids right beside those of clusters with much error. Lloyd's iterations then pull each pair apart."""
    errors, width = totals.errors, centroids.shape[1]
    chosen = np.argsort(-errors * rng.lognormal(0, 0.7, len(errors)), kind="stable")[:count]
    chosen = chosen[errors[chosen] > 0]
    spread = np.sqrt(errors[chosen] / totals.weights[chosen] / width)
    beside: Floats = centroids[chosen] + 0.05 * spread[:, None] * rng.standard_normal((len(chosen), width))
    return beside
