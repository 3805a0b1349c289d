"""`pipeline.KMeans` beside scikit-learn's, method by method, on odd shapes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from sklearn.cluster import KMeans

import pipeline
from benchmarks.cases import CASES, SMALL_ROWS
from benchmarks.fits import fastest, timed
from benchmarks.options import Options
from benchmarks.tables import Row, beside, show
from benchmarks.workloads import as_matrix, batches, standardise

SHAPES = ("parquet", "duplicates", "one_feature", "2000_features", "k_2", "k_5000")
MOST_DISTANCES = 10**8  # `transform` returns rows x k of them


def run(options: Options) -> None:
    rows = (row for name in options.cases(SHAPES) for row in compare(name, options))
    show("The estimator: seconds, and times faster than scikit-learn", rows)


def compare(name: str, options: Options) -> Iterator[Row]:
    case = CASES[name]
    for rows in (SMALL_ROWS, options.rows(case.shape.rows)):
        shape = case.shape._replace(rows=rows, k=min(case.shape.k, rows // 5))
        frame = case.change(pa.concat_tables(batches(shape, options.seed)).to_pandas()).drop(columns="id")
        points = standardise(as_matrix(pa.table(frame.reset_index(drop=True)))).astype(np.dtype(shape.dtype))
        ours, theirs = pipeline.KMeans(shape.k), KMeans(shape.k, random_state=1)
        fits = (
            fastest(options.repeats, ours.fit, points).seconds,
            timed(theirs.fit, points).seconds,
        )
        row: Row = {"Case": name, "Shape": f"{rows:,} x {shape.features}", "fit": beside(*fits, rows)}
        for method in ("predict", "score", "transform"):
            some = points[: MOST_DISTANCES // shape.k] if method == "transform" else points
            calls = (fastest(options.repeats, getattr(model, method), some).seconds for model in (ours, theirs))
            row[method] = beside(*calls, rows)
        yield row | {"Inertia, ours/theirs": ours.inertia_ / theirs.inertia_}
