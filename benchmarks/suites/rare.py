"""A cluster too small to show up in a uniform sample, yet worth a centroid."""

from statistics import fmean

import numpy as np

import pipeline
from benchmarks.options import Options
from benchmarks.tables import Row, at_least, show

ROWS, RARE_ROWS, BLOBS, WIDTH = 5_000_000, 30, 7, 8
GAIN = 0.0105  # the share of inertia saved by giving the rare rows the spare centroid: just over 1%


def sorted_rows(count: int, random: np.random.Generator) -> np.ndarray:
    """Equal unit blobs one after another, each far out on an axis of its own, then the rare rows."""
    rows = random.standard_normal((count + RARE_ROWS, WIDTH), np.float32)
    for axis, blob in enumerate(np.array_split(rows[:count], BLOBS)):
        blob[:, axis] += 12
    # The spare centroid's other use is to halve a blob, which saves 2/pi for each of its rows.
    inertia, halving = count * WIDTH, count / BLOBS * 2 / np.pi
    rows[count:, 0] += 12
    rows[count:, -1] += np.sqrt((GAIN * inertia + halving) / RARE_ROWS)
    return rows


def run(options: Options) -> None:
    show(f"k={BLOBS + 1}", (search(order, options) for order in options.cases(["shuffled", "sorted"])))


def search(order: str, options: Options) -> Row:
    random = np.random.default_rng(options.seed)
    rows = sorted_rows(options.rows(ROWS), random)
    rare_mean = rows[-RARE_ROWS:].mean(axis=0)
    if order == "shuffled":
        rows = random.permutation(rows)
    models = [pipeline.KMeans(BLOBS + 1, random_state=seed).fit(rows) for seed in options.seeds(20)]
    found = sum(np.linalg.norm(model.cluster_centers_ - rare_mean, axis=1).min() < 1 for model in models)
    return {
        "Order": order,
        "Rows": f"{len(rows):,}",
        "Seeds that found it": at_least(found, len(models)),
        "Mean squared distance": fmean(model.inertia_ for model in models) / len(rows),
    }
