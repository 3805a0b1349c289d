"""Default fits on public tables, Euclidean, beside scikit-learn's default."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.cluster import KMeans

import pipeline
from benchmarks.fits import fastest, inertia, read_set
from benchmarks.options import Options
from benchmarks.tables import Row, at_least, at_most, show
from benchmarks.workloads import as_matrix, standardise

SETS = ("flights", "skin_segmentation", "mnist_test", "token_embeddings_32k")
FLIGHT_FEATURES = ["dep_time", "dep_delay", "arr_time", "arr_delay", "air_time", "distance"]


def run(options: Options) -> None:
    if options.has_data("large"):
        show("float32 rows", (row for name in options.cases(SETS) for row in compare(name, options)))


def read(path: Path) -> np.ndarray:
    if path.stem == "flights":  # the one set whose columns differ in unit
        return standardise(as_matrix(pq.read_table(path, columns=FLIGHT_FEATURES).drop_null()))
    if path.stem == "token_embeddings_32k":
        return np.stack(pq.read_table(path)["embedding"].to_numpy())
    return read_set(path)[0]


def compare(name: str, options: Options) -> Iterator[Row]:
    rows = read(options.data / "large" / f"{name}.parquet")
    rows = np.ascontiguousarray(rows[: options.rows(len(rows))], np.float32)
    for k in (10, 200):
        mine = fastest(options.repeats, pipeline.KMeans(k, random_state=options.seed).fit, rows)
        my_inertia = inertia(rows, mine.centroids)
        row: Row = {"Set": name, "Shape": "{:,} x {}".format(*rows.shape), "k": k}
        row |= {"Seconds": mine.seconds, "Inertia": my_inertia}
        if options.rivals("sklearn"):
            theirs = fastest(options.repeats, KMeans(k, random_state=options.seed).fit, rows)
            row |= {
                "Seconds, sklearn": theirs.seconds,
                "Times faster": at_least(theirs.seconds / mine.seconds, 3),
                "Inertia, ours/theirs": at_most(my_inertia / inertia(rows, theirs.centroids), 1),
            }
        yield row
